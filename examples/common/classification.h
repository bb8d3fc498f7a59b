// A classifier's answers: their rows in --predictions, and their precision and recall.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/prediction_file.h"
#include "reprise/core/compile.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/softmax.h"

namespace examples {

/// The likeliest class of each row, and its probability.
using Answers = reprise::ValuesAndIndices;

/// Compiles a function from a batch to its `Answers`. It borrows `logits_of`, such as a model.
template <class Batch, class Logits>
auto compile_answers(const Logits& logits_of, const RunOptions& run) {
  constexpr int kMostPlans = 32;  // Two octaves of a packed batch's sizes.
  return reprise::compile(
      [&logits_of](const Batch& batch) {
        const reprise::NoGrad no_grad;
        const reprise::EvalMode evaluating;
        return reprise::max(reprise::softmax(logits_of(batch)), 1);
      },
      {.enabled = !run.eager, .max_plans = kMostPlans});
}

/// What the host knows of one input.
struct Row {
  std::string id;
  std::int64_t label = -1;   ///< Negative if it is not known.
  std::string problem = {};  ///< Why it cannot be predicted. Its answer is then passed over.
};

class Classification {
 public:
  /// With a `file` it writes the columns `id_column`, prediction, probability and perhaps label.
  explicit Classification(std::vector<std::string> classes, const std::string& file = {},
                          const std::string& id_column = "id", bool writes_labels = false);

  /// A row for each answer.
  void add(std::span<const Row> rows, const Answers& answers);
  /// After the last batch, where the ranks have shared the rows.
  void add_other_ranks(const Group& group);

  /// The rows that had a label.
  std::int64_t scored() const;
  /// NaN without any.
  double accuracy() const;

  /// Prints each class's precision and recall, and gives the report those and the confusion matrix.
  /// `count_name` is the metric for a class's number of rows.
  void report_classes(Report& report, const std::string& count_name) const;
  /// Completes the file.
  void finish(Report& report) { file_.finish(report); }

 private:
  void count(std::int64_t label, std::int64_t predicted);

  std::vector<std::string> classes_;
  bool writes_labels_;
  PredictionFile file_;
  std::vector<double> labelled_, predicted_, right_;  // Of each class.
  std::vector<double> confusion_;  // Empty if there are too many classes to show.
};

}  // namespace examples
