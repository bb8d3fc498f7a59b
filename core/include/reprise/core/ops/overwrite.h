// A copy of x with a part replaced. Unlike `assign`, these have gradients, for both operands.
#pragma once

#include <cstdint>

#include "reprise/core/ops/view.h"
#include "reprise/core/tensor.h"

namespace reprise {

/// With `source`, which broadcasts, in the place of `slice(x, dim, start, end, step)`.
Tensor slice_scatter(const Tensor& x, const Tensor& source, int dim = 0, std::int64_t start = 0,
                     std::int64_t end = kEnd, std::int64_t step = 1);
/// With `source`, which broadcasts, in the place of `select(x, dim, position)`.
Tensor select_scatter(const Tensor& x, const Tensor& source, int dim, std::int64_t position);
/// With `source` in the place of `index_select(x, dim, index)`. Of a repeated index, the last
/// counts.
Tensor index_copy(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
/// With `source` added there, once for each time that an index occurs.
Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);

}  // namespace reprise
