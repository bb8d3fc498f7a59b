// A whole run: reads the configuration and the basins, trains, tests and writes the results.
#include "program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "../training.h"
#include "columns.h"
#include "common/command_line.h"
#include "common/job.h"
#include "common/report.h"
#include "common/saved_model.h"
#include "config.h"
#include "finished_run.h"
#include "output.h"
#include "prediction.h"
#include "run_folder.h"

namespace examples::runoff {
namespace {

using namespace reprise;

constexpr std::size_t kMostBasinsShown = 12;

std::string counted(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void describe(const Task& task, const Options& options) {
  fmt::print("data: {}; {}\n",
             options.run.data.empty() ? "generated basins (pass --config or --data for real files)"
                                      : options.run.data,
             counted(task.basins.size(), "basin"));
  fmt::print("columns: {} from {}, and {}\n", fmt::join(task.targets, ", "),
             fmt::join(task.inputs, ", "),
             options.config.empty() && !task.attributes.empty()
                 ? fmt::format("the attributes {}", fmt::join(task.attributes, ", "))
                 : counted(task.attributes.size(), "attribute"));
}

/// Says what the part holds. It throws if that is nothing, so that no run is lost to a wrong date.
Windows checked_windows(const Task& task, const Part& part, const Scaler& scaler,
                        const Options& options) {
  WindowOptions shape = window_options(options);
  shape.needs_observation = &part == &task.train;
  Windows windows(task, part, scaler, shape);
  const std::string days =
      fmt::format("{} to {}", to_string(part.period.first), to_string(part.period.last));
  if (windows.size() == 0) {
    throw Error(fmt::format(
        "no day of the {} period, {}, has {}{} days of inputs without a gap. Check the dates, or "
        "lower --seq-length.",
        part.name, days, shape.needs_observation ? "an observed flow and " : "", shape.days));
  }
  std::vector<bool> has_window(part.basins.size());
  for (std::int64_t i = 0; i < windows.size(); ++i) has_window[windows.window(i).basin] = true;
  std::vector<std::string> idle;
  for (std::size_t i = 0; i < part.basins.size(); ++i) {
    if (!has_window[i]) idle.push_back(task.basins[part.basins[i]].id);
  }
  fmt::print("{}: {}; {} in {}{}\n", part.name, days, counted(windows.size(), "window"),
             counted(part.basins.size() - idle.size(), "basin"),
             idle.empty() ? "" : fmt::format(", and none in {}", fmt::join(idle, ", ")));
  return windows;
}

Model make_model(const Task& task, const Options& options) {
  Model model({.inputs = std::ssize(task.inputs),
               .attributes = std::ssize(task.attributes),
               .hidden = options.hidden,
               .forget_bias = std::isnan(options.forget_bias) ? std::nullopt
                                                              : std::optional(options.forget_bias),
               .dropout = options.dropout,
               .activation = options.activation == "relu"       ? OutputActivation::relu
                             : options.activation == "softplus" ? OutputActivation::softplus
                                                                : OutputActivation::linear,
               .cell = options.model == "gru"      ? Cell::gru
                       : options.model == "ealstm" ? Cell::ealstm
                                                   : Cell::lstm,
               .targets = std::ssize(task.targets)});
  fmt::print("model: {} {}-{} over {} days; {} parameters; seed {}\n",
             options.model == "gru"      ? "GRU"
             : options.model == "ealstm" ? "EA-LSTM"
                                         : "LSTM",
             task.inputs.size() + task.attributes.size(), options.hidden, options.seq_length,
             nn::parameter_count(model), options.run.seed);
  return model;
}

void load_weights(Model& model, const TensorMap& weights, const std::string& file) {
  try {
    nn::load_state_dict(model, weights);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file, error.what()));
  }
}

void freeze_all_but(Model& model, const Options& options) {
  if (options.finetune_modules.empty() || options.run.epochs == 0) return;
  if (options.run.load.empty()) {
    throw Error(
        "finetune_modules needs weights to start from. Set base_run_dir, or pass --run-dir or "
        "--load.");
  }
  if (options.finetune_modules == Names{"embedding_net"}) {
    throw Error(
        "finetune_modules: embedding_net has no weights here. Name another part, such as head.");
  }
  nn::freeze(model);
  for (const std::string& part : options.finetune_modules) model.unfreeze(part);
}

/// One target's scores. `groups` are the basins' in the report.
void report_scores(std::span<const Simulation> simulations, std::span<const Metric> metrics,
                   const std::string& prefix, std::span<MetricGroup> groups, Report& report) {
  std::size_t unscored = 0;
  for (auto group = groups.begin(); const Simulation& simulation : simulations) {
    for (const Metric& metric : metrics) {
      group->metrics.emplace_back(fmt::format("{}{}", prefix, metric.key),
                                  metric(simulation.agreement));
    }
    ++group;
    unscored += std::isnan(kNse(simulation.agreement)) ? 1 : 0;
    if (simulations.size() > kMostBasinsShown) continue;
    fmt::print("  {}  NSE {:6.3f}  KGE {:6.3f}\n", simulation.basin, kNse(simulation.agreement),
               kKge(simulation.agreement));
  }
  std::vector<std::string> medians;
  for (const Metric& metric : metrics) {
    const double score = median_of(metric, simulations);
    report.metrics.emplace_back(fmt::format("{}median_{}", prefix, metric.key), score);
    medians.push_back(fmt::format("{}{} {:.3f}", prefix, metric.name, score));
  }
  fmt::print("test: median {}{}\n", fmt::join(medians, ", "),
             unscored == 0 ? ""
                           : fmt::format("; {} without an NSE, for want of a varying observed flow",
                                         counted(unscored, "basin")));
}

/// So that the report shows what was chosen from the data, and not that it was left open.
void record_choices(const Task& task, Options& options) {
  options.inputs = task.inputs;
  options.target = task.targets.size() == 1 ? task.targets[0] : "";
  options.targets = task.targets;
  options.attributes = task.attributes;
  for (const auto& [part, given] :
       {std::pair(&task.train, &options.train), std::pair(&task.validation, &options.validation),
        std::pair(&task.test, &options.test)}) {
    if (part->basins.empty()) continue;
    given->start = to_string(part->period.first);
    given->end = to_string(part->period.last);
  }
}

/// A config may leave the seed to chance, but the shards must be cut from one order. The GPU that
/// it names is meant for a single process.
void adapt_to_ranks(RunOptions& run, const CommandLine& flags) {
  run.seed = run.group.broadcast(tensor(run.seed)).item<std::int64_t>();
  if (!flags.has("--device") && run.device.starts_with("cuda:")) run.device = "cuda";
}

/// Settles the options from the flags, a finished run and a configuration.
void configure(Options& options, const CommandLine& flags) {
  namespace fs = std::filesystem;
  if (!options.target.empty()) options.targets = {options.target};
  // The scaler of a run folder's .pt files lies beside them.
  if (const fs::path weights = options.run.load;
      options.config.empty() && options.run_dir.empty()) {
    if (fs::is_directory(weights)) {
      options.run_dir = std::exchange(options.run.load, "");
    } else if (const fs::path folder = fs::absolute("." / weights).parent_path();
               options.run.only_predicts() && weights.extension() == ".pt" &&
               fs::exists(folder / "train_data") && !holds_scaler(load_tensors(weights))) {
      options.run_dir = folder;
    }
  }
  if (!options.run_dir.empty()) open_finished_run(options);
  if (!options.config.empty()) apply_config(options, flags);
  if (options.run.group.size() > 1) adapt_to_ranks(options.run, flags);
  for (PartOptions* part : {&options.train, &options.validation, &options.test}) {
    if (flags.has("--basins") && !flags.has(fmt::format("--{}-basins", part->name))) {
      part->basin_file = options.basin_file;
    }
  }
  if (options.run.only_predicts()) options.run.epochs = 0;
  if (options.run.epochs == 0) options.run.refuse_resume();
}

void test(const Experiment& experiment, const Validation& validation,
          std::span<const Metric> metrics, Report& report) {
  const Task& task = experiment.task;
  const Simulations tested = Simulator(experiment.model, task, experiment.scaler,
                                       experiment.options, experiment.device)(task.test)
                                 .simulations;
  for (const Simulation& simulation : tested[0])
    report.metric_groups.push_back({"basins", simulation.basin});
  for (std::size_t target = 0; target < tested.size(); ++target) {
    report_scores(tested[target], metrics, prefix_of(task, target), report.metric_groups, report);
  }
  if (const std::filesystem::path& folder = experiment.output; !folder.empty()) {
    if (!validation.outcome.simulations.empty()) {
      write_scores(folder / "validation_metrics.csv", task, validation.outcome.simulations,
                   metrics);
    }
    write_scores(folder / "test_metrics.csv", task, tested, metrics);
    write_predictions(folder / "test_predictions.csv", task, tested);
    write_hydrographs(folder / "hydrographs", task, tested);
  }
  write_test_predictions(experiment, tested, report);
  report.metrics.emplace_back("validation_median_nse", validation.median_nse);
  report.add_losses();
}

void run_with(Options& options, const CommandLine& flags) {
  configure(options, flags);
  const bool only_predicts = options.run.only_predicts();
  const std::string& weights_file = options.run.load;
  TensorMap loaded = weights_file.empty() ? TensorMap() : load_tensors(weights_file);
  const SavedModel saved(weights_file, flags, !options.config.empty());
  if (only_predicts || !options.base_run.empty()) adopt_reading(saved, flags, options);
  if (holds_scaler(loaded)) adopt_columns(loaded, options);
  if (options.predict_last_n > options.seq_length) {
    throw Error(fmt::format("predict_last_n is {}, but a window has only {} days (seq_length).",
                            options.predict_last_n, options.seq_length));
  }
  const std::vector<Metric> metrics = choose_metrics(options.metrics);
  Report report{.device = options.run.start(), .config = flags.settings()};

  const bool fits_scaler = !holds_scaler(loaded) && options.base_run.empty();
  if (!options.base_run.empty()) fmt::print("weights: {}\n", weights_file);
  if (fits_scaler && only_predicts) {
    throw Error(
        fmt::format("{} has no scaler. Pass --run-dir, or --data to fit one.", weights_file));
  }
  if (fits_scaler && !weights_file.empty()) {
    fmt::print("scaler: none in {}, so it is fitted to the train period\n", weights_file);
  }
  const Task task = only_predicts ? Task{options.inputs, options.targets, named_attributes(options)}
                                  : make_task(options, fits_scaler);
  if (!only_predicts) describe(task, options);
  const Scaler scaler = fits_scaler            ? fit_scaler(task, window_options(options).warm_up())
                        : holds_scaler(loaded) ? take_scaler(loaded, task, weights_file)
                                               : read_scaler(options.base_run, task);
  std::optional<Windows> windows;
  if (options.run.epochs > 0) windows.emplace(checked_windows(task, task.train, scaler, options));
  for (const Part* part : {&task.validation, &task.test}) {
    if (!part->basins.empty()) checked_windows(task, *part, scaler, options);
  }

  Model model = make_model(task, options);
  if (!weights_file.empty()) load_weights(model, loaded, weights_file);
  freeze_all_but(model, options);
  nn::move_to(model, report.device);
  options.run.group.broadcast_model(model);
  Experiment experiment{options, task, scaler, model, report.device};
  if (!only_predicts) experiment.output = make_output_folder(options);
  const auto lock = claim_output_folder(experiment.output, options.run);
  experiment.is_run_folder = !experiment.output.empty() && !holds_foreign_run(experiment.output);
  if (!experiment.output.empty() && !experiment.is_run_folder) {
    fmt::print(
        "output: no config.yml or .pt files, since they would replace some that are there\n");
  }
  const Validation validation = windows ? train(experiment, *windows, report) : Validation();
  if (!options.run.leads()) return;
  if (!windows) {
    experiment.describe_run();
    experiment.save_epoch(0);
  }
  if (options.run.saves()) experiment.save(options.run.save);
  if (!only_predicts) test(experiment, validation, metrics, report);
  if (!options.run.predict_on.empty()) predict(experiment, report);

  record_choices(task, options);
  options.output = experiment.output;
  report.config = flags.settings();
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("runoff",
                     "Simulates the daily flow of rivers from weather, with a recurrent network.",
                     argc, argv, run_with);
}

}  // namespace examples::runoff
