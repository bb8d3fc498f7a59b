// A model's accuracy on test texts, overall and for each class.
#pragma once

#include <cstdint>
#include <vector>

#include "classes.h"
#include "common/report.h"
#include "corpus.h"

namespace examples::text {

struct Score {
  std::int64_t right = 0, texts = 0;

  /// NaN without texts.
  double accuracy() const { return static_cast<double>(right) / static_cast<double>(texts); }
};

struct Scores {
  Score all;
  std::vector<Score> by_class;
};

/// The ranks share the work, and each gets the whole result.
Scores evaluate(const Model& model, const Corpus& corpus,
                const reprise::data::LoaderOptions& loading, const Group& group = {});

/// Prints the scores, and adds them to the report.
void report_scores(const Scores& scores, const Classes& classes, Report& report);

}  // namespace examples::text
