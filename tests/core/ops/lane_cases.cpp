// Ops that rewrite each lane along an axis: cumulative sums, softmax, sorting.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/ops/op_case.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/softmax.h"
#include "reprise/core/ops/sort.h"

namespace reprise::test {
namespace {

enum class LaneResult : std::uint8_t { total, same_type, index };

struct LaneOp {
  std::string name;
  Tensor (*op)(const Tensor&, int dim);
  void (*reference)(Lane&);
  LaneResult gives = LaneResult::same_type;
  std::int64_t kept = -1;  ///< How much of each lane the op returns, if not all.
};

bool less_with_nan_last(double a, double b) { return !std::isnan(a) && (std::isnan(b) || a < b); }
bool greater_with_nan_first(double a, double b) { return less_with_nan_last(b, a); }

void replace_by_order(Lane& x, bool (*before)(double, double)) {
  std::vector<std::size_t> order(x.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t i, std::size_t j) { return before(x[i], x[j]); });
  x.assign(order.begin(), order.end());
}

void ascending(Lane& x) { std::stable_sort(x.begin(), x.end(), less_with_nan_last); }
void descending(Lane& x) { std::stable_sort(x.begin(), x.end(), greater_with_nan_first); }
void ascending_order(Lane& x) { replace_by_order(x, less_with_nan_last); }
void descending_order(Lane& x) { replace_by_order(x, greater_with_nan_first); }

void normalize_logarithms(Lane& x) {
  const double total = reference::log_sum_exp(x);
  for (double& value : x) value -= total;
}

void normalize(Lane& x) {
  normalize_logarithms(x);
  for (double& value : x) value = std::exp(value);
}

void add(OpTable& table, const LaneOp& lane_op, const std::string& suffix, const Input& input,
         int dim = -1) {
  const bool keeps_type = lane_op.gives == LaneResult::same_type ||
                          (lane_op.gives == LaneResult::total && input.dtype == DType::float32);
  table.push_back({
      .name = lane_op.name + suffix,
      .inputs = {input},
      .op = [dim, op = lane_op.op](const Tensors& x) { return op(x[0], dim); },
      .reference =
          [dim, lane_op](const Arrays& x) {
            const Array whole = reference::rewrite_lanes(x[0], dim, lane_op.reference);
            return lane_op.kept < 0 ? whole : reference::slice(whole, dim, 0, lane_op.kept);
          },
      .result = keeps_type ? input.dtype : DType::int64,
      .least_batch = dim == 0 ? std::max<std::int64_t>(lane_op.kept, 0) : 0,
  });
}

void add_axes(OpTable& table, const LaneOp& lane_op) {
  add(table, lane_op, "", reals({kBatch, 7}, -3, 4));
  add(table, lane_op, "_first_axis", reals({kBatch, 7}, -3, 4), 0);
  add(table, lane_op, "_middle_axis", reals({2, 6, 3}, -3, 4), 1);
  for (const std::int64_t length : {16, 33, 300, 2'100}) {
    add(table, lane_op, "_of_" + std::to_string(length), reals({large(9, 2), length}, -3, 4));
  }
}

void add_types(OpTable& table, const LaneOp& lane_op) {
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64}) {
    add(table, lane_op, '_' + to_string(dtype), typed({3, 37}, dtype));
  }
}

void add_sorts(OpTable& table) {
  using X = const Tensor&;
  const LaneOp sorts[] = {
      {"sort", [](X x, int dim) { return sort(x, {.dim = dim}).values; }, ascending},
      {"argsort_descending", [](X x, int dim) { return argsort(x, {dim, true}); }, descending_order,
       LaneResult::index},
      {"topk", [](X x, int dim) { return topk(x, 3, {.dim = dim}).values; }, descending,
       LaneResult::same_type, 3},
      {"topk_smallest_indices", [](X x, int dim) { return topk(x, 3, {dim, false}).indices; },
       ascending_order, LaneResult::index, 3},
  };
  for (const LaneOp& lane_op : sorts) {
    add_axes(table, lane_op);
    add_types(table, lane_op);
    add(table, lane_op, "_long_with_ties", typed({1, large(20'011, 2'300)}, DType::int64));
    add(table, lane_op, "_extremes", exactly({9}, {2, kNan, -kInf, 0, 2, kInf, kNan, -0.0, -1}));
  }
  add(table,
      {"sort_indices", [](X x, int dim) { return sort(x, {.dim = dim}).indices; }, ascending_order,
       LaneResult::index},
      "", typed({3, 37}, DType::int32));
  add(table,
      {"topk_of_none", [](X x, int) { return topk(x, 0).values; }, descending,
       LaneResult::same_type, 0},
      "", reals({3, 7}));
}

}  // namespace

void add_lane_cases(OpTable& table) {
  const LaneOp scan{"cumsum", cumsum,
                    [](Lane& x) { std::partial_sum(x.begin(), x.end(), x.begin()); },
                    LaneResult::total};
  add_axes(table, scan);
  add_types(table, scan);
  add(table, scan, "_int64_first_axis", typed({kBatch, 7}, DType::int64), 0);
  add(table, scan, "_extremes", exactly({2, 4}, {1, kInf, 2, -kInf, 1, 2, kNan, 3}));

  for (const LaneOp& lane_op : {LaneOp{"softmax", softmax, normalize},
                                {"log_softmax", log_softmax, normalize_logarithms}}) {
    add_axes(table, lane_op);
    add(table, lane_op, "_extremes",
        exactly({6, 3}, {1000, 1001, 999,      // exp would overflow,
                         -1000, -1001, -999,   // or underflow.
                         0, -kInf, 1,          // A masked class.
                         -kInf, -kInf, -kInf,  //
                         1, kNan, 2,           //
                         1, kInf, 2}));
  }
  add_sorts(table);
}

}  // namespace reprise::test
