// The files that a run leaves.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "common/output_files.h"
#include "options.h"
#include "simulation.h"
#include "task.h"

namespace examples::runoff {

/// Creates the folder that --output names, or for a configured run a new one with NeuralHydrology's
/// kind of name, and says where the results go. It is empty if there is to be none.
std::filesystem::path make_output_folder(const Options& options);
/// Throws if another run is writing there or, unless this one resumes, has left its results there.
std::optional<FolderLock> claim_output_folder(const std::filesystem::path& folder,
                                              const RunOptions& options);

/// What the names of a target's columns and scores begin with: nothing, if it is the only one.
std::string prefix_of(const Task& task, std::size_t target);
/// The names of the columns for observed and simulated values.
std::vector<std::string> value_columns(const Task& task);
/// The fields of a basin's day under those columns, each after a comma.
std::string value_fields(const Simulations& simulations, std::size_t basin, std::int64_t day);

/// Writes a CSV file with a row for each basin.
void write_scores(const std::filesystem::path& file, const Task& task,
                  const Simulations& simulations, std::span<const Metric> metrics);
/// Writes a CSV file with a row for each basin and day.
void write_predictions(const std::filesystem::path& file, const Task& task,
                       const Simulations& simulations);
/// Writes `<basin>.svg` for each basin and target.
void write_hydrographs(const std::filesystem::path& folder, const Task& task,
                       const Simulations& simulations);

}  // namespace examples::runoff
