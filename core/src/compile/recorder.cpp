#include "compile/recorder.h"

#include <algorithm>

#include "allocator.h"
#include "compile/tensor_visitor.h"
#include "extent.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

using Origin = Trace::Origin;

std::uintptr_t as_integer(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

/// The op that first wrote a buffer, for messages.
std::string describe(const Trace& trace, int buffer) {
  if (trace.buffers[buffer].origin == Origin::argument) return "an argument";
  for (const Trace::Launch& launch : trace.launches) {
    for (const Trace::Operand& operand : launch.operands) {
      if (operand.buffer != buffer || operand.access == Access::read) continue;
      return fmt::format("the result of {}, of shape {},", launch.site.op, operand.view->shape);
    }
  }
  return "a tensor made in the step";
}

}  // namespace

Trace Recorder::record(Call& call, Mode mode) {
  Recorder recorder(mode);
  {
    const ScopedValue scope(context.recorder, &recorder);
    TensorVisitor stand_ins([&](Tensor& x) { x = x.defined() ? recorder.stand_in_for(x) : x; });
    call.invoke(&stand_ins);
    recorder.add_results(call);
  }
  recorder.check_nothing_escapes();
  if (recorder.trace_.standing() == Trace::Standing::other_freezing) {
    fail(
        "compile: the step freezes or unfreezes a parameter and leaves it so, which a replay would "
        "not repeat. Do that outside the step.");
  }
  recorder.keep_result_shell(call);
  return std::move(recorder.trace_);
}

int Recorder::add_buffer(Storage& storage, Origin origin) {
  const auto buffer = static_cast<int>(trace_.buffers.size());
  buffers_[storage.created] = buffer;
  trace_.buffers.push_back({.origin = origin, .bytes = storage.bytes});
  witnesses_.emplace_back();
  if (origin == Origin::captured) {
    trace_.buffers.back().storage = TraceRef(&storage);
  } else {
    witnesses_.back() = storage.witness = std::make_shared<Storage*>(&storage);
  }
  return buffer;
}

int Recorder::buffer_of(Storage& storage) {
  const auto known = buffers_.find(storage.created);
  return known != buffers_.end() ? known->second : add_buffer(storage, Origin::captured);
}

void Recorder::add_temporary(Storage& storage) { add_buffer(storage, Origin::temporary); }

void Recorder::mark_constant(Storage& storage, const void* contents) {
  Trace::Buffer& buffer = trace_.buffers[buffer_of(storage)];
  const auto* bytes = static_cast<const std::byte*>(contents);
  buffer.origin = Origin::constant;
  buffer.contents.assign(bytes, bytes + storage.bytes);
  buffer.storage = TraceRef(&storage);
}

void Recorder::mark_live(Storage& storage, const std::shared_ptr<const void>& source,
                         std::function<void(void*)> fill) {
  const int buffer = buffer_of(storage);
  trace_.buffers[buffer].origin = Origin::live;
  trace_.lives.push_back({buffer, source, source.get(), std::move(fill)});
}

/// The argument under an identity of its own. Two batches cut from one data set, or a batch and the
/// captured data set itself, share a storage and could not otherwise be told apart.
Tensor Recorder::stand_in_for(const Tensor& argument) {
  const kernels::In view = argument;
  const std::size_t bytes = extent_of(view.shape, view.strides).value_or(0) * size_of(view.dtype);
  StorageRef storage = borrow_storage(static_cast<std::byte*>(view.address), bytes, view.device,
                                      StorageRef(view.storage));
  const int buffer = add_buffer(*storage.get(), Origin::argument);
  trace_.buffers[buffer].misalignment = as_integer(view.address) % kBufferAlignment;
  return TensorAccess::make(std::move(storage), view.dtype, view.shape, view.strides);
}

