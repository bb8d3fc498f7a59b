// Makes the folder of results, and writes the scores, predictions and hydrographs.
#include "output.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <system_error>

#include "common/output_files.h"
#include "hydrograph.h"
#include "reprise/kernels/error.h"

namespace examples::runoff {
namespace {

namespace fs = std::filesystem;
using reprise::Error;

/// Whether the folder has weights or scores that a run would write over, or mix with its own.
bool holds_results(const fs::path& folder) {
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(folder, ignored), [](const fs::path& path) {
    const std::string name = path.filename();
    return (name.starts_with("model_epoch") && name.ends_with(".safetensors")) ||
           name == "test_metrics.csv" || name == "validation_metrics.csv" ||
           name == "test_predictions.csv";
  });
}

/// Runs that start in the same second get a folder each.
fs::path create_run_folder(const Options& options, std::error_code& error) {
  std::string name = options.experiment;
  std::ranges::replace(name, '/', '_');
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  name += fmt::format("_{:%d%m_%H%M%S}", *localtime_r(&now, &local));

  const fs::path parent = options.run_folder;
  fs::create_directories(parent, error);
  fs::path folder = parent / name;
  for (int number = 2; !error && !fs::create_directory(folder, error); ++number) {
    folder = parent / fmt::format("{}_{}", name, number);
  }
  return folder;
}

/// A gap is an empty field.
template <class Number>
std::string field_of(Number value) {
  return std::isnan(value) ? "" : fmt::to_string(value);
}

}  // namespace

fs::path make_output_folder(const Options& options) {
  if (!options.run.leads()) return {};
  fs::path folder = options.output;
  if (!folder.empty()) {
    make_folder(folder);
  } else if (options.config.empty() || (!options.run_dir.empty() && options.run.epochs == 0)) {
    fmt::print("output: none (pass --output for scores, predictions, hydrographs and weights)\n");
    return {};
  } else {
    std::error_code error;
    folder = create_run_folder(options, error);
    // People run from the data's folder, which is often read-only.
    if (error) {
      fmt::print("output: none, since no folder can be made in {}: {} (pass --output)\n",
                 options.run_folder, error.message());
      return {};
    }
  }
  fmt::print("output: {}\n", folder.string());
  return folder;
}

std::optional<FolderLock> claim_output_folder(const fs::path& folder, const RunOptions& options) {
  if (folder.empty()) return std::nullopt;
  std::error_code ignored;
  if (!fs::exists(options.checkpoint(), ignored) && holds_results(folder)) {
    throw Error(
        fmt::format("--output {}: it holds the results of another run. Move them, or name "
                    "another folder.",
                    folder.string()));
  }
  Replacement::check_possible(folder / "test_metrics.csv");
  return std::optional<FolderLock>(std::in_place, folder / ".output.lock");
}

void write_scores(const fs::path& file, std::span<const Simulation> simulations,
                  std::span<const Metric> metrics) {
  std::string text = "basin";
  for (const Metric& metric : metrics) text += fmt::format(",{}", metric.name);
  for (const Simulation& simulation : simulations) {
    text += '\n' + csv_field(simulation.basin);
    for (const Metric& metric : metrics) text += ',' + field_of(metric(simulation.agreement));
  }
  replace_file(file, text + '\n');
}

void write_predictions(const fs::path& file, std::span<const Simulation> simulations) {
  Replacement out(file);
  out.write("basin,date,observed,simulated\n");
  for (const Simulation& simulation : simulations) {
    const std::string basin = csv_field(simulation.basin);
    for (std::int64_t day = 0; day < simulation.period.days(); ++day) {
      out.write(fmt::format("{},{},{},{}\n", basin, to_string(simulation.period.first + day),
                            field_of(simulation.observed[day]),
                            field_of(simulation.simulated[day])));
    }
  }
  out.commit();
}

void write_hydrographs(const fs::path& folder, std::span<const Simulation> simulations,
                       const std::string& quantity) {
  make_folder(folder);
  for (const Simulation& simulation : simulations) {
    replace_file(folder / (simulation.basin + ".svg"), draw_hydrograph(simulation, quantity),
                 Durability::cached);
  }
}

}  // namespace examples::runoff
