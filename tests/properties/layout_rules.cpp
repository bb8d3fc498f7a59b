// Ops that join tensors, and views.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "properties/rules.h"

namespace reprise::test::rules {
namespace {

Array broadcast(const Array& x, const Shape& shape) {
  return reference::tabulate(shape, [&](const Dims& at) { return x[at]; });
}

}  // namespace

void concatenation(Builder& b) {
  const int x = b.any({.min_rank = 1});
  const Shape shape = b.shape(x);
  const int axis = b.axis(x);
  const int dim = b.dim(axis, shape.size());
  const Shape other = with(shape, axis, b.below(4));
  const int y = b.shaped(other);
  b.add({fmt::format("cat({{$0, $1}}, {})", dim),
         {x, y},
         promoted(b.dtype(x), b.dtype(y)),
         [=](const Tensors& t) { return cat(t, dim); },
         [=](const Arrays& a) {
           const std::int64_t seam = shape[axis];
           return reference::tabulate(with(shape, axis, seam + other[axis]), [&](const Dims& at) {
             return at[axis] < seam ? a[0][at] : a[1][with(at, axis, at[axis] - seam)];
           });
         }});
}

void stacking(Builder& b) {
  const int x = b.any();
  Shape shape = b.shape(x);
  const int y = b.shaped(shape);
  const int axis = b.below(shape.size() + 1);
  shape.insert(axis, 2);
  const int dim = b.dim(axis, shape.size());
  b.add({fmt::format("stack({{$0, $1}}, {})", dim),
         {x, y},
         promoted(b.dtype(x), b.dtype(y)),
         [=](const Tensors& t) { return stack(t, dim); },
         [=](const Arrays& a) {
           return reference::tabulate(shape, [&](Dims at) {
             const Array& layer = a[at[axis]];
             at.erase(axis);
             return layer[at];
           });
         }});
}

void padding(Builder& b) {
  const int x = b.any();
  Shape shape = b.shape(x);
  const int rank = shape.size();
  Dims amounts;
  for (int left = 2 * b.below(rank + 1); left > 0; --left) amounts.push_back(b.among({0, 1, 0, 2}));
  for (int i = 0; i < amounts.size(); ++i) shape[rank - 1 - i / 2] += amounts[i];
  b.add({fmt::format("pad($0, {}, 1)", to_string(amounts)),
         {x},
         b.dtype(x),
         [=](const Tensors& t) { return pad(t[0], amounts, 1); },
         [=](const Arrays& a) {
           return reference::tabulate(shape, [&](Dims at) {
             for (int i = 0; i < amounts.size(); i += 2) {
               const int axis = rank - 1 - i / 2;
               at[axis] -= amounts[i];
               if (at[axis] < 0 || at[axis] >= a[0].shape[axis]) return 1.0;
             }
             return a[0][at];
           });
         }});
}

int permuted(Builder& b, int x) {
  const Dims order = b.permutation(b.shape(x).size());
  return b.add({fmt::format("permute($0, {})", to_string(order)),
                {x},
                b.dtype(x),
                [=](const Tensors& t) { return permute(t[0], order); },
                [=](const Arrays& a) { return reference::permute(a[0], order); }});
}

int sliced(Builder& b, int x, int axis, std::int64_t start, std::int64_t end, std::int64_t step) {
  const std::int64_t count = (end - start + step - 1) / step;
  return b.add({fmt::format("slice($0, {}, {}, {}, {})", axis, start, end, step),
                {x},
                b.dtype(x),
                [=](const Tensors& t) { return slice(t[0], axis, start, end, step); },
                [=](const Arrays& a) { return reference::slice(a[0], axis, start, count, step); }});
}

int sliced(Builder& b, int x) {
  const int axis = b.axis(x);
  const std::int64_t size = b.shape(x)[axis];
  const std::int64_t start = b.below(size / 2 + 1);
  const std::int64_t end = size - b.below(size / 2 + 1);
  return sliced(b, x, axis, start, end, b.among({1, 1, 2, 3}));
}

void permuting(Builder& b) { permuted(b, b.any()); }
void slicing(Builder& b) { sliced(b, b.any({.min_rank = 1})); }

/// Deals the factors of the old lengths out to new axes, so that some can be views and some not.
void reshaping(Builder& b) {
  const int x = b.any();
  Shape shape{1};
  const auto deal = [&](std::int64_t factor) {
    if (shape.size() < kMostAxes && b.one_in(2)) shape.push_back(1);
    shape.back() *= factor;
  };
  for (const std::int64_t size : b.shape(x)) {
    const std::int64_t factor = std::gcd(size, b.among<std::int64_t>({1, 2, 3, 4}));
    deal(factor);
    deal(size / factor);
  }
  if (b.one_in(4)) std::ranges::reverse(shape);
  b.add({fmt::format("reshape($0, {})", to_string(shape)),
         {x},
         b.dtype(x),
         [=](const Tensors& t) { return reshape(t[0], shape); },
         [=](const Arrays& a) { return Array{shape, a[0].values}; }});
}

void expanding(Builder& b) {
  const int x = b.any();
  Shape shape = b.shape(x);
  if (b.one_in(2)) shape.insert(0, 1);
  for (std::int64_t& size : shape) size = size == 1 ? b.among({2, 1, 3, 2, 3, 0}) : size;
  b.add({fmt::format("expand($0, {})", to_string(shape)),
         {x},
         b.dtype(x),
         [=](const Tensors& t) { return expand(t[0], shape); },
         [=](const Arrays& a) { return broadcast(a[0], shape); }});
}

}  // namespace reprise::test::rules
