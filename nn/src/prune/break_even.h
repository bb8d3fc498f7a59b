// Where the CPU's cost model puts the line between sparse and dense form.
#pragma once

#include "reprise/kernels/detail/conv_planning.h"

namespace reprise::detail {

/// The sparse kernels must be faster by this factor, since the cost model is only so exact.
inline constexpr double kRequiredSparseGain = 1.1;

/// The highest density at which the sparse kernels win by `kRequiredSparseGain`.
double break_even_density(const ConvGeometry& geometry);

}  // namespace reprise::detail