void Recorder::add_launch(const LaunchSite& site, const AnyKernel& kernel, Device device,
                          const kernels::Prepared& prepared) {
  if (trace_.device && *trace_.device != device) {
    fail(
        "compile: the step runs {} on {}, but its earlier ops on {}. A compiled step uses one "
        "device: make every tensor there.",
        site.op, device, *trace_.device);
  }
  trace_.device = device;

  struct Lister final : OperandVisitor {
    Lister(Recorder& owner, Trace::Launch& into) : recorder(owner), launch(into) {}

    void on_view(FieldName name, kernels::View& view, Access access) override {
      if (!view.defined())
        return launch.operands.push_back({name, &view, access, Trace::kNoBuffer, 0});
      const int buffer = recorder.buffer_of(*view.storage);
      const std::size_t offset = as_integer(view.address) - as_integer(view.storage->data);
      launch.operands.push_back({name, &view, access, buffer, offset});
      if (access == Access::read) return;
      recorder.trace_.buffers[buffer].is_written = true;
      if (recorder.trace_.buffers[buffer].origin != Origin::argument) return;
      fail(
          "compile: {} writes into an argument of shape {}. Arguments are read-only: capture "
          "that tensor in the step instead.",
          launch.site.op, view.shape);
    }
    void on_number(FieldName name, Scalar value) override {
      launch.numbers.push_back({name, value});
    }

    Recorder& recorder;
    Trace::Launch& launch;
  };
  Trace::Launch launch{.site = site, .kernel = kernel.clone(), .prepared = prepared};
  Lister lister(*this, launch);
  launch.kernel->visit(lister);
  trace_.launches.push_back(std::move(launch));
}

void Recorder::depend_on(const std::shared_ptr<Cell>& cell) {
  if (cells_.insert(cell.get()).second) {
    trace_.dependencies.push_back({cell, cell->revision, cell->frozen});
  }
}

void Recorder::add_results(Call& call) {
  const auto add_result = [&](Tensor& x) {
    if (!x.defined()) return trace_.results.push_back({});
    x = x.detach();
    // Anything but a temporary would be overwritten by a later call.
    const Trace::Buffer& source = trace_.buffers[buffer_of(*TensorAccess::storage(x))];
    if (source.origin != Origin::temporary || !source.is_written) x = clone(x);
    trace_.results.push_back({buffer_of(*TensorAccess::storage(x)), TensorAccess::offset(x),
                              x.dtype(), x.shape(), x.strides()});
  };
  TensorVisitor visitor(add_result, &trace_.result_values);
  call.visit_result(visitor);
}

void Recorder::check_nothing_escapes() const {
  // Youngest first: a kept result also keeps alive whatever its gradient would need.
  for (int buffer = static_cast<int>(witnesses_.size()) - 1; buffer >= 0; --buffer) {
    const std::shared_ptr<Storage*> alive = witnesses_[buffer].lock();
    if (alive == nullptr || trace_.buffers[buffer].origin == Origin::constant) continue;
    const auto returned =
        std::count_if(trace_.results.begin(), trace_.results.end(),
                      [&](const auto& result) { return result.buffer == buffer; });
    if ((*alive)->references == returned) continue;
    fail(
        "compile: {} is kept after the step ends, as in `h = f(h)` or `losses.push_back(loss)`. A "
        "replay runs no host code, so it could not keep it again. Return it from the step, or "
        "write it into an existing tensor with assign(h, f(h)).",
        describe(trace_, buffer));
  }
}

void Recorder::keep_result_shell(Call& call) {
  std::vector<Tensor> tensors;
  TensorVisitor take([&](Tensor& x) { tensors.push_back(std::exchange(x, {})); });
  call.visit_result(take);
  trace_.result_shell = call.copy_result();
  TensorVisitor put_back([next = tensors.begin()](Tensor& x) mutable { x = *next++; });
  call.visit_result(put_back);
}

void fail_not_computed(const char* op) {
  fail(
      "{}: this tensor has no values. It was kept from inside a compiled step while that was "
      "being checked; return it from the step instead.",
      op);
}

}  // namespace reprise::detail
