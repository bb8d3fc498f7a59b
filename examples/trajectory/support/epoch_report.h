// The line that is printed after each epoch, and its figures in the report.
#pragma once

#include <cmath>

#include "../model.h"
#include "common/report.h"
#include "common/training_run.h"

namespace examples::trajectory {

/// The training error of the epoch under way, or between two epochs of the one before.
struct EpochError {
  double scenes = 0, min_ade_sum = 0;
  REPRISE_FIELDS(scenes, min_ade_sum)

  double min_ade() const { return scenes > 0 ? min_ade_sum / scenes : NAN; }
};

/// The running totals of the loader and of the compiled step.
struct Counters {
  reprise::data::LoaderStats loading;
  reprise::CompileStats compiling;
};

/// The epoch's speed follows from the counters `before` and `after` it.
void report_epoch(const TrainingRun& run, Phase phase, const EpochError& error,
                  const Counters& before, const Counters& after, Report& report);

}  // namespace examples::trajectory
