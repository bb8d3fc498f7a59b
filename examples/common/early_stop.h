// Early stopping in a training loop, for --patience.
#pragma once

#include <cstdint>

#include "common/training_run.h"
#include "reprise/nn/monitors.h"

namespace examples {

/// Keeps the weights that validate best. With a patience of 0 it does nothing.
///
///     EarlyStop early(run, model, {.mode = nn::Goal::max, .patience = options.patience});
///     run.begin(...);
///     while (run.has_epochs_left() && !early.should_stop()) { ...; early.add(accuracy,
///     run.epoch()); } early.finish(report);
class EarlyStop {
 public:
  /// Make it before `run.begin`, since its state is part of the checkpoint.
  EarlyStop(TrainingRun& run, reprise::ModelRef model,
            const reprise::nn::EarlyStoppingOptions& options);
  EarlyStop(const EarlyStop&) = delete;
  EarlyStop& operator=(const EarlyStop&) = delete;

  bool is_on() const { return options_.patience > 0; }
  /// A score that is NaN, as where nothing was validated, does not count.
  void add(double score, std::int64_t epoch);
  bool should_stop() const { return is_on() && watch_.should_stop(); }
  /// 0 before the first score.
  std::int64_t best_epoch() const { return best_epoch_; }

  /// Gives the model the best weights, says so, and notes their epoch and score in the report.
  void restore_best(Report& report);
  /// `restore_best`, after a checkpoint of the latest weights, from which a longer run would go on.
  void finish(Report& report);
  /// Forgets all scores, for a new stage of training.
  void restart();

 private:
  TrainingRun& run_;
  reprise::ModelRef model_;
  reprise::nn::EarlyStoppingOptions options_;
  reprise::nn::EarlyStopping watch_;
  std::int64_t best_epoch_ = 0;
};

}  // namespace examples
