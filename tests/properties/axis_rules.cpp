// Ops along an axis.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "properties/rules.h"

namespace reprise::test::rules {
namespace {

DType sum_type(DType dtype) { return is_floating(dtype) ? kFloat : DType::int64; }

double average(const Lane& lane) { return reference::sum(lane) / static_cast<double>(lane.size()); }

double variance(const Lane& lane) {
  Lane squares = lane;
  const double centre = average(lane);
  for (double& x : squares) x = (x - centre) * (x - centre);
  return average(squares);
}

struct Reduction {
  const char* name;
  DType (*dtype)(DType);
  Tensor (*run)(const Tensor&, const Dims&, const ReduceOptions&);
  double (*reference)(const Lane&);
  bool adds = false;
};

constexpr Reduction kReductions[] = {
    {"sum", sum_type, sum, reference::sum, true},
    {"mean", [](DType) { return kFloat; }, mean, average, true},
    {"var", [](DType) { return kFloat; },
     [](const Tensor& x, const Dims& dims, const ReduceOptions& options) {
       return var(x, dims, {.correction = 0, .keepdim = options.keepdim});
     },
     variance, true},
    {"amax", [](DType same) { return same; }, amax,
     [](const Lane& x) { return std::ranges::max(x); }},
    {"argmin", [](DType) { return DType::int64; }, argmin,
     [](const Lane& x) { return static_cast<double>(std::ranges::min_element(x) - x.begin()); }},
    {"all", [](DType) { return DType::boolean; }, all,
     [](const Lane& x) -> double { return std::ranges::count(x, 0.0) == 0; }}};

/// What a vector along the axis, or an index of full shape, holds for a position.
std::int64_t index_at(const Array& index, int axis, const Dims& at) {
  return static_cast<std::int64_t>(index.shape.size() == 1 ? index.values[at[axis]] : index[at]);
}

}  // namespace

void reduction(Builder& b) {
  const Reduction op = b.among(kReductions);
  const bool keepdim = b.one_in(2);
  const int x = b.any({.elements = !op.adds});
  const Shape shape = b.shape(x);
  Dims dims;
  std::int64_t terms = 1;
  for (const std::int64_t axis : b.permutation(shape.size())) {
    if (!b.one_in(2)) continue;
    dims.push_back(b.dim(static_cast<int>(axis), shape.size()));
    terms *= shape[axis];
  }
  if (dims.empty()) terms = shape.product();
  b.add({fmt::format("{}($0, {}, keepdim = {})", op.name, to_string(dims), keepdim),
         {x},
         op.dtype(b.dtype(x)),
         [=](const Tensors& t) { return op.run(t[0], dims, {.keepdim = keepdim}); },
         [=](const Arrays& a) { return reference::reduce(a[0], dims, keepdim, op.reference); },
         op.run == kReductions[0].run ? terms : op.adds});
}

void running_sum(Builder& b) {
  const int x = b.any({.min_rank = 1});
  const int axis = b.axis(x);
  const int dim = b.dim(axis, b.shape(x).size());
  b.add({fmt::format("cumsum($0, {})", dim),
         {x},
         sum_type(b.dtype(x)),
         [=](const Tensors& t) { return cumsum(t[0], dim); },
         [=](const Arrays& a) {
           return reference::rewrite_lanes(a[0], dim, [](Lane& lane) {
             std::partial_sum(lane.begin(), lane.end(), lane.begin());
           });
         },
         b.shape(x)[axis]});
}

void normalization(Builder& b) {
  const bool logarithm = b.one_in(2);
  const int x = b.any({.dtype = kFloat, .min_rank = 1});
  const int dim = b.dim(b.axis(x), b.shape(x).size());
  const auto normalize = [=](Lane& lane) {
    const double total = reference::log_sum_exp(lane);
    for (double& e : lane) e = logarithm ? e - total : std::exp(e - total);
  };
  b.add({fmt::format("{}softmax($0, {})", logarithm ? "log_" : "", dim),
         {x},
         kFloat,
         [=](const Tensors& t) { return logarithm ? log_softmax(t[0], dim) : softmax(t[0], dim); },
         [=](const Arrays& a) { return reference::rewrite_lanes(a[0], dim, normalize); },
         1});
}

void sorting(Builder& b) {
  const bool descending = b.one_in(2);
  const bool gives_indices = b.one_in(2);
  const int x = b.any({.min_rank = 1});
  const int axis = b.axis(x);
  const int dim = b.dim(axis, b.shape(x).size());
  const bool is_whole = !b.one_in(2);
  const std::int64_t k = is_whole ? b.shape(x)[axis] : b.below(b.shape(x)[axis] + 1);
  const auto put_in_order = [=](Lane& lane) {
    std::vector<std::pair<double, int>> keys;
    for (const double e : lane) keys.emplace_back(descending ? -e : e, keys.size());
    std::ranges::sort(keys);
    const Lane before = lane;
    for (std::size_t i = 0; i < lane.size(); ++i) {
      lane[i] = gives_indices ? keys[i].second : before[keys[i].second];
    }
  };
  b.add({fmt::format("{}, dim = {}, descending = {}).{}",
                     is_whole ? "sort($0" : fmt::format("topk($0, {}", k), dim, descending,
                     gives_indices ? "indices" : "values"),
         {x},
         gives_indices ? DType::int64 : b.dtype(x),
         [=](const Tensors& t) {
           const auto y =
               is_whole ? sort(t[0], {dim, descending}) : topk(t[0], k, {dim, descending});
           return gives_indices ? y.indices : y.values;
         },
         [=](const Arrays& a) {
           return reference::slice(reference::rewrite_lanes(a[0], dim, put_in_order), dim, 0, k);
         }});
}

void product(Builder& b) {
  const int x = b.any({.dtype = kFloat, .min_rank = 1});
  const Shape left = b.shape(x);
  Shape right{left.back()};
  if (b.below(4) > 0) {
    right = {};
    for (int axis = 0; axis < left.size() - 2; ++axis) right.push_back(left[axis]);
    right = right.empty() && b.one_in(4) ? Shape{b.below(4)} : b.narrowed(right);
    right.push_back(left.back());
    right.push_back(left.product() > kSmall ? b.below(6) : b.length());
  }
  b.add({"matmul($0, $1)",
         {x, b.shaped(right, kFloat)},
         kFloat,
         [](const Tensors& t) { return matmul(t[0], t[1]); },
         [](const Arrays& a) { return reference::matmul(a[0], a[1]); },
         left.back()});
}

void gathering(Builder& b) {
  const bool by_vector = !b.one_in(2);
  const int x = b.any({.min_rank = 1});
  Shape shape = b.shape(x);
  const int axis = b.axis(x);
  const int dim = b.dim(axis, shape.size());
  const std::int64_t bound = shape[axis];
  for (std::int64_t& size : shape) size = !by_vector && b.one_in(4) ? b.below(size + 1) : size;
  shape[axis] = bound == 0 ? 0 : b.below(bound + 4);
  b.add({fmt::format("{}($0, {}, $1)", by_vector ? "index_select" : "gather", dim),
         {x, b.index(by_vector ? Shape{shape[axis]} : shape, bound)},
         b.dtype(x),
         [=](const Tensors& t) {
           return by_vector ? index_select(t[0], dim, t[1]) : gather(t[0], dim, t[1]);
         },
         [=](const Arrays& a) {
           return reference::tabulate(shape, [&](const Dims& at) {
             return a[0][with(at, axis, index_at(a[1], axis, at))];
           });
         }});
}

void scattering(Builder& b) {
  struct Way {
    Aggregate aggregate;
    const Reduction* like;
  };
  const Way way = b.among<Way>({{Aggregate::sum, &kReductions[0]},
                                {Aggregate::mean, &kReductions[1]},
                                {Aggregate::max, &kReductions[3]}});
  const int x = b.any({.min_rank = 1});
  const Shape shape = b.shape(x);
  const int axis = b.axis(x);
  const int dim = b.dim(axis, shape.size());
  const std::int64_t size = b.below(shape[axis] + 3) + (shape[axis] > 0 ? 1 : 0);
  const auto aggregate = [=](const Arrays& a) {
    Array y{with(shape, axis, size)};
    std::vector<Lane> arrivals(y.shape.product());
    reference::for_each(shape, [&](const Dims& at) {
      arrivals[y.offset(with(at, axis, index_at(a[1], axis, at)))].push_back(a[0][at]);
    });
    for (const Lane& lane : arrivals)
      y.values.push_back(lane.empty() ? 0 : way.like->reference(lane));
    return y;
  };
  b.add({fmt::format("scatter($0, {}, $1, {}, {})", dim, size, way.like->name),
         {x, b.index(b.one_in(2) ? shape : Shape{shape[axis]}, size)},
         way.like->dtype(b.dtype(x)),
         [=](const Tensors& t) { return scatter(t[0], dim, t[1], size, way.aggregate); },
         aggregate,
         way.like->adds ? shape[axis] : 0});
}

}  // namespace reprise::test::rules
