// Ops that follow indices.
#include <algorithm>
#include <cmath>

#include "core/ops/op_case.h"
#include "reprise/core/ops/indexing.h"

namespace reprise::test {
namespace {

/// The index at a position, where `index` may be a vector along `axis`.
std::int64_t index_at(const Array& index, const Dims& position, int axis) {
  const double value = index.shape.size() == 1 ? index.values[position[axis]] : index[position];
  return static_cast<std::int64_t>(value);
}

Array gathered(const Array& x, int axis, const Array& index, const Shape& shape) {
  return reference::tabulate(shape, [&](Dims position) {
    position[axis] = index_at(index, position, axis);
    return x[position];
  });
}

double aggregated(const Lane& x, Aggregate aggregate) {
  if (x.empty()) return 0;
  if (std::ranges::any_of(x, [](double value) { return std::isnan(value); })) return kNan;
  switch (aggregate) {
    case Aggregate::mean: return reference::sum(x) / static_cast<double>(x.size());
    case Aggregate::min: return std::ranges::min(x);
    case Aggregate::max: return std::ranges::max(x);
    case Aggregate::sum: break;
  }
  return reference::sum(x);
}

Array scattered(const Array& x, int axis, const Array& index, std::int64_t size,
                Aggregate aggregate) {
  Array y{x.shape};
  y.shape[axis] = size;
  std::vector<Lane> received(y.shape.product());
  reference::for_each(x.shape, [&](const Dims& position) {
    Dims target = position;
    target[axis] = index_at(index, position, axis);
    received[y.offset(target)].push_back(x[position]);
  });
  for (const Lane& lane : received) y.values.push_back(aggregated(lane, aggregate));
  return y;
}

void add_gathers(OpTable& table) {
  const auto add_gather = [&](const std::string& name, const Input& input, int dim,
                              const Input& index) {
    table.push_back({"gather" + name,
                     {input, index},
                     [dim](const Tensors& x) { return gather(x[0], dim, x[1]); },
                     [dim](const Arrays& x) { return gathered(x[0], dim, x[1], x[1].shape); },
                     input.dtype});
  };
  const auto add_select = [&](const std::string& name, const Input& input, int dim,
                              const Input& index) {
    table.push_back({"index_select" + name,
                     {input, index},
                     [dim](const Tensors& x) { return index_select(x[0], dim, x[1]); },
                     [dim](const Arrays& x) {
                       Shape shape = x[0].shape;
                       shape[dim] = x[1].shape[0];
                       return gathered(x[0], dim, x[1], shape);
                     },
                     input.dtype});
  };
  add_gather("", reals({kBatch, 7}), 1, indices({kBatch, 9}, 7));
  add_gather("_first_axis", reals({kBatch, 7}), 0, indices({kBatch, 7}, kBatch));
  add_gather("_middle_axis", reals({2, 6, 3}), 1, indices({2, 4, 3}, 6, DType::int32));
  add_select("", reals({kBatch, 7}), 0, indices({kBatch}, kBatch));
  add_select("_last_axis", reals({kBatch, 7}), 1, indices({9}, 7));
  add_select("_nothing", reals({3, 7}), 0, indices({0}, 3));
  for (const DType index : {DType::int32, DType::int64}) {
    const std::string by = "_by_" + to_string(index);
    add_select("_wide_rows" + by, reals({9, 132}), 0, indices({large(700, 14)}, 9, index));
    for (const DType dtype : kDTypes) {
      const std::string suffix = '_' + to_string(dtype) + by;
      add_gather(suffix, typed({3, 7}, dtype), 1, indices({3, 13}, 7, index));
      add_select(suffix, typed({7, 4}, dtype), 0, indices({13}, 7, index));
    }
  }
}

void add_scatters(OpTable& table, const std::string& name, Aggregate aggregate) {
  const auto add = [&](const std::string& suffix, const Input& input, int dim, const Input& index,
                       std::int64_t size) {
    DType result = input.dtype;
    if (aggregate == Aggregate::sum && result != DType::float32) result = DType::int64;
    if (aggregate == Aggregate::mean) result = DType::float32;
    table.push_back({"scatter_" + name + suffix,
                     {input, index},
                     [=](const Tensors& x) { return scatter(x[0], dim, x[1], size, aggregate); },
                     [=](const Arrays& x) { return scattered(x[0], dim, x[1], size, aggregate); },
                     result});
  };
  add("", reals({kBatch, 7}), 1, indices({kBatch, 7}, 4), 6);
  add("_rows", reals({kBatch, 7}), 0, indices({kBatch}, 40), 41);
  add("_middle_axis", reals({2, 6, 3}), 1, indices({2, 6, 3}, 4, DType::int32), 4);
  add("_wide_rows", reals({large(700, 14), 132}), 0, indices({large(700, 14)}, 8, DType::int32), 9);
  add("_negative_values", reals({9}, -3, -1), 0, indices({9}, 3), 4);
  add("_extremes", exactly({8}, {1, kNan, 2, kInf, -kInf, -kInf, kInf, 3}), 0,
      exactly({8}, {0, 0, 0, 1, 2, 2, 4, 4}, DType::int64), 6);
  for (const DType index : {DType::int32, DType::int64}) {
    for (const DType dtype : {DType::int32, DType::int64}) {
      add('_' + to_string(dtype) + "_by_" + to_string(index), typed({13, 3}, dtype), 0,
          indices({13}, 6, index), 7);
    }
  }
}

}  // namespace

void add_indexing_cases(OpTable& table) {
  add_gathers(table);
  add_scatters(table, "sum", Aggregate::sum);
  add_scatters(table, "mean", Aggregate::mean);
  add_scatters(table, "min", Aggregate::min);
  add_scatters(table, "max", Aggregate::max);
  for (const DType dtype : {DType::int32, DType::int64}) {
    table.push_back({"one_hot_" + to_string(dtype),
                     {indices({kBatch, 3}, 4, dtype)},
                     [](const Tensors& x) { return one_hot(x[0], 4); },
                     [](const Arrays& x) {
                       return reference::tabulate({x[0].shape[0], 3, 4}, [&](const Dims& at) {
                         return x[0][{at[0], at[1]}] == static_cast<double>(at[2]) ? 1. : 0.;
                       });
                     }});
  }
}

}  // namespace reprise::test
