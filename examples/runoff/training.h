#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "common/report.h"
#include "support/evaluation.h"

namespace examples::runoff {

/// What training and evaluation share.
struct Experiment {
  const Options& options;
  const Task& task;
  const Scaler& scaler;
  Model& model;
  reprise::Device device;
  std::filesystem::path output;  ///< Empty if no files are written.

  /// The weights, the scaler and the settings, in one file.
  void save(const std::filesystem::path& file) const;
};

struct Training {
  double first_loss = NAN, last_loss = NAN;  ///< The means over the first and the last epoch.
  std::vector<Simulation> validation = {};   ///< The latest, unless it came before a resume.
  double validation_nse = NAN;               ///< The latest median.
};

/// Trains on the windows, validates as it goes, and prints a line for each epoch. It adds the
/// timings to the report.
Training train(const Experiment& experiment, const Windows& windows, Report& report);

}  // namespace examples::runoff
