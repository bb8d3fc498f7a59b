// The tensor core's ops. Each has a twin of the same name in peer/wide/ops.py.
#include "wide/subject.h"

namespace bench::wide {
namespace {

using C = const Call&;

Factory unary(Tensor (*function)(const Tensor&)) {
  return op([function](C c) { return function(c[0]); });
}

Shape shape_in(C c) { return {c.n(0), c.n(1)}; }

Subjects creation() {
  return {
      {"zeros", op([](C c) { return zeros(shape_in(c)); })},
      {"ones", op([](C c) { return ones(shape_in(c)); })},
      {"full", op([](C c) { return full(shape_in(c), 2.5); })},
      {"zeros_like", unary(zeros_like)},
      {"ones_like", unary(ones_like)},
      {"full_like", op([](C c) { return full_like(c[0], 2.5); })},
      {"arange", op([](C c) { return arange(c.n(0) * c.n(1)); })},
      {"linspace", op([](C c) { return linspace(-1, 2, c.n(0) * c.n(1)); })},
      {"eye", op([](C c) { return eye(c.n(1)); })},
      {"rand", op([](C c) { return rand(shape_in(c)); })},
      {"randn", op([](C c) { return randn(shape_in(c)); })},
      {"rand_like", op([](C c) { return rand_like(c[0]); })},
      {"randn_like", op([](C c) { return randn_like(c[0]); })},
      {"uniform", op([](C c) { return uniform(shape_in(c), -1, 3); })},
      {"normal", op([](C c) { return normal(shape_in(c), 1, 2); })},
      {"randint", op([](C c) { return randint(shape_in(c), 0, 1000); })},
      {"randperm", op([](C c) { return randperm(c.n(0) * c.n(1)); })},
      {"dropout", op([](C c) { return dropout(c[0], 0.2); })},
  };
}

Subjects elementwise() {
  return {
      {"abs", unary(abs)},
      {"square", unary(square)},
      {"sqrt", unary(sqrt)},
      {"rsqrt", unary(rsqrt)},
      {"exp", unary(exp)},
      {"expm1", unary(expm1)},
      {"log", unary(log)},
      {"log1p", unary(log1p)},
      {"sin", unary(sin)},
      {"cos", unary(cos)},
      {"erf", unary(erf)},
      {"sign", unary(sign)},
      {"floor", unary(floor)},
      {"ceil", unary(ceil)},
      {"round", unary(round)},
      {"relu", unary(relu)},
      {"gelu", unary(gelu)},
      {"silu", unary(silu)},
      {"sigmoid", unary(sigmoid)},
      {"softplus", unary(softplus)},
      {"tanh", unary(tanh)},
      {"isnan", unary(isnan)},
      {"isfinite", unary(isfinite)},
      {"leaky_relu", op([](C c) { return leaky_relu(c[0]); })},
      {"elu", op([](C c) { return elu(c[0]); })},
      {"clamp", op([](C c) { return clamp(c[0], -0.5, 0.7); })},
      {"clamp_min", op([](C c) { return clamp_min(c[0], -0.5); })},
      {"clamp_max", op([](C c) { return clamp_max(c[0], 0.7); })},
      {"pow", op([](C c) { return pow(c[0], c[1]); })},
      {"pow/cube", op([](C c) { return pow(c[0], 3); })},
      {"pow/fraction", op([](C c) { return pow(c[0], 0.37); })},
      {"negate", op([](C c) { return -c[0]; })},
      {"add", op([](C c) { return c[0] + c[1]; })},
      {"add/row", op([](C c) { return c[0] + c[1]; })},
      {"subtract/column", op([](C c) { return c[0] - c[1]; })},
      {"multiply", op([](C c) { return c[0] * c[1]; })},
      {"multiply/channel", op([](C c) { return c[0] * c[1]; })},
      {"multiply/outer", op([](C c) { return c[0] * c[1]; })},
      {"multiply/number", op([](C c) { return 0.3 * c[0]; })},
      {"divide", op([](C c) { return c[0] / c[1]; })},
      {"less", op([](C c) { return c[0] < c[1]; })},
      {"and", op([](C c) { return c[0] & c[1]; })},
      {"maximum", op([](C c) { return maximum(c[0], c[1]); })},
      {"minimum", op([](C c) { return minimum(c[0], c[1]); })},
      {"where", op([](C c) { return where(c[0], c[1], c[2]); })},
      {"to", op([](C c) { return c[0].to(DType::float32); })},
  };
}

Subjects reductions() {
  return {
      {"sum/all", op([](C c) { return sum(c[0]); })},
      {"sum", op([](C c) { return sum(c[0], c.dim()); })},
      {"sum/outer", op([](C c) { return sum(c[0], 0); })},
      {"mean", op([](C c) { return mean(c[0], c.dim()); })},
      {"mean/image", op([](C c) { return mean(c[0], {2, 3}); })},
      {"var", op([](C c) { return var(c[0], c.dim()); })},
      {"stddev", op([](C c) { return stddev(c[0], c.dim()); })},
      {"any", op([](C c) { return any(c[0], c.dim()); })},
      {"all", op([](C c) { return all(c[0], c.dim()); })},
      {"amax", op([](C c) { return amax(c[0], c.dim()); })},
      {"amin", op([](C c) { return amin(c[0], c.dim()); })},
      {"argmax", op([](C c) { return argmax(c[0], c.dim()); })},
      {"argmax/classes", op([](C c) { return argmax(c[0], 1); })},
      {"argmin", op([](C c) { return argmin(c[0], c.dim()); })},
      {"max", op([](C c) { return max(c[0], c.dim()).values; })},
      {"min", op([](C c) { return min(c[0], c.dim()).values; })},
      {"cumsum", op([](C c) { return cumsum(c[0], c.dim()); })},
      {"softmax", op([](C c) { return softmax(c[0]); })},
      {"softmax/channels", op([](C c) { return softmax(c[0], 1); })},
      {"log_softmax", op([](C c) { return log_softmax(c[0], c.dim()); })},
      {"sort", op([](C c) { return sort(c[0], {.dim = c.dim()}).values; })},
      {"argsort", op([](C c) { return argsort(c[0]); })},
      {"topk", op([](C c) { return topk(c[0], c.n(0)).values; })},
  };
}

/// A view launches nothing, so each is timed with the copy that reads it.
Subjects copies() {
  return {
      {"clone", unary(clone)},
      {"reshape", op([](C c) { return clone(reshape(c[0], {-1})); })},
      {"flatten", op([](C c) { return clone(flatten(c[0], 1)); })},
      {"permute/heads", op([](C c) { return contiguous(permute(c[0], {0, 2, 1, 3})); })},
      {"permute/channels", op([](C c) { return contiguous(permute(c[0], {0, 2, 3, 1})); })},
      {"transpose", op([](C c) { return clone(contiguous(transpose(c[0]))); })},
      {"squeeze", op([](C c) { return clone(squeeze(unsqueeze(c[0], 1), 1)); })},
      {"expand", op([](C c) { return clone(expand(c[0], {c.n(0), c[0].size(1)})); })},
      {"slice", op([](C c) { return clone(slice(c[0], 1, 1, kEnd, 2)); })},
      {"select", op([](C c) { return clone(select(c[0], 1, 1)); })},
      {"split", op([](C c) {
         const auto halves = split(c[0], c[0].size(1) / 2, 1);
         return halves[0] * halves[1];
       })},
      {"split_with_sizes",
       op([](C c) { return clone(split_with_sizes(c[0], {3, c[0].size(1) - 3}, 1)[1]); })},
      {"cat", op([](C c) { return cat(c.tensors, c.dim()); })},
      {"cat/channels", op([](C c) { return cat(c.tensors, 1); })},
      {"stack", op([](C c) { return stack(c.tensors, c.dim()); })},
      {"pad", op([](C c) { return pad(c[0], {1, 2, 2, 1}); })},
      {"assign", op([](C c) {
         assign(c[0], c[1]);
         return c[0];
       })},
      {"gather", op([](C c) { return gather(c[0], c.dim(), c[1]); })},
      {"index_select", op([](C c) { return index_select(c[0], 0, c[1]); })},
      {"index_select/last", op([](C c) { return index_select(c[0], 1, c[1]); })},
      {"scatter", op([](C c) { return scatter(c[0], c.dim(), c[1], c.n(1)); })},
      {"scatter/max", op([](C c) { return scatter(c[0], c.dim(), c[1], c.n(1), Aggregate::max); })},
      {"one_hot", op([](C c) { return one_hot(c[0], c.n(0)); })},
  };
}

Subjects products() {
  const Factory product = op([](C c) { return matmul(c[0], c[1]); });
  return {
      {"matmul", product},
      {"matmul/dot", product},
      {"matmul/vector", product},
      {"matmul/batched", product},
      {"matmul/tiny", product},
      {"matmul/sparse",
       [](C first) {
         const auto a =
             SparseMatrix::from_coo(first[1], first[2], ones(first[1].shape()), shape_in(first));
         return Subject{[a](C c) { return matmul(a, c[0]); }};
       }},
  };
}

}  // namespace

Subjects op_subjects() {
  Subjects all;
  for (const auto table : {creation, elementwise, reductions, copies, products}) all.merge(table());
  return all;
}

}  // namespace bench::wide
