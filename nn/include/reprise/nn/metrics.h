// Metrics of a classifier, with scikit-learn's results. `predictions` are integer classes in the
// shape of the labels, or scores [rows, classes, ...], of which the largest counts. A negative
// label does not count.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise::nn {

/// The share that is right, as a scalar. It works in a compiled step.
Tensor accuracy(const Tensor& predictions, const Tensor& labels);

/// int64 [classes, classes]: a row for each label, and a column for each prediction. It works in a
/// compiled step, and those of several batches add up.
Tensor confusion_matrix(const Tensor& predictions, const Tensor& labels, std::int64_t classes);

enum class F1Average : std::uint8_t {
  binary,    ///< Of class 1, among two.
  macro,     ///< The mean over the classes that occur or are predicted.
  micro,     ///< Over all rows, which is the accuracy.
  weighted,  ///< By each class's share of the labels.
};

/// From a confusion matrix.
double f1_score(const Tensor& confusion, F1Average average = F1Average::binary);

/// The area under the ROC curve, for a score and a label of 0 or 1 for each row. For scores [rows,
/// classes] it is the mean over the classes of each against the rest. It throws for a class that
/// has no rows, or all.
double roc_auc(const Tensor& scores, const Tensor& labels);

}  // namespace reprise::nn
