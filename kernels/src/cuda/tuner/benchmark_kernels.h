// The kernels with which a `CandidateBenchmark` makes its operands and compares its results.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Random integers from -3 to 3, times `scale`.
void fill_with_small_integers(float* y, std::int64_t count, float scale, std::uint64_t seed,
                              const CudaStream& stream);

/// Magnitudes, in which a NaN counts as the largest.
struct Difference {
  float largest_gap, largest_expected;
};

/// Raises `*difference`, which starts at zero, to cover these elements.
void measure_difference(Difference* difference, const View& actual, const View& expected,
                        const CudaStream& stream);

}  // namespace reprise::detail::cuda
