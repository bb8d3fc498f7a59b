// A run's metrics, settings and profile, as printed at its end and written to --json.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/command_line.h"
#include "common/run_options.h"
#include "reprise/core/compile.h"
#include "reprise/core/profiler.h"

namespace examples {

/// Metrics that belong together, such as one basin's. They go to `metrics.<kind>.<name>`.
struct MetricGroup {
  std::string kind, name;
  Settings metrics;
};

/// What a run found.
struct Report {
  reprise::Device device;
  Settings config;
  Settings metrics;
  std::vector<MetricGroup> metric_groups;
  std::map<std::string, std::vector<std::int64_t>> metric_lists;
  std::vector<reprise::ConfusionRow> confusion;
  reprise::Profile profile;
  reprise::CompileStats compile;
  double first_loss = NAN, last_loss = NAN;  ///< Means over the first and the last epoch.

  void add_metrics(const Settings& more);
  /// Adds `first_loss` and `last_loss` to the metrics.
  void add_losses();
  /// Takes the timings of predicting, unless it has those of training.
  void adopt(const reprise::Profiler& profiler, const reprise::CompileStats& stats);
};

/// As "12.3 %", or "none" for NaN.
std::string percent(double share);

/// Writes the file that --json asks for, and prints nothing.
void write_json(Report report, const RunOptions& options);

/// Prints the verdict or, with --profile, the tables and the whole diagnosis. It writes the files
/// that --json and --profile ask for. The config gets "generated_data", true without --data, unless
/// the example has set it.
void finish(Report report, const RunOptions& options);

}  // namespace examples
