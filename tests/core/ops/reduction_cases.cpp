// Reductions, over every kind of axis.
#include <algorithm>
#include <cmath>

#include "core/ops/op_case.h"
#include "reprise/core/ops/reduce.h"

namespace reprise::test {
namespace {

enum class ReducedType : std::uint8_t { total, float32, same_type, index, boolean };

struct Reducer {
  std::string name;
  Tensor (*op)(const Tensor&, const Dims&, const ReduceOptions&);
  double (*reference)(const Lane&);
  ReducedType gives;
  std::int64_t least_length = 0;

  DType result(DType input) const {
    switch (gives) {
      case ReducedType::total: return is_floating(input) ? DType::float32 : DType::int64;
      case ReducedType::same_type: return input;
      case ReducedType::index: return DType::int64;
      case ReducedType::boolean: return DType::boolean;
      case ReducedType::float32: break;
    }
    return DType::float32;
  }
};

struct Axes {
  std::string name;
  Shape shape;
  Dims dims;
  bool keepdim = false;
};

double mean_of(const Lane& x) { return reference::sum(x) / static_cast<double>(x.size()); }

double variance_of(const Lane& x, double correction) {
  const double centre = mean_of(x);
  double squares = 0;
  for (const double value : x) squares += (value - centre) * (value - centre);
  return squares / (static_cast<double>(x.size()) - correction);
}

/// The first NaN, or else the first element that is lane_max when multiplied by `sign`.
std::size_t winner(const Lane& x, double sign) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < x.size() && !std::isnan(x[best]); ++i) {
    if (std::isnan(x[i]) || sign * x[i] > sign * x[best]) best = i;
  }
  return best;
}

double lane_max(const Lane& x) { return x[winner(x, 1)]; }
double lane_min(const Lane& x) { return x[winner(x, -1)]; }
double lane_argmax(const Lane& x) { return static_cast<double>(winner(x, 1)); }
double lane_argmin(const Lane& x) { return static_cast<double>(winner(x, -1)); }

using X = const Tensor&;
using D = const Dims&;
using O = const ReduceOptions&;
using L = const Lane&;

/// One for each way of computing a reduction.
std::vector<Reducer> main_reducers() {
  return {
      {"sum", sum, reference::sum, ReducedType::total},
      {"mean", mean, mean_of, ReducedType::float32},
      {"var", [](X x, D dims, O o) { return var(x, dims, {.keepdim = o.keepdim}); },
       [](L x) { return variance_of(x, 1); }, ReducedType::float32, 2},
      {"amax", amax, lane_max, ReducedType::same_type, 1},
      {"argmin", argmin, lane_argmin, ReducedType::index, 1},
      {"max_values", [](X x, D dims, O o) { return max(x, dims, o).values; }, lane_max,
       ReducedType::same_type, 1},
  };
}

std::vector<Reducer> other_reducers() {
  return {
      {"stddev_of_the_population",
       [](X x, D dims, O o) { return stddev(x, dims, {.correction = 0, .keepdim = o.keepdim}); },
       [](L x) { return std::sqrt(variance_of(x, 0)); }, ReducedType::float32, 3},
      {"amin", amin, lane_min, ReducedType::same_type, 1},
      {"argmax", argmax, lane_argmax, ReducedType::index, 1},
      {"min_values", [](X x, D dims, O o) { return min(x, dims, o).values; }, lane_min,
       ReducedType::same_type, 1},
      {"max_indices", [](X x, D dims, O o) { return max(x, dims, o).indices; }, lane_argmax,
       ReducedType::index, 1},
      {"min_indices", [](X x, D dims, O o) { return min(x, dims, o).indices; }, lane_argmin,
       ReducedType::index, 1},
  };
}

void add(OpTable& table, const Reducer& reducer, const Axes& axes, const Input& input) {
  const bool over_the_batch = axes.dims.empty() || std::ranges::count(axes.dims, 0) > 0;
  table.push_back({
      .name = reducer.name + '_' + axes.name,
      .inputs = {input},
      .op = [axes,
             op = reducer.op](const Tensors& x) { return op(x[0], axes.dims, {axes.keepdim}); },
      .reference =
          [axes, function = reducer.reference](const Arrays& x) {
            return reference::reduce(x[0], axes.dims, axes.keepdim, function);
          },
      .result = reducer.result(input.dtype),
      .least_batch = over_the_batch ? reducer.least_length : 0,
  });
}

