// Dropout fused with a residual sum or with GELU, on a GPU.
//
// A thread takes four neighbouring elements, as in the plain dropout of random.cu.
#include "reprise/kernels/detail/fused_dropout.h"

#include "cuda/elementwise/dropper.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

__global__ void dropout_add(float* y, const float* x, const float* residual, std::int64_t count,
                            Dropper dropper) {
  const std::int64_t first = thread_index() * kQuad;
  if (first >= count) return;
  const Quad<> values = load_up_to<kQuad>(x + first, count - first);
  Quad<> sums = load_up_to<kQuad>(residual + first, count - first);
  const unsigned kept = dropper.kept_of_quad(thread_index());
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    sums.at[i] += (kept >> i & 1) != 0 ? values.at[i] * dropper.scale : 0;
  }
  store_up_to(y + first, count - first, sums);
}

__global__ void gelu_dropout(float* y, float* slope, const float* x, std::int64_t count,
                             bool with_tanh, Dropper dropper) {
  const std::int64_t first = thread_index() * kQuad;
  if (first >= count) return;
  Quad<> values = load_up_to<kQuad>(x + first, count - first);
  Quad<> slopes;
  const unsigned kept = dropper.kept_of_quad(thread_index());
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const ValueAndSlope result =
        with_tanh ? gelu_with_slope<true>(values.at[i]) : gelu_with_slope<false>(values.at[i]);
    const bool is_kept = (kept >> i & 1) != 0;
    values.at[i] = is_kept ? result.value * dropper.scale : 0;
    slopes.at[i] = is_kept ? result.slope * dropper.scale : 0;
  }
  store_up_to(y + first, count - first, values);
  if (slope != nullptr) store_up_to(slope + first, count - first, slopes);
}

Grid quads(const View& x) { return threads(ceil_div(x.numel(), kQuad)); }

}  // namespace
}  // namespace cuda

void run(const DropoutAdd& kernel, CudaStream& stream) {
  cuda::enqueue(cuda::dropout_add, cuda::quads(kernel.y), stream, kernel.y.data(), kernel.x.data(),
                kernel.residual.data(), kernel.y.numel(), cuda::Dropper(kernel.dropout));
}

void run(const GeluDropout& kernel, CudaStream& stream) {
  cuda::enqueue(cuda::gelu_dropout, cuda::quads(kernel.y), stream, kernel.y.data(),
                kernel.slope.data(), kernel.x.data(), kernel.y.numel(), kernel.with_tanh,
                cuda::Dropper(kernel.dropout));
}

}  // namespace reprise::detail
