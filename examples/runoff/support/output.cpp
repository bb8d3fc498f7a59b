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

std::string prefix_of(const Task& task, std::size_t target) {
  return task.targets.size() == 1 ? "" : task.targets[target] + "_";
}

std::vector<std::string> value_columns(const Task& task) {
  std::vector<std::string> names;
  for (std::size_t target = 0; target < task.targets.size(); ++target) {
    for (const char* kind : {"observed", "simulated"})
      names.push_back(prefix_of(task, target) + kind);
  }
  return names;
}

std::string value_fields(const Simulations& simulations, std::size_t basin, std::int64_t day) {
  std::string fields;
  for (const auto& of_target : simulations) {
    fields += ',' + field_of(of_target[basin].observed[day]) + ',' +
              field_of(of_target[basin].simulated[day]);
  }
  return fields;
}

void write_scores(const fs::path& file, const Task& task, const Simulations& simulations,
                  std::span<const Metric> metrics) {
  std::string text = "basin";
  for (std::size_t target = 0; target < simulations.size(); ++target) {
    for (const Metric& metric : metrics)
      text += ',' + csv_field(prefix_of(task, target).append(metric.name));
  }
  for (std::size_t basin = 0; basin < simulations[0].size(); ++basin) {
    text += '\n' + csv_field(simulations[0][basin].basin);
    for (const auto& of_target : simulations) {
      for (const Metric& metric : metrics)
        text += ',' + field_of(metric(of_target[basin].agreement));
    }
  }
  replace_file(file, text + '\n');
}

void write_predictions(const fs::path& file, const Task& task, const Simulations& simulations) {
  Replacement out(file);
  out.write("basin,date");
  for (const std::string& name : value_columns(task)) out.write(',' + csv_field(name));
  out.write("\n");
  for (std::size_t basin = 0; basin < simulations[0].size(); ++basin) {
    const Simulation& first = simulations[0][basin];
    const std::string id = csv_field(first.basin);
    for (std::int64_t day = 0; day < first.period.days(); ++day) {
      out.write(fmt::format("{},{}{}\n", id, to_string(first.period.first + day),
                            value_fields(simulations, basin, day)));
    }
  }
  out.commit();
}

void write_hydrographs(const fs::path& folder, const Task& task, const Simulations& simulations) {
  make_folder(folder);
  for (std::size_t target = 0; target < simulations.size(); ++target) {
    std::string prefix = prefix_of(task, target);
    std::ranges::replace(prefix, '/', '_');
    for (const Simulation& simulation : simulations[target]) {
      replace_file(folder / (prefix + simulation.basin + ".svg"),
                   draw_hydrograph(simulation, task.targets[target]), Durability::cached);
    }
  }
}

}  // namespace examples::runoff
