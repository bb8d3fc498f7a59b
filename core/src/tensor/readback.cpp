// A tensor's copy on the host, which a GPU fills in its own time.
#include "reprise/core/readback.h"

#include "compile/recorder.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise {

Readback::Readback(const Tensor& x) {
  constexpr const char* kOp = "Readback";
  detail::require_defined(kOp, x, "the tensor");
  detail::refuse_in_compiled_step(kOp);
  const std::size_t bytes = x.numel() * size_of(x.dtype());
  if (bytes > detail::cuda::kMaxReadback) {
    detail::fail(
        "{}: the tensor has shape {} and {} bytes, but may have {}. Reduce it first, or use "
        "to(Device::cpu()).",
        kOp, x.shape(), bytes, detail::cuda::kMaxReadback);
  }
  if (x.device().is_cpu()) {
    host_ = clone(x.detach());
    return;
  }
  const Tensor dense = contiguous(x.detach());
  detail::require_computed(kOp, *detail::TensorAccess::storage(dense));
  host_ = detail::allocate(kOp, x.shape(), x.dtype(), Device::cpu());
  pending_ = std::make_shared<detail::cuda::Readback>(x.device().index(),
                                                      kernels::In(dense).address, bytes);
}

Tensor Readback::get() const {
  detail::refuse_in_compiled_step("Readback::get");
  if (pending_ != nullptr) pending_->take(kernels::In(host_).address);
  return host_;
}

}  // namespace reprise
