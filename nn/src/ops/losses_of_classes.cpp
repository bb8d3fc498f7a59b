// Cross-entropy and negative log-likelihood, with masks, class weights and label smoothing.
#include <cmath>

#include "ops/loss_reduction.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/softmax.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/softmax.h"

namespace reprise {
namespace {

using detail::fail;

/// A loss for each row, and a 1 where that counts.
struct RowLosses {
  Tensor losses, counted;
};

RowLosses picked_from(const Tensor& log_probabilities, const Tensor& labels, std::int64_t ignored) {
  const Tensor counts = labels != ignored;
  const Tensor chosen = gather(log_probabilities, 1, unsqueeze(where(counts, labels, 0), 1));
  return {where(counts, -squeeze(chosen, 1), 0), counts.to(DType::float32)};
}

RowLosses fused_cross_entropy(const Tensor& input, const Tensor& targets, std::int64_t ignored) {
  constexpr const char* kOp = "cross_entropy";
  const Tensor logits = contiguous(input.detach());
  const Tensor labels = contiguous(targets);
  const Tensor losses = empty(labels.shape(), {.device = logits.device()});
  const Tensor counted = empty_like(losses);
  launch(kOp, detail::CrossEntropy{losses, counted, logits, labels, ignored});
  const auto gradient = [logits, labels, ignored](const Tensor& dy, InputGradients& dx) {
    if (is_grad_enabled()) {
      const Tensor rows =
          where(unsqueeze(labels != ignored, 1), detail::attached_input(dx, 0, logits), 0);
      return detail::delegate(dx, {picked_from(log_softmax(rows, 1), labels, ignored).losses});
    }
    dx[0] = empty_like(logits);
    launch(kOp, detail::CrossEntropyGradient{dx[0], dy, logits, labels, ignored});
  };
  return {with_differentiable_gradient(kOp, losses, {input}, gradient), counted};
}

/// One call. The scores are logits, or else log-probabilities.
struct ClassLoss {
  const char* op;
  bool takes_logits;
  const CrossEntropyOptions& options;

  Tensor operator()(const Tensor& input, const Tensor& targets) const {
    const Tensor scores = detail::without_bf16(input);
    detail::require_float(op, scores, "the logits");
    detail::require_defined(op, targets, "the labels");
    const bool is_soft =
        takes_logits && is_floating(targets.dtype()) && targets.shape() == scores.shape();
    if (!is_soft) detail::require_indices(op, targets, "the labels");
    Shape positions = scores.shape();
    if (scores.rank() >= 2) positions.erase(1);
    if (scores.rank() < 2 || (!is_soft && targets.shape() != positions)) {
      fail(
          "{}: the logits are {} and the labels {}, but they must be [rows, classes, ...] and "
          "[rows, ...].",
          op, scores.shape(), targets.shape());
    }
    check_options(scores.size(1));
    const Tensor& rows = options.rows;
    if (rows.defined() && rows.dtype() != DType::boolean) {
      detail::require_indices(op, rows, "the rows");
      return of_all(index_select(scores, 0, rows), index_select(targets, 0, rows), {});
    }
    if (rows.defined()) detail::require_shape(op, rows, positions, "the mask of rows");
    return of_all(scores, targets, rows);
  }

  void check_options(std::int64_t classes) const {
    if (options.weight.defined()) {
      detail::require_float(op, options.weight, "the class weights");
      detail::require_shape(op, options.weight, classes, "the class weights");
    }
    const double smoothing = options.label_smoothing;
    if (std::isnan(smoothing) || smoothing < 0 || smoothing > 1) {
      fail("{}: label_smoothing is {}, but must be from 0 to 1.", op, smoothing);
    }
  }

  /// [rows, classes, ...] as a row for each position.
  static Tensor classes_last(const Tensor& x) {
    Dims order{0};
    for (int axis = 2; axis < x.rank(); ++axis) order.push_back(axis);
    order.push_back(1);
    return x.rank() == 2 ? x : flatten(permute(x, order), 0, -2);
  }

  Tensor of_all(const Tensor& scores, const Tensor& targets, const Tensor& mask) const {
    Shape positions = scores.shape();
    positions.erase(1);
    const Tensor rows = classes_last(scores);
    const auto reduced = [&](const RowLosses& result, Reduction reduction) {
      return detail::reduce_losses(reshape(result.losses, positions), result.counted, reduction);
    };
    if (is_floating(targets.dtype())) {
      return reduced(
          of_probabilities(rows, classes_last(targets), mask.defined() ? flatten(mask) : mask),
          options.reduction);
    }
    const Tensor labels =
        flatten(mask.defined() ? where(mask, targets, options.ignore_index) : targets);
    const RowLosses plain = takes_logits ? fused_cross_entropy(rows, labels, options.ignore_index)
                                         : picked_from(rows, labels, options.ignore_index);
    if (!options.weight.defined() && options.label_smoothing == 0)
      return reduced(plain, options.reduction);
    const RowLosses weighed = reweighed(plain, rows, labels);
    if (options.reduction != Reduction::mean) return reduced(weighed, options.reduction);
    const Tensor total = sum(weighed.counted);
    return sum(weighed.losses) / where(total == 0, 1, total);
  }

  /// The log-probabilities times the class weights. A row that does not count may hold NaN.
  Tensor terms_of(const Tensor& rows, const Tensor& counts) const {
    const Tensor safe = counts.defined() ? where(unsqueeze(counts, 1), rows, 0) : rows;
    const Tensor terms = takes_logits ? log_softmax(safe, 1) : safe;
    return options.weight.defined() ? terms * options.weight : terms;
  }

  RowLosses reweighed(const RowLosses& plain, const Tensor& rows, const Tensor& labels) const {
    const Tensor counts = plain.counted > 0;
    const Tensor share =
        options.weight.defined()
            ? index_select(options.weight, 0, where(counts, labels, 0)) * plain.counted
            : plain.counted;
    const Tensor losses = plain.losses * share;
    if (options.label_smoothing == 0) return {losses, share};
    const Tensor spread = mean(terms_of(rows, counts), 1) * plain.counted;
    return {(1 - options.label_smoothing) * losses - options.label_smoothing * spread, share};
  }

  RowLosses of_probabilities(const Tensor& rows, Tensor shares, const Tensor& counts) const {
    if (const double smoothing = options.label_smoothing; smoothing > 0) {
      shares = shares * (1 - smoothing) + smoothing / static_cast<double>(rows.size(1));
    }
    if (counts.defined()) shares = where(unsqueeze(counts, 1), shares, 0);
    return {-sum(shares * terms_of(rows, counts), 1),
            counts.defined() ? counts.to(DType::float32) : counts};
  }
};

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                     const CrossEntropyOptions& options) {
  return ClassLoss{"cross_entropy", true, options}(logits, labels);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels,
                const CrossEntropyOptions& options) {
  return ClassLoss{"nll_loss", false, options}(log_probabilities, labels);
}

}  // namespace reprise
