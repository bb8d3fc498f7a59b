// Ties nn::EarlyStopping to a run's checkpoint and its report.
#include "common/early_stop.h"

#include <fmt/format.h>

#include <cmath>

namespace examples {

EarlyStop::EarlyStop(TrainingRun& run, reprise::ModelRef model,
                     const reprise::nn::EarlyStoppingOptions& options)
    : run_(run), model_(model), options_(options) {
  if (!is_on()) return;
  restart();
  run.state().add("early_stopping", watch_).add("early_stopping_epoch", best_epoch_);
}

void EarlyStop::add(double score, std::int64_t epoch) {
  if (is_on() && !std::isnan(score) && watch_.step(score, model_)) best_epoch_ = epoch;
}

void EarlyStop::finish(Report& report) {
  if (should_stop()) run_.save();
  restore_best(report);
}

void EarlyStop::restore_best(Report& report) {
  if (best_epoch_ == 0) return;
  watch_.restore(model_);
  fmt::print("{}: the weights are those of epoch {}, which validated best\n",
             should_stop() ? "stopped early" : "early stopping", best_epoch_);
  report.add_metrics({{"best_epoch", best_epoch_},
                      {"best_validation_score", watch_.best()},
                      {"stopped_early", should_stop()}});
}

void EarlyStop::restart() {
  if (is_on()) watch_ = reprise::nn::EarlyStopping(options_);
  best_epoch_ = 0;
}

}  // namespace examples
