// The folder that a run of NeuralHydrology leaves: config.yml, model_epochNNN.pt and
// train_data/train_data_scaler.yml.
#pragma once

#include <filesystem>

#include "scaler.h"

namespace examples::runoff {

/// Points `options.config` at the configuration in `options.run_dir` and, unless --load names
/// others, `options.run.load` at its last weights.
void open_finished_run(Options& options);

/// Throws if the run has no scale for one of the task's columns.
Scaler read_scaler(const std::filesystem::path& run_dir, const Task& task);

}  // namespace examples::runoff
