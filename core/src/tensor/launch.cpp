// Kernel dispatch: offers a launch to the tracer, checks its operands, and runs it on their device.
#include <optional>

#include "compile/recorder.h"
#include "profile/collector.h"
#include "profile/modules.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/detail/any_kernel.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/fail.h"
#include "tensor/allocator.h"
#include "tensor/context.h"
#include "tensor/launching.h"
#include "tensor/nan_watch.h"

namespace reprise::detail {
namespace {

/// Finds the device of a launch, and keeps track of who wrote what when.
class Inspector final : public OperandVisitor {
 public:
  explicit Inspector(const char* op) : op_(op) {}

  Device device() const { return device_.value_or(Device::cpu()); }

  void on_view(FieldName, kernels::View& view, Access access) override {
    if (!view.defined()) return;
    if (device_ && *device_ != view.device) {
      fail(
          "{}: one operand is on {} and another on {}. Move them to one device with to(), or a "
          "model with nn::move_to.",
          op_, *device_, view.device);
    }
    device_ = view.device;
    const Storage& storage = *view.storage;
    require_computed(op_, storage);
    if (is_in_placeholder(view.address)) {  // The view is older than the tensor's memory.
      view.address = storage.data + (as_integer(view.address) - kPlaceholderAddress);
    }
    note_access(view, access);
  }

 private:
  const char* op_;
  std::optional<Device> device_;
};

template <class Stream>
kernels::Prepared execute_on(const LaunchSite& site, const AnyKernel& kernel, Device device,
                             Stream stream) {
  stream.op = site.op;
  kernels::Prepared prepared = kernel.prepare_on(stream);
  StorageRef scratch;
  if (prepared.scratch_bytes > 0) {
    scratch = allocate_storage(site.op, prepared.scratch_bytes, device);
    stream.scratch = scratch->data;
  }
  stream.state = prepared.state.get();
  if (Collector* collector = context.active_collector()) {
    collector->time({site, kernel.name(), prepared.variant, kernel.work()}, kernel, stream);
  } else {
    kernel.run_on(stream);
  }
  return prepared;
}

}  // namespace

void fail_overwritten(const kernels::View& view) {
  fail(
      "backward: a tensor of shape {} that {} saved for its gradient has been overwritten "
      "since, by assign or an optimizer. Call backward before writing to it, or write to a "
      "clone.",
      view.shape, context.backward_node->op);
}

kernels::Prepared execute(const LaunchSite& site, const AnyKernel& kernel, Device device) {
  if (device.is_cuda()) {
    return execute_on(site, kernel, device, cuda::compute_stream(device.index()));
  }
  const cpu::FlushDenormals flush;
  return execute_on(site, kernel, device, cpu::stream());
}

void submit(const char* op, AnyKernel& kernel) {
  // Whatever a gradient launches is put down to the op that it belongs to.
  const Node* node = context.backward_node;
  LaunchSite site{node != nullptr ? node->op : op, node != nullptr};
  if (context.recorder != nullptr && context.recorder->defers(site, kernel)) return;
  catch_up_with_step();
  Inspector inspector(site.op);
  kernel.visit(inspector);
  const Device device = inspector.device();
  if (!kernel.serves(device)) {
    fail(
        "{}: its kernel {} does not run on {}. Give it a run() overload for that device, or move "
        "the operands with to().",
        site.op, kernel.name(), device);
  }

  if (context.is_observed()) site.module = node != nullptr ? node->module : module_of(kernel);

  std::optional<NanWatch> watch;
  if (context.checks_nan) watch.emplace(site, kernel);
  const kernels::Prepared prepared = execute(site, kernel, device);
  if (watch) watch->check_results();
  if (context.recorder != nullptr) context.recorder->add_launch(site, kernel, device, prepared);
}

}  // namespace reprise::detail
