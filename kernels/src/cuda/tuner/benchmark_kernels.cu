// Fills a benchmark's operands from Philox, and finds the largest difference between two results.
//
// Both kernels give a thread four neighbouring elements.
#include "cuda/tuner/benchmark_kernels.h"

#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/group.cuh"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/philox.h"

namespace reprise::detail::cuda {
namespace {

/// With a mean of zero, sums grow as a random walk and stay far below 2^24, where floats round.
constexpr int kLargest = 3;

__global__ void draw_small_integers(float* y, std::int64_t count, float scale, philox::Draw draw) {
  const std::int64_t first = thread_index() * kQuad;
  if (first >= count) return;
  const philox::Block block = philox::block(draw, thread_index());
  Quad<> values;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    values.at[i] = scale * (static_cast<float>(block.word[i] % (2 * kLargest + 1)) - kLargest);
  }
  store_up_to(y + first, count - first, values);
}

/// Without a sign, floats are ordered as their bits are, and NaN comes last.
__device__ unsigned magnitude_bits(float x) { return __float_as_uint(x) & 0x7fffffff; }

/// The whole warp must call.
__device__ void raise_to(float* largest, unsigned bits) {
  bits = combine_in_warp(bits, 1, kWarp, [](unsigned a, unsigned b) { return max(a, b); });
  if (threadIdx.x % kWarp == 0 && bits != 0) atomicMax(reinterpret_cast<unsigned*>(largest), bits);
}

__global__ void compare(Difference* difference, FloatArray actual, FloatArray expected,
                        std::int64_t count) {
  const std::int64_t first = min(thread_index() * kQuad, count);
  const Quad<> left = actual.load_up_to<kQuad>(first, count - first);
  const Quad<> right = expected.load_up_to<kQuad>(first, count - first);
  unsigned gap = 0;
  unsigned size = 0;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    gap = max(gap, magnitude_bits(left.at[i] - right.at[i]));
    size = max(size, magnitude_bits(right.at[i]));
  }
  raise_to(&difference->largest_gap, gap);
  raise_to(&difference->largest_expected, size);
}

}  // namespace

void fill_with_small_integers(float* y, std::int64_t count, float scale, std::uint64_t seed,
                              const CudaStream& stream) {
  enqueue(draw_small_integers, threads(ceil_div(count, kQuad)), stream, y, count, scale, {seed, 0});
}

void measure_difference(Difference* difference, const View& actual, const View& expected,
                        const CudaStream& stream) {
  const std::int64_t count = actual.numel();
  enqueue(compare, threads(ceil_div(count, kQuad)), stream, difference, actual, expected, count);
}

}  // namespace reprise::detail::cuda
