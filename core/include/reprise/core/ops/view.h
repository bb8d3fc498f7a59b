// Strided views: reshaping, transposing, slicing. They share the memory of x and launch nothing.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise {

/// One size may be -1, to be inferred. It copies if the strides of x allow no view.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `start_dim` to `end_dim`, as `reshape` would.
Tensor flatten(const Tensor& x, int start_dim = 0, int end_dim = -1);
Tensor permute(const Tensor& x, const Dims& order);
Tensor transpose(const Tensor& x, int dim0 = -2, int dim1 = -1);
/// Removes an axis of length 1.
Tensor squeeze(const Tensor& x, int dim);
/// Inserts an axis of length 1.
Tensor unsqueeze(const Tensor& x, int dim);
/// Broadcasts x. A size of -1 keeps that axis as it is.
Tensor expand(const Tensor& x, const Shape& shape);

inline constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();

/// x[start:end:step] along an axis, by Python's rules. The step is positive.
Tensor slice(const Tensor& x, int dim, std::int64_t start, std::int64_t end = kEnd,
             std::int64_t step = 1);
/// One position of an axis, without that axis.
Tensor select(const Tensor& x, int dim, std::int64_t position);

/// Pieces of length `size`; the last may be shorter.
std::vector<Tensor> split(const Tensor& x, std::int64_t size, int dim = 0);
/// Pieces of the given lengths, which add up to the axis.
std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                     int dim = 0);

}  // namespace reprise
