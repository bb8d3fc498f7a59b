// Ops that copy elements: cloning, assignment in place, concatenation and padding.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/core/parameter.h"
#include "reprise/core/tensor.h"

namespace reprise {

/// A contiguous copy.
Tensor clone(const Tensor& x);
/// x if it is contiguous, and otherwise a copy that is.
Tensor contiguous(const Tensor& x);

/// Writes `source`, broadcast and converted, into the memory of `target`: a tensor, a view of one,
/// a parameter or a buffer. It has no gradient, so outside NoGrad it throws if the source needs
/// one, and `backward` throws if it meets what was overwritten.
void assign(const Tensor& target, const Operand& source);
/// `assign` to a parameter. Pruned weights stay zero.
void assign(const Parameter& target, const Operand& source);

/// Joins tensors along an axis that they have.
Tensor cat(const std::vector<Tensor>& parts, int dim = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int dim = 0);
/// `amounts` is {before, after} for the last axis, then for the one before it, and so on.
Tensor pad(const Tensor& x, const Dims& amounts, Scalar value = 0);

enum class PadMode : std::uint8_t {
  reflect,    ///< Mirrors about the edge, which is not repeated. Amounts are below the length.
  replicate,  ///< Repeats the edge.
  circular,   ///< Goes on from the other end.
};

Tensor pad(const Tensor& x, const Dims& amounts, PadMode mode);

}  // namespace reprise
