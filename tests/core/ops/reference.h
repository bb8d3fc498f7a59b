// Arrays of float64 and the plain loops from which the references of ops are written.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "reprise/kernels/dims.h"

namespace reprise::test {

/// Row-major. It holds integers and bools too.
struct Array {
  Shape shape;
  std::vector<double> values;

  /// Where a position lies in `values`. It may be a position of a shape that this broadcasts to.
  std::size_t offset(const Dims& position) const;
  double operator[](const Dims& position) const { return values[offset(position)]; }
};

using Arrays = std::vector<Array>;
using Lane = std::vector<double>;

namespace reference {

/// Visits the positions in row-major order.
void for_each(const Shape& shape, const std::function<void(const Dims&)>& visit);
Array tabulate(const Shape& shape, const std::function<double(const Dims&)>& element);

/// Broadcasts the operands, and gives `function` one element of each.
Array map(const Arrays& operands, const std::function<double(const Lane&)>& function);
/// Gives `function` the elements along `dims` (all, if there are none) in row-major order.
Array reduce(const Array& x, const Dims& dims, bool keepdim,
             const std::function<double(const Lane&)>& function);
/// Lets `function` rewrite each lane along an axis.
Array rewrite_lanes(const Array& x, int dim, const std::function<void(Lane&)>& function);

Array permute(const Array& x, const Dims& order);
/// `count` positions of an axis.
Array slice(const Array& x, int dim, std::int64_t start, std::int64_t count, std::int64_t step = 1);
/// With NumPy's rules for vectors and batches.
Array matmul(const Array& a, const Array& b);

double sum(const Lane& lane);
double log_sum_exp(const Lane& lane);

}  // namespace reference
}  // namespace reprise::test
