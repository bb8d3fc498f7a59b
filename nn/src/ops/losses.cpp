// The losses that compare element with element, or row with row.
#include "reprise/nn/losses.h"

#include <limits>

#include "ops/loss_reduction.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/view.h"

namespace reprise {
namespace {

namespace fn = detail::fn;
using detail::fail;

template <class Loss>
Tensor elementwise_loss(const char* op, const Tensor& input, const Tensor& target,
                        const Tensor& mask, Reduction reduction, Loss loss) {
  if (detail::is_bf16(input))
    return elementwise_loss(op, input.to(DType::float32), target, mask, reduction, loss);
  detail::require_float(op, input, "the input");
  detail::require_shape(op, target, input.shape(), "the target");
  if (!mask.defined())
    return detail::reduce_losses(loss(input, target.to(DType::float32)), {}, reduction);
  detail::require_type(op, mask, DType::boolean, "the mask");
  if (!detail::broadcasts_to(mask.shape(), input.shape())) {
    fail("{}: cannot broadcast the mask {} to the input {}.", op, mask.shape(), input.shape());
  }
  // Masking only the result would leave 0 * NaN in the gradient.
  const Tensor losses = loss(where(mask, input, 0), where(mask, target, 0.f));
  return detail::reduce_losses(where(mask, losses, 0),
                               expand(mask, input.shape()).to(DType::float32), reduction);
}

Tensor binary_cross_entropy(const Tensor& logits, const Tensor& target) {
  constexpr const char* kOp = "binary_cross_entropy";
  return with_differentiable_gradient(
      kOp, detail::map<fn::BinaryCrossEntropy>(kOp, logits, target), {logits, target},
      [logits, target](const Tensor& dy, InputGradients& dx) {
        if (dx.wanted(0)) {
          dx[0] = is_grad_enabled()
                      ? dy * (sigmoid(logits) - target)
                      : detail::map<fn::BinaryCrossEntropy::Gradient>(kOp, dy, logits, target);
        }
        if (dx.wanted(1)) dx[1] = -dy * logits;
      });
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return elementwise_loss("mse_loss", input, target, options.mask, options.reduction,
                          [](const Tensor& a, const Tensor& b) { return square(a - b); });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return elementwise_loss("l1_loss", input, target, options.mask, options.reduction,
                          [](const Tensor& a, const Tensor& b) { return abs(a - b); });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options) {
  return elementwise_loss("binary_cross_entropy_with_logits", logits, target, options.mask,
                          options.reduction, binary_cross_entropy);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1Options& options) {
  constexpr const char* kOp = "smooth_l1_loss";
  if (!(options.beta >= 0)) fail("{}: beta is {}, but must be at least 0.", kOp, options.beta);
  return elementwise_loss(
      kOp, input, target, options.mask, options.reduction, [&](const Tensor& a, const Tensor& b) {
        return detail::differentiable_map<fn::SmoothL1>(kOp, a - b, options.beta);
      });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options) {
  constexpr const char* kOp = "huber_loss";
  if (!(options.delta > 0)) fail("{}: delta is {}, but must be positive.", kOp, options.delta);
  return options.delta * elementwise_loss(kOp, input, target, options.mask, options.reduction,
                                          [&](const Tensor& a, const Tensor& b) {
                                            return detail::differentiable_map<fn::SmoothL1>(
                                                kOp, a - b, options.delta);
                                          });
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  return elementwise_loss("kl_div", input, target, options.mask, options.reduction,
                          [&](const Tensor& a, const Tensor& b) {
                            if (options.log_target) return exp(b) * (b - a);
                            // The least float leaves other probabilities as they are, and makes 0
                            // log 0 come to 0.
                            return b * (log(b + std::numeric_limits<float>::min()) - a);
                          });
}

Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                             const CosineEmbeddingOptions& options) {
  constexpr const char* kOp = "cosine_embedding_loss";
  constexpr double kLeastSquare = 1e-12;
  detail::require_floating(kOp, a, "the first input");
  if (a.rank() != 2) fail("{}: the first input is {}, but must be [rows, width].", kOp, a.shape());
  detail::require_shape(kOp, b, a.shape(), "the second input");
  detail::require_shape(kOp, target, a.size(0), "the target");
  const Tensor cosine = sum(a * b, 1) * rsqrt((sum(square(a), 1) + kLeastSquare) *
                                              (sum(square(b), 1) + kLeastSquare));
  return detail::reduce_losses(where(target > 0, 1 - cosine, clamp_min(cosine - options.margin, 0)),
                               {}, options.reduction);
}

}  // namespace reprise
