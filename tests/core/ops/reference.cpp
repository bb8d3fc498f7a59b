#include "core/ops/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace reprise::test {

std::size_t Array::offset(const Dims& position) const {
  const int leading = position.size() - shape.size();
  std::int64_t result = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result = result * shape[axis] + position[leading + axis];
  }
  return result;
}

namespace reference {
namespace {

int axis_of(std::int64_t dim, const Shape& shape) {
  return static_cast<int>(dim < 0 ? dim + shape.size() : dim);
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (int axis = 0; axis < b.size(); ++axis) {
    if (b[axis] != 1) result[a.size() - b.size() + axis] = b[axis];
  }
  return result;
}

Shape batch_of(const Array& matrices) {
  return Shape(std::span(matrices.shape.begin(), matrices.shape.end() - 2));
}

Array batched_product(const Array& a, const Array& b) {
  const Array a_batch{batch_of(a)};
  const Array b_batch{batch_of(b)};
  const Shape batch = broadcast(a_batch.shape, b_batch.shape);
  const std::int64_t m = a.shape[a.shape.size() - 2];
  const std::int64_t k = a.shape.back();
  const std::int64_t n = b.shape.back();

  Array c{batch, std::vector<double>(batch.product() * m * n)};
  c.shape.push_back(m);
  c.shape.push_back(n);
  double* row = c.values.data();
  for_each(batch, [&](const Dims& position) {
    const double* left = a.values.data() + a_batch.offset(position) * m * k;
    const double* right = b.values.data() + b_batch.offset(position) * k * n;
    for (std::int64_t i = 0; i < m; ++i, row += n) {
      for (std::int64_t p = 0; p < k; ++p) {
        for (std::int64_t j = 0; j < n; ++j) row[j] += left[i * k + p] * right[p * n + j];
      }
    }
  });
  return c;
}

}  // namespace

void for_each(const Shape& shape, const std::function<void(const Dims&)>& visit) {
  Dims position = shape;
  std::ranges::fill(position, 0);
  for (std::int64_t left = shape.product(); left > 0; --left) {
    visit(position);
    for (int axis = shape.size() - 1; axis >= 0 && ++position[axis] == shape[axis]; --axis) {
      position[axis] = 0;
    }
  }
}

Array tabulate(const Shape& shape, const std::function<double(const Dims&)>& element) {
  Array result{shape};
  result.values.reserve(shape.product());
  for_each(shape, [&](const Dims& position) { result.values.push_back(element(position)); });
  return result;
}

Array map(const Arrays& operands, const std::function<double(const Lane&)>& function) {
  Shape shape;
  for (const Array& operand : operands) shape = broadcast(shape, operand.shape);
  Lane arguments(operands.size());
  return tabulate(shape, [&](const Dims& position) {
    for (std::size_t i = 0; i < operands.size(); ++i) arguments[i] = operands[i][position];
    return function(arguments);
  });
}

Array reduce(const Array& x, const Dims& dims, bool keepdim,
             const std::function<double(const Lane&)>& function) {
  std::vector<bool> reduced(x.shape.size(), dims.empty());
  for (const std::int64_t dim : dims) reduced[axis_of(dim, x.shape)] = true;

  Array kept{x.shape};
  Array result;
  for (int axis = 0; axis < x.shape.size(); ++axis) {
    if (reduced[axis]) kept.shape[axis] = 1;
    if (keepdim || !reduced[axis]) result.shape.push_back(kept.shape[axis]);
  }
  std::vector<Lane> lanes(kept.shape.product());
  for_each(x.shape, [&](const Dims& at) { lanes[kept.offset(at)].push_back(x[at]); });
  for (const Lane& lane : lanes) result.values.push_back(function(lane));
  return result;
}

Array rewrite_lanes(const Array& x, int dim, const std::function<void(Lane&)>& function) {
  const int axis = axis_of(dim, x.shape);
  Shape starts = x.shape;
  starts[axis] = 1;
  Array result = x;
  Lane lane(x.shape[axis]);
  for_each(starts, [&](Dims at) {
    for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) lane[at[axis]] = x[at];
    function(lane);
    for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) {
      result.values[x.offset(at)] = lane[at[axis]];
    }
  });
  return result;
}

Array permute(const Array& x, const Dims& order) {
  Shape shape = order;
  for (int axis = 0; axis < order.size(); ++axis) shape[axis] = x.shape[order[axis]];
  return tabulate(shape, [&](const Dims& position) {
    Dims source = position;
    for (int axis = 0; axis < order.size(); ++axis) source[order[axis]] = position[axis];
    return x[source];
  });
}

Array slice(const Array& x, int dim, std::int64_t start, std::int64_t count, std::int64_t step) {
  const int axis = axis_of(dim, x.shape);
  Shape shape = x.shape;
  shape[axis] = count;
  return tabulate(shape, [&](Dims position) {
    position[axis] = start + position[axis] * step;
    return x[position];
  });
}

Array matmul(const Array& a, const Array& b) {
  if (b.shape.size() == 1) {
    Array c = matmul(a, {{b.shape[0], 1}, b.values});
    c.shape.erase(c.shape.size() - 1);
    return c;
  }
  if (a.shape.size() == 1) {
    Array c = matmul({{1, a.shape[0]}, a.values}, b);
    c.shape.erase(c.shape.size() - 2);
    return c;
  }
  return batched_product(a, b);
}

double sum(const Lane& lane) { return std::accumulate(lane.begin(), lane.end(), 0.0); }

double log_sum_exp(const Lane& lane) {
  double largest = -std::numeric_limits<double>::infinity();
  for (const double value : lane) largest = std::max(largest, value);
  double total = 0;
  for (const double value : lane) total += std::exp(value - largest);
  return largest + std::log(total);
}

}  // namespace reference
}  // namespace reprise::test
