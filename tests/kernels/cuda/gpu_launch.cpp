#include "gpu_launch.h"

#include "reprise/core/creation.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "support/device.h"

namespace reprise::test {
namespace {

using detail::Access;
using kernels::View;
namespace cuda = detail::cuda;

constexpr std::size_t kAlignment = 256;

int gpu() { return test_device().index(); }

/// From a view's first element to the end of its last.
std::size_t extent_bytes(const View& view) {
  if (view.numel() == 0) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    last += (view.shape[axis] - 1) * view.strides[axis];
  }
  return (last + 1) * size_of(view.dtype);
}

/// The memory of a dense view, in its own order.
Tensor flat_copy(const View& view, const void* host) {
  return detail::from_host(host, view.numel(), view.dtype, {view.numel()}, Device::cpu());
}

Tensor fetch(const View& view) {
  std::vector<std::byte> bytes(extent_bytes(view));
  cuda::download(gpu(), bytes.data(), view.address, bytes.size());
  return flat_copy(view, bytes.data());
}

std::vector<std::pair<View*, Access>> views_of(detail::AnyKernel& kernel) {
  struct Collector final : detail::OperandVisitor {
    void on_view(detail::FieldName /*name*/, View& view, Access access) override {
      if (view.defined()) views.emplace_back(&view, access);
    }
    std::vector<std::pair<View*, Access>> views;
  } collector;
  kernel.visit(collector);
  return collector.views;
}

/// False if the kernel throws, as the CPU's do at a bad index.
bool run_on_cpu(const detail::AnyKernel& kernel) try {
  kernels::CpuStream stream = detail::cpu::stream();
  const kernels::Prepared prepared = kernel.prepare_on(stream);
  const Tensor scratch = empty({prepared.scratch_bytes}, {.dtype = DType::uint8});
  stream.scratch = scratch.span<std::uint8_t>().data();
  stream.state = prepared.state.get();
  kernel.run_on(stream);
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

std::shared_ptr<void> gpu_memory(std::size_t bytes) {
  return {cuda::allocate(gpu(), bytes), [](void* memory) { cuda::release(gpu(), memory); }};
}

void GpuLaunch::move_to_gpu() {
  const std::unique_ptr<detail::AnyKernel> on_cpu = kernel_->clone();
  for (const auto& [view, access] : views_of(*kernel_)) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(view->address) % kAlignment;
    memory_.push_back(gpu_memory(offset + extent_bytes(*view)));
    void* address = static_cast<std::byte*>(memory_.back().get()) + offset;
    if (access != Access::write) cuda::upload(gpu(), address, view->address, extent_bytes(*view));
    view->address = address;
    view->device = test_device();
    if (access != Access::read) {
      results_.push_back({.view = *view, .is_overwritten = access == Access::write});
    }
  }

  if (!run_on_cpu(*on_cpu)) return;
  auto result = results_.begin();
  for (const auto& [view, access] : views_of(*on_cpu)) {
    if (access != Access::read) (result++)->expected = flat_copy(*view, view->address);
  }
}

void GpuLaunch::prepare() {
  kernels::CudaStream stream = cuda::compute_stream(gpu());
  stream.op = kernel_->name();
  prepared_ = kernel_->prepare_on(stream);
  scratch_ = gpu_memory(prepared_.scratch_bytes);
}

std::string GpuLaunch::variant() {
  prepare();
  return prepared_.variant;
}

std::size_t GpuLaunch::scratch_bytes() {
  prepare();
  return prepared_.scratch_bytes;
}

void GpuLaunch::enqueue(kernels::CudaStream& stream) const {
  stream.op = kernel_->name();
  stream.scratch = scratch_.get();
  stream.state = prepared_.state.get();
  kernel_->run_on(stream);
}

GpuLaunch& GpuLaunch::run() {
  prepare();
  kernels::CudaStream stream = cuda::compute_stream(gpu());
  enqueue(stream);
  return *this;
}

GpuLaunch& GpuLaunch::replay() {
  // Or a graph that did nothing would pass on what an earlier run left.
  for (const Result& written : results_) {
    if (!written.is_overwritten) continue;
    const std::vector<std::byte> nans(extent_bytes(written.view), std::byte{0xff});
    cuda::upload(gpu(), written.view.address, nans.data(), nans.size());
  }
  prepare();
  cuda::Graph(gpu(), [this](kernels::CudaStream& stream) { enqueue(stream); }).launch();
  return *this;
}

Tensor GpuLaunch::result() const { return fetch(results_.at(0).view); }

testing::AssertionResult GpuLaunch::matches_cpu(const Tolerance& tolerance) const {
  for (const Result& result : results_) {
    if (!result.expected.defined()) return testing::AssertionFailure() << "the CPU's kernel threw";
    testing::AssertionResult verdict = is_close(fetch(result.view), result.expected, tolerance);
    if (!verdict)
      return verdict << "\nin a result " << result.view.shape << " of " << kernel_->name();
  }
  return testing::AssertionSuccess();
}

}  // namespace reprise::test
