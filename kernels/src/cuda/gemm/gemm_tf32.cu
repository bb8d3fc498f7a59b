// GEMM on TF32 tensor cores: gemm_pipeline.cuh with the arithmetic of gemm_tf32.cuh.
#include "cuda/gemm/gemm_tf32.cuh"

namespace reprise::detail::cuda {

bool has_tf32(const CudaStream& stream) {
  if (properties(stream.device).architecture < kTf32Architecture) return false;
  // A newer GPU may be running code that was compiled for sm_75, in which these kernels do nothing.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, gemm<Tf32, SmallTile, true, true>), stream.op,
        "cudaFuncGetAttributes");
  return attributes.ptxVersion >= kTf32Architecture;
}

MaybeRoutine<Gemm> make_gemm_tf32(const Gemm& kernel, const CudaStream& stream) {
  if (kernel.precision == Precision::fp32 || !has_tf32(stream)) return std::nullopt;
  return make_gemm_routine<Tf32>(kernel, stream);
}

}  // namespace reprise::detail::cuda
