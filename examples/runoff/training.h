// Training on shuffled windows of days, with validation between epochs.
#pragma once

#include <cmath>

#include "common/report.h"
#include "support/experiment.h"

namespace examples::runoff {

/// The latest validation.
struct Validation {
  Outcome outcome = {};     ///< Empty if it came before a resume.
  double median_nse = NAN;  ///< Of the first target.
};

/// Prints a line for each epoch, and gives the report its timings and losses.
Validation train(const Experiment& experiment, const Windows& windows, Report& report);

}  // namespace examples::runoff
