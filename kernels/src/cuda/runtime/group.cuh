// Warp and block reductions by butterfly shuffles, which always combine in the same order.
#pragma once

#include <cstdint>

#include "cuda/runtime/launch.cuh"

namespace reprise::detail::cuda {

inline constexpr unsigned kWholeWarp = 0xffffffff;

struct Plus {
  __device__ float operator()(float a, float b) const { return a + b; }
  /// Wraps around on overflow.
  __device__ std::int64_t operator()(std::int64_t a, std::int64_t b) const {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  }
};

/// The value of the lane whose number differs from this one's in the bit `distance`. A struct
/// overloads this beside its definition.
template <class T>
__device__ T exchange(T value, int distance) {
  return __shfl_xor_sync(kWholeWarp, value, distance);
}

/// Combines the values of the threads that are `stride` apart within each run of `span` threads,
/// and gives the result to all of them. Both are powers of two, and the whole warp must call.
template <class T, class Combine>
__device__ T combine_in_warp(T value, int stride, int span, Combine combine) {
  for (int distance = stride; distance < span; distance *= 2) {
    value = combine(value, exchange(value, distance));
  }
  return value;
}

/// As `combine_in_warp`, for a `span` that is at most a warp or else the block. The whole block
/// must call.
template <class T, class Combine>
__device__ T combine_in_group(T value, int stride, int span, Combine combine) {
  value = combine_in_warp(value, stride, min(span, kWarp), combine);
  if (span <= kWarp) return value;

  __shared__ T of_thread[kBlockThreads];
  const unsigned lane = threadIdx.x % kWarp;
  of_thread[threadIdx.x] = value;
  __syncthreads();
  value = of_thread[lane];
#pragma unroll
  for (unsigned warp = kWarp; warp < kBlockThreads; warp += kWarp) {
    value = combine(value, of_thread[warp + lane]);
  }
  __syncthreads();  // The next call writes the same array.
  return value;
}

}  // namespace reprise::detail::cuda
