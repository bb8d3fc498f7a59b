// GEMM on bfloat16 tensor cores: gemm_pipeline.cuh with the arithmetic of gemm_bf16.cuh.
#include "cuda/gemm/gemm_bf16.cuh"

namespace reprise::detail::cuda {

MaybeRoutine<Gemm> make_gemm_bf16(const Gemm& kernel, const CudaStream& stream) {
  if (kernel.precision != Precision::bf16 || !has_tensor_cores(stream.device)) return std::nullopt;
  return make_gemm_routine<Bf16>(kernel, stream);
}

}  // namespace reprise::detail::cuda
