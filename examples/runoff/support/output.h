// The files that a run leaves.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "common/output_files.h"
#include "options.h"
#include "simulation.h"

namespace examples::runoff {

/// Creates the folder that --output names, or for a configured run a new one with NeuralHydrology's
/// kind of name, and says where the results go. It is empty if there is to be none.
std::filesystem::path make_output_folder(const Options& options);
/// Throws if another run is writing there or, unless this one resumes, has left its results there.
std::optional<FolderLock> claim_output_folder(const std::filesystem::path& folder,
                                              const RunOptions& options);

/// Writes a CSV file with a row for each basin.
void write_scores(const std::filesystem::path& file, std::span<const Simulation> simulations,
                  std::span<const Metric> metrics);
/// Writes a CSV file with a row for each basin and day.
void write_predictions(const std::filesystem::path& file, std::span<const Simulation> simulations);
/// Writes `<basin>.svg` for each basin.
void write_hydrographs(const std::filesystem::path& folder, std::span<const Simulation> simulations,
                       const std::string& quantity);

}  // namespace examples::runoff
