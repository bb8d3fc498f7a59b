// The ops that are composed of others. Each has a twin of the same name in peer/wide/composed.py.
#include "wide/subject.h"

namespace bench::wide {
namespace {

using C = const Call&;

Factory doubled(Interpolation mode) {
  return op([mode](C c) { return interpolate(c[0], {.scale_factor = 2, .mode = mode}); });
}

Factory padded(PadMode mode) {
  return op([mode](C c) { return pad(c[0], {1, 2, 2, 1}, mode); });
}

/// A penalty on a gradient, which is computed also where only "forward" is timed.
Tensor penalty(C c) {
  const NoGrad with_gradients(false);
  const Tensor x = c[0].requires_grad() ? c[0] : track(c[0]);
  const Tensor score = sum(tanh(matmul(tanh(matmul(x, c[1])), c[2])));
  return square(backward(score, {.create_graph = true})[x]);
}

}  // namespace

Subjects composed_subjects() {
  return {
      {"einsum", op([](C c) { return einsum("bqh,bkh->bqk", c[0], c[1]); })},
      {"flip", op([](C c) { return flip(c[0], c.dim()); })},
      {"roll", op([](C c) { return roll(c[0], 3, c.dim()); })},
      {"repeat", op([](C c) { return repeat(c[0], {2, 2}); })},
      {"tril", op([](C c) { return tril(c[0]); })},
      {"triu", op([](C c) { return triu(c[0], 1); })},
      {"logsumexp", op([](C c) { return logsumexp(c[0], c.dim()); })},
      {"prod", op([](C c) { return prod(c[0], c.dim()); })},
      {"norm", op([](C c) { return norm(c[0], c.dim()); })},
      {"normalize", op([](C c) { return normalize(c[0], {.dim = c.dim()}); })},
      {"cosine_similarity", op([](C c) { return cosine_similarity(c[0], c[1]); })},
      {"cdist", op([](C c) { return cdist(c[0], c[1]); })},
      {"masked_fill", op([](C c) { return masked_fill(c[0], c[1], 2); })},
      {"remainder", op([](C c) { return remainder(c[0], 0.7); })},
      {"atan2", op([](C c) { return atan2(c[0], c[1]); })},
      {"multinomial", op([](C c) { return multinomial(c[0], 1); })},
      {"slice_scatter", op([](C c) { return slice_scatter(c[0], c[1], 1, 0, c[1].size(1)); })},
      {"select_scatter", op([](C c) { return select_scatter(c[0], c[1], 1, 2); })},
      {"index_copy", op([](C c) { return index_copy(c[0], c.dim(), c[2], c[1]); })},
      {"index_add", op([](C c) { return index_add(c[0], c.dim(), c[2], c[1]); })},
      {"nonzero", op([](C c) { return nonzero(c[0]); })},
      {"masked_select", op([](C c) { return masked_select(c[0], c[1]); })},
      {"unique", op([](C c) { return unique(c[0]); })},
      {"unique_all", op([](C c) { return unique_all(c[0]).inverse; })},
      {"interpolate/nearest", doubled(Interpolation::nearest)},
      {"interpolate/bilinear", doubled(Interpolation::bilinear)},
      {"interpolate/bicubic", doubled(Interpolation::bicubic)},
      {"pad/reflect", padded(PadMode::reflect)},
      {"pad/replicate", padded(PadMode::replicate)},
      {"create_graph", op(penalty)},
      {"checkpoint",
       op([](C c) { return checkpoint([c] { return matmul(tanh(matmul(c[0], c[1])), c[2]); }); })},
  };
}

}  // namespace bench::wide
