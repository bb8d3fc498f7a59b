// The folder that a run leaves, here or in NeuralHydrology: config.yml, model_epochNNN.pt and
// train_data/train_data_scaler.yml.
#pragma once

#include <filesystem>

#include "scaler.h"

namespace examples::runoff {

/// NeuralHydrology takes the name that sorts last, which is this one.
inline constexpr const char* kBestWeights = "model_epoch_best.pt";

/// The best weights if the run has kept such, and otherwise the last.
std::filesystem::path weights_of_run(const std::filesystem::path& folder);

/// Points `options.config` at the configuration in `options.run_dir` and, unless --load names
/// others, `options.run.load` at its weights.
void open_finished_run(Options& options);

/// Throws if the run has no scale for one of the task's columns.
Scaler read_scaler(const std::filesystem::path& run_dir, const Task& task);

}  // namespace examples::runoff
