// Writes the options and the scaler as NeuralHydrology's YAML files.
#include "run_folder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "common/output_files.h"
#include "config_file.h"
#include "metrics.h"

namespace examples::runoff {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr std::string_view kFirstLine = "# A run of Reprise's runoff.";

std::string list_of(Names names) {
  std::ranges::transform(names, names.begin(), yaml_string);
  return fmt::format("[{}]", fmt::join(names, ", "));
}

std::string path_of(const fs::path& path) {
  return yaml_string(fs::weakly_canonical(fs::absolute(path)));
}

/// With a point, without which YAML 1.1 takes 1e-05 for text.
std::string real(double value) { return fmt::format("{:#}", value); }

std::string day_first(reprise::data::Date date) {
  const auto [year, month, day] = date.calendar();
  return fmt::format("\"{:02}/{:02}/{}\"", day, month, year);
}

std::string scaler_text(const Scaler& scaler) {
  std::string text;
  const auto add = [&](const char* of_attributes, const char* of_days, float Scale::* field) {
    if (!scaler.attributes.empty()) text += fmt::format("{}:\n", of_attributes);
    for (const Scale& scale : scaler.attributes) {
      text += fmt::format("  {}: {}\n", yaml_string(scale.name), real(scale.*field));
    }
    text +=
        fmt::format("{}:\n  coords: {{}}\n  attrs: {{}}\n  dims: {{}}\n  data_vars:\n", of_days);
    for (const auto* scales : {&scaler.inputs, &scaler.targets}) {
      for (const Scale& scale : *scales) {
        text += fmt::format("    {}: {{dims: [], attrs: {{}}, data: {}}}\n",
                            yaml_string(scale.name), real(scale.*field));
      }
    }
  };
  add("attribute_means", "xarray_feature_center", &Scale::mean);
  add("attribute_stds", "xarray_feature_scale", &Scale::deviation);
  return text;
}

std::string dataset_of(const Options& options) {
  if (options.run.data.empty()) return "generated";
  if (is_camels(options.run.data, options)) return "camels_us";
  if (options.dataset != "auto") return options.dataset;
  return fs::is_directory(fs::path(options.run.data) / "timeseries") ? "caravan" : "generic";
}

/// Left open, it is the only product there is.
Names forcings_of(const Options& options) {
  Names names = options.forcings;
  if (!names.empty()) return names;
  for (const auto& entry :
       fs::directory_iterator(fs::path(options.run.data) / "basin_mean_forcing")) {
    const std::string name = entry.path().filename();
    if (entry.is_directory() && !name.starts_with('.')) names.push_back(name);
  }
  return names;
}

/// Lines of "key: value".
struct Lines {
  std::string text;

  template <class Value>
  void operator()(std::string_view key, const Value& value) {
    text += fmt::format("{}: {}\n", key, value);
  }
};

void add_data(Lines& add, const fs::path& folder, const Options& options, const Task& task) {
  add("dataset", dataset_of(options));
  if (!options.run.data.empty()) add("data_dir", path_of(options.run.data));
  if (is_camels(options.run.data, options)) add("forcings", list_of(forcings_of(options)));
  add("dynamic_inputs", list_of(task.inputs));
  add("target_variables", list_of(task.targets));
  if (!task.attributes.empty()) add("static_attributes", list_of(task.attributes));
  Names clipped = task.targets;
  std::erase_if(clipped, [&](const std::string& name) { return !options.clips(name); });
  add("clip_targets_to_zero", list_of(clipped));
  for (const Part* part : {&task.train, &task.validation, &task.test}) {
    if (part->basins.empty()) continue;
    std::string ids;
    for (const std::size_t basin : part->basins) ids += task.basins[basin].id + '\n';
    const fs::path file = folder / "train_data" / (part->name + "_basins.txt");
    replace_file(file, ids);
    add(part->name + "_basin_file", path_of(file));
    add(part->name + "_start_date", day_first(part->period.first));
    add(part->name + "_end_date", day_first(part->period.last));
  }
}

void add_model(Lines& add, const Options& options) {
  add("model", options.model);
  add("head", "regression");
  add("hidden_size", options.hidden);
  add("seq_length", options.seq_length);
  add("predict_last_n", options.predict_last_n);
  if (!std::isnan(options.forget_bias)) add("initial_forget_bias", real(options.forget_bias));
  add("output_dropout", real(options.dropout));
  add("output_activation", options.activation);
}

void add_training(Lines& add, const Options& options, const Task& task) {
  add("loss", options.loss);
  if (!options.target_weights.empty())
    add("target_loss_weights", fmt::format("[{:#}]", fmt::join(options.target_weights, ", ")));
  add("optimizer", options.optimizer);
  std::string rates = "0: " + real(options.run.lr);
  for (const auto& [epoch, rate] : options.later_rates) {
    if (epoch > 1) rates += fmt::format(", {}: {}", epoch, real(rate));
  }
  add("learning_rate", "{" + rates + "}");
  add("batch_size", options.loader.batch_size);
  add("epochs", options.run.epochs);
  if (options.max_gradient_norm > 0) add("clip_gradient_norm", real(options.max_gradient_norm));
  if (options.steps_per_epoch > 0) add("max_updates_per_epoch", options.steps_per_epoch);
  if (!task.validation.basins.empty()) {
    add("validate_every", options.validate_every);
    add("validate_n_random_basins", options.validation_sample > 0
                                        ? options.validation_sample
                                        : std::ssize(task.validation.basins));
  }
  if (options.run.patience > 0) {
    add("early_stopping", true);
    add("patience_early_stopping", options.run.patience);
    add("minimum_epochs_before_early_stopping", options.min_epochs);
  }
  if (options.plateau_factor < 1) {
    add("dynamic_learning_rate", true);
    add("factor_dynamic_learning_rate", real(options.plateau_factor));
    add("patience_dynamic_learning_rate", options.plateau_patience);
  }
  if (!options.finetune_modules.empty()) add("finetune_modules", list_of(options.finetune_modules));
  add("seed", options.run.seed);
}

}  // namespace

bool holds_foreign_run(const fs::path& folder) {
  std::string first_line;
  if (std::getline(std::ifstream(folder / "config.yml"), first_line))
    return first_line != kFirstLine;
  return std::ranges::any_of(fs::directory_iterator(folder), [](const fs::path& path) {
    const std::string name = path.filename();
    return (name.starts_with("model_epoch") && name.ends_with(".pt")) || name == "train_data";
  });
}

void write_run_folder(const fs::path& folder, const Options& options, const Task& task,
                      const Scaler& scaler) {
  make_folder(folder / "train_data");
  Lines add{fmt::format("{}\n", kFirstLine)};
  add("experiment_name", yaml_string(options.experiment));
  add("run_dir", path_of(folder));
  add("device", "cpu");
  add_data(add, folder, options, task);
  add_model(add, options);
  add_training(add, options, task);
  Names metrics;
  for (const Metric& metric : choose_metrics(options.metrics)) metrics.emplace_back(metric.name);
  add("metrics", list_of(metrics));
  replace_file(folder / "config.yml", add.text);
  replace_file(folder / "train_data" / "train_data_scaler.yml", scaler_text(scaler));
}

}  // namespace examples::runoff
