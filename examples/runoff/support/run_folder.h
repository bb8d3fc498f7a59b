// Makes a folder of results a run folder, which --run-dir and NeuralHydrology open.
#pragma once

#include <filesystem>

#include "options.h"
#include "scaler.h"

namespace examples::runoff {

/// Whether the folder has a configuration, weights or a scaler that this program did not write.
bool holds_foreign_run(const std::filesystem::path& folder);

/// Writes config.yml and, in train_data, the scaler and the lists of basins.
void write_run_folder(const std::filesystem::path& folder, const Options& options, const Task& task,
                      const Scaler& scaler);

}  // namespace examples::runoff
