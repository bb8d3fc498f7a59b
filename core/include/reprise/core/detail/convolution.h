#pragma once

#include "reprise/core/detail/pruning.h"

namespace reprise::detail {

/// The convolution behind conv2d, conv1d and a sparse `linear`, of operands that have been checked.
/// The input has four axes. The filter has at least two: [out, in / groups, taps...].
Tensor convolve(const char* op, const Tensor& input, const Filter& filter, const Tensor& bias,
                const ConvGeometry& g, Activation activation);

}  // namespace reprise::detail
