// The sums that normalisation layers take, and the statistics that follow from them.
#pragma once

#include <cstdint>

#include "cuda/runtime/group.cuh"

namespace reprise::detail::cuda {

struct alignas(8) TwoSums {
  float first, second;
};

__device__ inline TwoSums operator+(TwoSums a, TwoSums b) {
  return {a.first + b.first, a.second + b.second};
}

/// See `combine_in_group`.
__device__ inline TwoSums sum_in_group(TwoSums sums, int stride, int span) {
  return {combine_in_group(sums.first, stride, span, Plus{}),
          combine_in_group(sums.second, stride, span, Plus{})};
}

__device__ inline TwoSums deviation(float x, float centre) {
  return {x - centre, (x - centre) * (x - centre)};
}

/// One of `count` equal parts. None counts as one.
__device__ inline float share_of(std::int64_t count) {
  return 1 / static_cast<float>(count > 0 ? count : 1);
}

struct Moments {
  float mean, variance;

  /// The moments, from the sum of `count` deviations.
  __device__ static Moments of(TwoSums deviations, float centre, std::int64_t count) {
    const float miss = deviations.first * share_of(count);
    const float variance = fmaf(-miss, miss, deviations.second * share_of(count));
    return {centre + miss, variance < 0 ? 0 : variance};
  }

  __device__ float scale(float eps) const { return 1 / sqrtf(variance + eps); }
};

/// An entry of a list that may have been left out.
__device__ inline float entry_or(const float* list, std::int64_t index, float otherwise) {
  return list != nullptr ? list[index] : otherwise;
}

}  // namespace reprise::detail::cuda
