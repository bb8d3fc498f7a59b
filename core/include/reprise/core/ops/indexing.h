// Indices are int32 or int64 tensors, and never negative. One that is out of range throws: from its
// op on the CPU, and at the next host read on a GPU, which cannot report it sooner.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise {

/// For dim 1, y[i][j] = x[i][index[i][j]]. The result has the shape of `index`.
Tensor gather(const Tensor& x, int dim, const Tensor& index);
/// The positions of an axis that a vector names, in its order.
Tensor index_select(const Tensor& x, int dim, const Tensor& index);

enum class Aggregate : std::uint8_t { sum, mean, min, max };

/// The reverse of `gather`: position n of the result's axis, which has length `size`, aggregates
/// the elements of x whose index is n, and is 0 if there are none. `index` has the shape of x, or
/// is a vector as long as the axis. Ties in min and max share the gradient. Result types are those
/// of `sum`, `mean`, `amin` and `amax`.
Tensor scatter(const Tensor& x, int dim, const Tensor& index, std::int64_t size,
               Aggregate aggregate = Aggregate::sum);

/// A new last axis of length `classes`, in float32, with a 1 at each index.
Tensor one_hot(const Tensor& index, std::int64_t classes);

}  // namespace reprise