void add_axes(OpTable& table, const Reducer& reducer, const std::vector<Axes>& choices) {
  for (const Axes& axes : choices) add(table, reducer, axes, reals(axes.shape));
}

void add_types_and_extremes(OpTable& table, const Reducer& reducer) {
  for (const DType dtype :
       {DType::boolean, DType::uint8, DType::int32, DType::int64, DType::bfloat16}) {
    add(table, reducer, {to_string(dtype), {}, {1}}, typed({3, 37}, dtype));
  }
  add(table, reducer, {"int64_columns", {}, {0}}, typed({37, 3}, DType::int64));
  add(table, reducer, {"extremes", {}, {1}},
      exactly({6, 4}, {1,     kNan,  3,     kNan,   // The first NaN wins.
                       2,     7,     7,     2,      // Ties.
                       -kInf, -kInf, -kInf, -kInf,  //
                       kInf,  1,     kInf,  2,      //
                       kInf,  -kInf, 0,     0,      //
                       -3,    -2,    -4,    -2}));
}

void add_any_and_all(OpTable& table) {
  const Reducer reducers[] = {
      {"any", any, [](L x) { return std::ranges::count(x, 0) < std::ssize(x) ? 1. : 0.; },
       ReducedType::boolean},
      {"all", all, [](L x) { return std::ranges::count(x, 0) == 0 ? 1. : 0.; },
       ReducedType::boolean},
  };
  for (const Reducer& reducer : reducers) {
    add(table, reducer, {"last_axis", {}, {-1}}, bools({kBatch, 4, 2}));
    add(table, reducer, {"first_axis_kept", {}, {0}, true}, bools({kBatch, 37}));
    add(table, reducer, {"of_everything", {}, {}}, bools({kBatch}));
    add(table, reducer, {"of_floats", {}, {1}}, exactly({3, 2}, {0, 0, 0.5, 0, -1, kNan}));
  }
}

}  // namespace

void add_reduction_cases(OpTable& table) {
  const std::vector<Axes> common{
      {"last_axis", {kBatch, 7}, {-1}},
      {"outer_axes_kept", {kBatch, 3, 4}, {2, 0}, true},
  };
  const std::vector<Axes> thorough{
      {"of_everything", {kBatch, 7}, {}},
      {"first_axis", {kBatch, 7}, {0}},
      {"middle_axis", {2, 6, 4}, {1}},
      {"adjacent_axes", {2, 3, 4, 2}, {1, 2}},
      {"long_rows", {3, large(50'021, 4'501)}, {1}},
      {"many_rows", {large(701, 11), 131}, {1}},
      {"wide_columns", {2, large(601, 37), 70}, {1}},
      {"short_columns", {3, large(30'011, 601)}, {0}},
  };
  for (const Reducer& reducer : main_reducers()) {
    add_axes(table, reducer, common);
    add_axes(table, reducer, thorough);
    add_types_and_extremes(table, reducer);
    if (reducer.gives == ReducedType::total || reducer.gives == ReducedType::index) {
      // Beyond int32, and with ties across the pieces into which a long axis is cut.
      const std::int64_t length = large(50'021, 4'501);
      const auto huge = [](const Shape& shape) {
        return integers(shape, DType::int64, 0x1p33, 0x1p33 + 50);
      };
      add(table, reducer, {"int64_long_rows", {}, {1}}, huge({2, length}));
      add(table, reducer, {"int64_long_columns", {}, {0}}, huge({length, 2}));
    }
  }
  for (const Reducer& reducer : other_reducers()) {
    add_axes(table, reducer, common);
    add_types_and_extremes(table, reducer);
  }
  const Axes everything{"of_everything", {kBatch, 7}, {}};
  add_axes(table, {"max", [](X x, D, O) { return max(x); }, lane_max, ReducedType::same_type, 1},
           {everything});
  add_axes(table, {"min", [](X x, D, O) { return min(x); }, lane_min, ReducedType::same_type, 1},
           {everything, {"of_a_scalar", {}, {}}});
  // The mean of the squares less the square of the mean would lose every digit here.
  add(table, main_reducers()[2], {"far_from_zero", {}, {1}},
      exactly({1, 4}, {10'000.5, 10'001, 10'001.5, 10'003}));
  add_any_and_all(table);
}

}  // namespace reprise::test
