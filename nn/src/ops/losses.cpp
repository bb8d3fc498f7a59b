// The loss functions, with masks, class weights and label smoothing.
#include "reprise/nn/losses.h"

#include <cmath>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/softmax.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/softmax.h"

namespace reprise {
namespace {

namespace fn = detail::fn;
using detail::fail;

/// `counted` is 1 where the loss counts. If it is undefined, every loss counts.
Tensor reduce(const Tensor& losses, const Tensor& counted, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  if (reduction == Reduction::sum || losses.numel() == 0) return sum(losses);
  return counted.defined() ? sum(losses) / clamp_min(sum(counted), 1) : mean(losses);
}

template <class Loss>
Tensor elementwise_loss(const char* op, const Tensor& input, const Tensor& target,
                        const Tensor& mask, Reduction reduction, Loss loss) {
  if (detail::is_bf16(input))
    return elementwise_loss(op, input.to(DType::float32), target, mask, reduction, loss);
  detail::require_float(op, input, "the input");
  detail::require_shape(op, target, input.shape(), "the target");
  if (!mask.defined()) return reduce(loss(input, target.to(DType::float32)), {}, reduction);
  detail::require_type(op, mask, DType::boolean, "the mask");
  if (!detail::broadcasts_to(mask.shape(), input.shape())) {
    fail("{}: cannot broadcast the mask {} to the input {}.", op, mask.shape(), input.shape());
  }
  // Masking only the result would leave 0 * NaN in the gradient.
  const Tensor losses = loss(where(mask, input, 0), where(mask, target, 0.f));
  return reduce(where(mask, losses, 0), expand(mask, input.shape()).to(DType::float32), reduction);
}

Tensor binary_cross_entropy(const Tensor& logits, const Tensor& target) {
  constexpr const char* kOp = "binary_cross_entropy";
  return with_gradient(kOp, detail::map<fn::BinaryCrossEntropy>(kOp, logits, target),
                       {logits, target}, [logits, target](const Tensor& dy, InputGradients& dx) {
                         if (dx.wanted(0)) {
                           dx[0] = detail::map<fn::BinaryCrossEntropy::Gradient>(kOp, dy, logits,
                                                                                 target);
                         }
                         if (dx.wanted(1)) dx[1] = -dy * logits;
                       });
}

/// Class weights and label smoothing, on top of the plain losses.
Tensor reweigh(const Tensor& plain, const Tensor& counted, const Tensor& logits,
               const Tensor& labels, const CrossEntropyOptions& options) {
  const Tensor& weight = options.weight;
  const Tensor counts = counted > 0;
  const Tensor share =
      weight.defined() ? index_select(weight, 0, where(counts, labels, 0)) * counted : counted;
  Tensor losses = plain * share;
  if (options.label_smoothing > 0) {
    const Tensor terms = log_softmax(where(unsqueeze(counts, 1), logits, 0), 1);
    const Tensor spread = mean(weight.defined() ? terms * weight : terms, 1) * counted;
    losses = (1 - options.label_smoothing) * losses - options.label_smoothing * spread;
  }
  if (options.reduction != Reduction::mean) return reduce(losses, {}, options.reduction);
  const Tensor total = sum(share);
  return sum(losses) / where(total == 0, 1, total);
}

Tensor cross_entropy_of_all_rows(const Tensor& input, const Tensor& targets,
                                 const CrossEntropyOptions& options) {
  constexpr const char* kOp = "cross_entropy";
  const Tensor logits = contiguous(input.detach());
  const Tensor labels = contiguous(targets);
  const Tensor losses = empty(labels.shape(), {.device = logits.device()});
  const Tensor counted = empty_like(losses);
  launch(kOp, detail::CrossEntropy{losses, counted, logits, labels, options.ignore_index});
  const auto gradient = [logits, labels, ignored = options.ignore_index](const Tensor& dy,
                                                                         InputGradients& dx) {
    dx[0] = empty_like(logits);
    launch(kOp, detail::CrossEntropyGradient{dx[0], dy, logits, labels, ignored});
  };
  const Tensor plain = with_gradient(kOp, losses, {input}, gradient);
  if (options.weight.defined() || options.label_smoothing > 0) {
    return reweigh(plain, counted, input, labels, options);
  }
  return reduce(plain, counted, options.reduction);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                     const CrossEntropyOptions& options) {
  constexpr const char* kOp = "cross_entropy";
  if (detail::is_bf16(logits)) return cross_entropy(logits.to(DType::float32), labels, options);
  detail::require_float(kOp, logits, "the logits");
  detail::require_indices(kOp, labels, "the labels");
  if (logits.rank() != 2 || labels.shape() != Shape{logits.size(0)}) {
    fail("{}: the logits are {} and the labels {}, but they must be [rows, classes] and [rows].",
         kOp, logits.shape(), labels.shape());
  }
  if (options.weight.defined()) {
    detail::require_float(kOp, options.weight, "the class weights");
    detail::require_shape(kOp, options.weight, logits.size(1), "the class weights");
  }
  const double smoothing = options.label_smoothing;
  if (std::isnan(smoothing) || smoothing < 0 || smoothing > 1) {
    fail("{}: label_smoothing is {}, but must be from 0 to 1.", kOp, smoothing);
  }
  const Tensor& rows = options.rows;
  if (!rows.defined()) return cross_entropy_of_all_rows(logits, labels, options);
  if (rows.dtype() == DType::boolean) {
    detail::require_shape(kOp, rows, labels.shape(), "the mask of rows");
    return cross_entropy_of_all_rows(logits, where(rows, labels, options.ignore_index), options);
  }
  detail::require_indices(kOp, rows, "the rows");
  return cross_entropy_of_all_rows(index_select(logits, 0, rows), index_select(labels, 0, rows),
                                   options);
}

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

}  // namespace reprise
