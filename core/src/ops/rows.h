// Views a tensor as a matrix, for kernels that work row by row.
#pragma once

#include "reprise/core/detail/op_support.h"

namespace reprise::detail {

/// A contiguous x as a matrix whose rows are its last axis.
inline Tensor as_rows(const Tensor& x) {
  const Shape folded = fold(x, x.rank() - 1, x.rank()).shape();
  const Shape shape{folded[0], folded[1]};
  return restride(x, shape, contiguous_strides(shape));
}

}  // namespace reprise::detail
