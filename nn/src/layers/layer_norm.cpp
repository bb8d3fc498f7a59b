// Layer normalisation and RMSNorm, which share one kernel and one gradient.
#include "reprise/nn/layer_norm.h"

#include <utility>

#include "layers/pre_norm.h"
#include "ops/standardize.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/kernels/detail/layer_norm.h"

namespace reprise {
namespace {

using detail::fail;

Tensor as_rows(const Tensor& x) {
  const Shape shape{detail::fold(x, 0, x.rank() - 1).size(1), x.size(-1)};
  return detail::restride(x, shape, detail::contiguous_strides(shape));
}

void check(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  detail::require_floating(op, x, "the input");
  if (x.rank() == 0 || x.size(-1) == 0) {
    fail("{}: the input is {}, which has no last axis to normalise.", op, x.shape());
  }
  if (!(eps >= 0)) fail("{}: eps is {}, but must be at least 0.", op, eps);
  for (const auto& [vector, role] : {std::pair{weight, "the weight"}, {bias, "the bias"}}) {
    if (!vector.defined()) continue;
    detail::require_floating(op, vector, role);
    detail::require_shape(op, vector, x.size(-1), role);
  }
}

detail::PreNorm normalize(const char* op, const Tensor& input, const Tensor& weight,
                          const Tensor& bias, double eps, bool centres) {
  check(op, input, weight, bias, eps);
  if (detail::is_bf16(input))
    return normalize(op, input.to(DType::float32), weight, bias, eps, centres);
  const Tensor x = as_rows(detail::plain(input));
  const Tensor scale = detail::plain(weight);
  const Tensor y = empty_like(input);
  const Tensor mean = empty(x.size(0), {.device = x.device()});
  const Tensor rstd = empty_like(mean);
  launch(op, detail::LayerNorm{as_rows(y), mean, rstd, x, scale, detail::plain(bias),
                               static_cast<float>(eps), centres});

  const auto gradient = [=](std::span<const Tensor> dy, InputGradients& dx) {
    if (is_grad_enabled()) {
      const Tensor in = detail::attached_input(dx, 0, x);
      const Tensor shift = dx.wanted(2) ? detail::attached_addend(dx, 2, x.device()) : Tensor();
      const Tensor again =
          detail::scaled_and_shifted(detail::standardized(in, -1, eps, centres), in.rank() - 1,
                                     detail::attached_input(dx, 1, scale), shift);
      return detail::delegate(dx, {again, in});
    }
    const Tensor dnormalized = dy[0].defined() ? contiguous(dy[0]) : zeros_like(dy[1]);
    dx[0] = empty_like(dnormalized);
    detail::LayerNormGradient kernel{.dx = dx[0],
                                     .dy = dnormalized,
                                     .x = x,
                                     .mean = mean,
                                     .rstd = rstd,
                                     .weight = scale,
                                     .centres = centres};
    const Tensor addend = detail::plain(dy[1]);
    kernel.addend = addend;
    if (x.device().is_cpu()) {
      if (dx.wanted(1)) kernel.dweight = dx[1] = empty(x.size(1));
      if (dx.wanted(2)) kernel.dbias = dx[2] = empty(x.size(1));
    } else if (dx.wanted(1) || dx.wanted(2)) {
      // Only the update reads these, so they can run on another branch.
      const Tensor dweight =
          empty({detail::LayerNormParts::parts_for(x.size(0)), x.size(1)}, {.device = x.device()});
      const Tensor dbias = empty_like(dweight);
      launch(op, detail::LayerNormParts{dweight, dbias, dnormalized, x, mean, rstd});
      if (dx.wanted(1)) dx[1] = sum(dweight, 0);
      if (dx.wanted(2)) dx[2] = sum(dbias, 0);
    }
    launch(op, kernel);
  };
  const std::vector<Tensor> paths =
      with_differentiable_gradient(op, std::vector{y, input}, {input, weight, bias}, gradient);
  return {paths[0], paths[1]};
}

void check_width(const char* layer, std::int64_t width) {
  if (width < 1) fail("{}: the width is {}, but must be at least 1.", layer, width);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  return normalize("layer_norm", x, weight, bias, eps, true).normalized;
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  return normalize("rms_norm", x, weight, {}, eps, false).normalized;
}

detail::PreNorm detail::pre_norm(const nn::LayerNorm& norm, const Tensor& x) {
  return normalize("layer_norm", x, norm.weight, norm.bias, norm.eps, true);
}

namespace nn {

LayerNorm::LayerNorm(std::int64_t width, const LayerNormOptions& options) : eps(options.eps) {
  check_width("LayerNorm", width);
  if (!options.elementwise_affine) return;
  weight = Parameter(ones(width));
  if (options.bias) bias = Parameter(zeros(width));
}

Tensor LayerNorm::operator()(const Tensor& x) const try {
  return layer_norm(x, weight, bias, eps);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

RmsNorm::RmsNorm(std::int64_t width, const RmsNormOptions& options) : eps(options.eps) {
  check_width("RmsNorm", width);
  if (options.elementwise_affine) weight = Parameter(ones(width));
}

Tensor RmsNorm::operator()(const Tensor& x) const try {
  return rms_norm(x, weight, eps);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace nn
}  // namespace reprise
