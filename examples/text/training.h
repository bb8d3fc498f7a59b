#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <vector>

#include "common/report.h"
#include "support/classifier.h"
#include "support/corpus.h"
#include "support/options.h"

namespace examples::text {

using Clock = std::chrono::steady_clock;

/// Steps, with the whole of their time: waiting for the batch too.
struct Throughput {
  std::int64_t steps = 0, tokens = 0;
  double seconds = 0;

  double steps_per_second() const { return static_cast<double>(steps) / seconds; }
  double tokens_per_second() const { return static_cast<double>(tokens) / seconds; }
};

struct Training {
  double first_loss = NAN, last_loss = NAN;  ///< The means of those epochs.
  /// Steps that are recorded for a new bucket's plan, or without `compile` the first few.
  Throughput warmup;
  Throughput steady;
  Clock::time_point first_step;
};

/// `test` is for the score after each epoch, if the options ask for one.
Training train(Classifier& classifier, const Corpus& corpus, const Corpus& test,
               const Options& options, Report& report);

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

}  // namespace examples::text
