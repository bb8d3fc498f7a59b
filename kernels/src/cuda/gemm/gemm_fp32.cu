// GEMM in float32 (SGEMM): the pipeline of gemm_pipeline.cuh with the arithmetic of gemm_fp32.cuh.
#include "cuda/gemm/gemm_fp32.cuh"

namespace reprise::detail::cuda {

MaybeRoutine<Gemm> make_gemm_fp32(const Gemm& kernel, const CudaStream& stream) {
  return make_gemm_routine<Fp32>(kernel, stream);
}

}  // namespace reprise::detail::cuda
