// Reductions over any axes: `sum(x, 1)`, `sum(x, {0, 2})`, or with none given, over all.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise {

struct ReduceOptions {
  bool keepdim = false;  ///< Leaves the reduced axes in place, with length 1.
};

/// Integers and bools add up as int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
/// Always float32, so the mean of a comparison is the share that holds.
Tensor mean(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor any(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

/// Integers and bools multiply as int64.
Tensor prod(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

struct VarianceOptions {
  int correction = 1;  ///< The divisor is the count less this.
  bool keepdim = false;
};

Tensor var(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});
Tensor stddev(const Tensor& x, const Dims& dims = {}, const VarianceOptions& options = {});

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;  ///< int64
  REPRISE_FIELDS(values, indices)
};

// In the maxima and minima below, a NaN wins. An index is that of the first winner, and over
// several axes it counts through them in row-major order.

/// The extreme of all elements. Ties share the gradient.
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);
/// The gradient goes to the element at `indices`.
ValuesAndIndices max(const Tensor& x, const Dims& dims, const ReduceOptions& options = {});
ValuesAndIndices min(const Tensor& x, const Dims& dims, const ReduceOptions& options = {});
/// The extreme values, without their indices. Ties share the gradient.
Tensor amax(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor amin(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor argmax(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

/// Integers and bools add up as int64.
Tensor cumsum(const Tensor& x, int dim);

}  // namespace reprise
