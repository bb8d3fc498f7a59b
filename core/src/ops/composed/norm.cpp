// Vector norms and distances, from element-wise ops and reductions.
#include "reprise/core/ops/norm.h"

#include <cmath>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"

namespace reprise {
namespace {

Tensor root_of(const char* op, const Tensor& squares) {
  return detail::differentiable_map<detail::fn::Root>(op, squares);
}

/// x^p for x >= 0, whose gradient at 0 is 0 and not infinite.
Tensor power_of(const Tensor& x, double p) {
  if (p >= 1) return pow(x, p);
  const Tensor is_zero = x == 0;
  return where(is_zero, 0, pow(where(is_zero, 1, x), p));
}

Tensor vector_norm(const char* op, const Tensor& input, const Dims& dims, double p, bool keepdim) {
  detail::require_floating(op, input, "the input");
  if (!(p >= 0)) detail::fail("{}: p is {}, but must be at least 0.", op, p);
  const Tensor x = detail::without_bf16(input);
  if (p == 2) return root_of(op, detail::sum_of_squares(op, x, dims, keepdim));
  if (p == 1) return sum(abs(x), dims, {keepdim});
  if (p == 0) return sum(abs(sign(x)), dims, {keepdim});
  if (std::isinf(p)) return amax(abs(x), dims, {keepdim});
  return power_of(sum(power_of(abs(x), p), dims, {keepdim}), 1 / p);
}

}  // namespace

Tensor norm(const Tensor& x, const Dims& dims, const NormOptions& options) {
  return vector_norm("norm", x, dims, options.p, options.keepdim);
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  return x / clamp_min(vector_norm("normalize", x, options.dim, options.p, true), options.eps);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, const CosineOptions& options) {
  constexpr const char* kOp = "cosine_similarity";
  detail::require_floating(kOp, a);
  detail::require_floating(kOp, b);
  const Shape shape = detail::broadcast_shapes(kOp, a.shape(), b.shape());
  const int dim = detail::to_axis(kOp, options.dim, shape) - shape.size();
  const auto length = [&](const Tensor& x) {
    const bool spans = -dim <= x.rank() && x.size(dim) == shape[shape.size() + dim];
    return clamp_min(vector_norm(kOp, spans ? x : expand(x, shape), dim, 2, false), options.eps);
  };
  return sum(a * b, dim) / length(a) / length(b);
}

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  constexpr std::int64_t kMostDirectRows = 25;
  detail::require_floating("cdist", a);
  detail::require_floating("cdist", b);
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-1)) {
    detail::fail("cdist: the points {} and {} must be [..., m, width] and [..., n, width].",
                 a.shape(), b.shape());
  }
  if (p != 2 || std::max(a.size(-2), b.size(-2)) <= kMostDirectRows) {
    return vector_norm("cdist", unsqueeze(a, -2) - unsqueeze(b, -3), -1, p, false);
  }
  // |a - b|^2 = [-2 a, |a|^2, 1] . [b, 1, |b|^2], which cancels too much for a lower precision.
  const PrecisionScope exact(Precision::fp32);
  const Tensor of_a = sum(square(detail::without_bf16(a)), -1, {.keepdim = true});
  const Tensor of_b = sum(square(detail::without_bf16(b)), -1, {.keepdim = true});
  return root_of("cdist", matmul(cat({-2 * a, of_a, ones_like(of_a)}, -1),
                                 transpose(cat({b, ones_like(of_b), of_b}, -1))));
}

}  // namespace reprise
