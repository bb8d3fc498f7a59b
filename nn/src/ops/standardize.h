// The norms in plain ops, which give their second derivatives.
#pragma once

#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"

namespace reprise::detail {

/// x with mean 0 and variance 1 over `dims`. RMSNorm does not centre it.
inline Tensor standardized(const Tensor& x, const Dims& dims, double eps, bool centres = true) {
  const Tensor centred = centres ? x - mean(x, dims, {.keepdim = true}) : x;
  return centred * rsqrt(mean(square(centred), dims, {.keepdim = true}) + eps);
}

/// A number for each position of one axis of x, in a shape that broadcasts to x.
inline Tensor along_axis(const Tensor& list, int axis, const Tensor& x) {
  Shape shape{list.numel()};
  while (shape.size() < x.rank() - axis) shape.push_back(1);
  return reshape(list, shape);
}

/// x * weight + bias along an axis. Either may be undefined.
inline Tensor scaled_and_shifted(const Tensor& x, int axis, const Tensor& weight,
                                 const Tensor& bias) {
  const Tensor scaled = weight.defined() ? x * along_axis(weight, axis, x) : x;
  return bias.defined() ? scaled + along_axis(bias, axis, x) : scaled;
}

}  // namespace reprise::detail
