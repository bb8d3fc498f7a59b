// Accuracy, the confusion matrix, F1 and the area under the ROC curve.
#include "reprise/nn/metrics.h"

#include <cmath>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/sort.h"
#include "reprise/core/ops/view.h"

namespace reprise::nn {
namespace {

using detail::fail;

Tensor predicted_classes(const char* op, const Tensor& predictions, const Tensor& labels) {
  detail::require_defined(op, predictions, "the predictions");
  detail::require_defined(op, labels, "the labels");
  const bool are_scores = is_floating(predictions.dtype());
  const bool has_classes =
      predictions.rank() == labels.rank() + 1 && labels.rank() > 0 && predictions.size(1) > 1;
  Tensor classes = are_scores && has_classes ? argmax(predictions, 1) : predictions;
  if (are_scores != has_classes || classes.shape() != labels.shape()) {
    fail(
        "{}: the predictions are {} {} and the labels {}. Give a class for each label, or scores "
        "[rows, classes, ...]. For one logit a row, give logits > 0.",
        op, predictions.dtype(), predictions.shape(), labels.shape());
  }
  return classes;
}

/// The share of pairs of a positive and a negative that are in order (Mann and Whitney). A tie
/// counts half.
double area_of(const Tensor& scores, const Tensor& labels, std::int64_t positive) {
  const auto [sorted, order] = sort(scores);
  const std::vector<float> values = sorted.to_vector();
  const std::vector<std::int64_t> classes =
      index_select(labels, 0, order).to_vector<std::int64_t>();
  double negatives = 0, positives = 0, pairs = 0;
  for (std::size_t i = 0; i < values.size();) {
    double tied[2] = {};
    const float value = values[i];
    if (std::isnan(value)) fail("roc_auc: a score is NaN.");
    for (; i < values.size() && values[i] == value; ++i)
      tied[classes[i] == positive] += classes[i] >= 0;
    pairs += tied[1] * (negatives + tied[0] / 2);
    negatives += tied[0];
    positives += tied[1];
  }
  if (positives == 0 || negatives == 0) {
    fail("roc_auc: {} rows have the label {} and {} have another, but it needs some of both.",
         positives, positive, negatives);
  }
  return pairs / positives / negatives;
}

}  // namespace

Tensor accuracy(const Tensor& predictions, const Tensor& labels) {
  return sum(predicted_classes("accuracy", predictions, labels) == labels) / sum(labels >= 0);
}

Tensor confusion_matrix(const Tensor& predictions, const Tensor& labels, std::int64_t classes) {
  constexpr const char* kOp = "confusion_matrix";
  const Tensor predicted = flatten(predicted_classes(kOp, predictions, labels)).to(DType::int64);
  if (classes < 1) fail("{}: the number of classes is {}, but must be at least 1.", kOp, classes);
  const Tensor given = flatten(labels).to(DType::int64);
  // Looking both up throws for a class that is out of range.
  const Tensor numbers = arange(classes, {.device = labels.device()});
  const Tensor cells =
      index_select(numbers * classes, 0, clamp_min(given, 0)) + index_select(numbers, 0, predicted);
  return reshape(scatter(given >= 0, 0, cells, classes * classes), {classes, classes});
}

double f1_score(const Tensor& confusion, F1Average average) {
  detail::require_defined("f1_score", confusion, "the confusion matrix");
  const std::int64_t classes = confusion.rank() == 2 ? confusion.size(0) : 0;
  detail::require_shape("f1_score", confusion, {classes, classes}, "the confusion matrix");
  if (average == F1Average::binary && classes != 2) {
    fail("f1_score: there are {} classes, not 2. Choose an average, such as F1Average::macro.",
         classes);
  }
  const std::vector<double> counts = confusion.to_vector<double>();
  double total = 0, weights = 0;
  for (std::int64_t own = average == F1Average::binary ? 1 : 0; own < classes; ++own) {
    double labelled = 0, predicted = 0;
    for (std::int64_t other = 0; other < classes; ++other) {
      labelled += counts[own * classes + other];
      predicted += counts[other * classes + own];
    }
    if (labelled + predicted == 0) continue;
    const double weight = average == F1Average::weighted ? labelled
                          : average == F1Average::micro  ? labelled + predicted
                                                         : 1;
    total += weight * 2 * counts[own * classes + own] / (labelled + predicted);
    weights += weight;
  }
  return weights > 0 ? total / weights : 0;
}

double roc_auc(const Tensor& scores, const Tensor& labels) {
  detail::require_floating("roc_auc", scores, "the scores");
  if (scores.rank() < 1 || scores.rank() > 2) {
    fail("roc_auc: the scores are {}, but must be [rows] or [rows, classes].", scores.shape());
  }
  detail::require_shape("roc_auc", labels, scores.size(0), "the labels");
  const std::int64_t classes = scores.rank() == 2 ? std::max<std::int64_t>(scores.size(1), 2) : 2;
  if (any((labels >= classes) | (labels != labels.to(DType::int64))).item<bool>()) {
    fail("roc_auc: the labels must be whole numbers below {}, the number of classes.", classes);
  }
  if (scores.numel() == labels.numel()) return area_of(flatten(scores.detach()), labels, 1);
  double total = 0;
  for (std::int64_t own = 0; own < classes; ++own)
    total += area_of(select(scores.detach(), 1, own), labels, own);
  return total / static_cast<double>(classes);
}

}  // namespace reprise::nn
