// GEMM on TF32 tensor cores: gemm_pipeline.cuh with the arithmetic of gemm_tf32.cuh.
#include "cuda/gemm/gemm_tf32.cuh"

#include <map>
#include <mutex>

namespace reprise::detail::cuda {

bool has_tensor_cores(int device) {
  if (properties(device).architecture < kTf32Architecture) return false;
  static std::mutex mutex;
  static std::map<int, bool> known;
  const std::scoped_lock lock(mutex);
  if (known.contains(device)) return known.at(device);
  // A newer GPU may be running code that was compiled for sm_75, in which these kernels do nothing.
  cudaFuncAttributes attributes{};
  const CudaStream stream = compute_stream(device);
  check(cudaFuncGetAttributes(&attributes, gemm<Tf32, SmallTile, true, true>), stream.op,
        "cudaFuncGetAttributes");
  return known[device] = attributes.ptxVersion >= kTf32Architecture;
}

MaybeRoutine<Gemm> make_gemm_tf32(const Gemm& kernel, const CudaStream& stream) {
  if (kernel.precision == Precision::fp32 || !has_tensor_cores(stream.device)) return std::nullopt;
  return make_gemm_routine<Tf32>(kernel, stream);
}

}  // namespace reprise::detail::cuda
