// Raw CUDA streams and device pointers, for code outside the library.
#include "reprise/core/extension.h"

#include "reprise/core/detail/op_support.h"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise {

CUstream_st* cuda_stream(Device device) {
  detail::refuse_in_compiled_step("cuda_stream");
  if (device.is_cpu()) detail::fail("cuda_stream: the CPU has none. Its ops run when called.");
  return detail::cuda::compute_stream(device.index()).handle;
}

void* device_pointer(const Tensor& x) {
  detail::refuse_in_compiled_step("device_pointer");
  detail::require_defined("device_pointer", x, "the tensor");
  return kernels::In(x).address;
}

}  // namespace reprise
