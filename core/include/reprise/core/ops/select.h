// Ops whose result has a shape that depends on values. They read on the host, so they wait for the
// device, and throw inside a compiled step. There, use `where` or a loss's mask.
#pragma once

#include "reprise/core/tensor.h"

namespace reprise {

/// int64 [count, rank]: the positions of the elements that are not zero, in row-major order.
Tensor nonzero(const Tensor& x);
/// The elements of x where the bool `mask` holds, as a vector. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// The distinct elements, ascending. Each NaN counts as one. It has no gradient.
Tensor unique(const Tensor& x);

struct Unique {
  Tensor values;
  Tensor inverse;  ///< int64, with the shape of x: where each element is among the values.
  Tensor counts;   ///< int64: how often each value occurs.
  REPRISE_FIELDS(values, inverse, counts)
};

Unique unique_all(const Tensor& x);

}  // namespace reprise
