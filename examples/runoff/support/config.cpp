// Maps NeuralHydrology's keys to options, and refuses those that are not supported.
#include "config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <optional>
#include <random>
#include <set>

#include "config_file.h"
#include "finished_run.h"
#include "reprise/data/date.h"
#include "reprise/data/site_dataset.h"
#include "reprise/kernels/error.h"

namespace examples::runoff {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();

/// Logging, caching, what a finished run records, and the settings of other models, heads and
/// features, which do nothing until a key of the next list turns those on.
constexpr std::string_view kWithoutEffect =
    " is_finetuning allow_subsequent_nan_losses bidirectional_stacked_forecast_lstm"
    " cache_validation_data commit_hash dev_mode embedding_activation embedding_dropout"
    " embedding_hiddens forecast_hidden_size forecast_network"
    " hindcast_hidden_size img_log_dir log_interval log_n_figures log_tensorboard mamba_d_conv"
    " mamba_d_state mamba_expand n_distributions n_samples"
    " n_taus negative_sample_handling negative_sample_max_retries num_workers number_of_basins"
    " ode_method ode_num_unfolds ode_random_freq_lower_bound package_version"
    " rating_curve_file save_all_output"
    " save_git_diff save_train_data save_validation_results shared_mtslstm state_handoff_network"
    " tau_down tau_up train_dir transfer_mtslstm_states transformer_dim_feedforward"
    " transformer_dropout transformer_nheads transformer_nlayers transformer_positional_dropout"
    " transformer_positional_encoding_type umal_extend_batch verbose ";

/// These keys change the results, so they are accepted only when they are off.
constexpr std::string_view kUnsupported =
    " additional_feature_files autoregressive_inputs custom_normalization duplicate_features"
    " dynamics_embedding evolving_attributes forecast_inputs forecast_overlap"
    " forecast_seq_length hindcast_inputs hydroatlas_attributes lagged_features mass_inputs"
    " mc_dropout nan_handling_method no_loss_frequencies per_basin_test_periods_file"
    " per_basin_train_periods_file per_basin_validation_periods_file"
    " random_holdout_from_dynamic_features static_inputs statics_embedding timestep_counter"
    " train_data_file use_basin_id_encoding use_frequencies ";

/// These keys change only training, so an evaluation accepts them too.
constexpr std::string_view kUnsupportedInTraining =
    " continue_from_epoch is_continue_training regularization target_noise_std ";

/// What a fine-tuning does not inherit from its base run.
constexpr std::string_view kOfOneRun =
    " checkpoint_path continue_from_epoch device experiment_name is_continue_training run_dir ";

bool lists(std::string_view keys, const std::string& key) {
  return keys.find(" " + key + " ") != std::string_view::npos;
}

/// Hands out the file's settings, except those that a flag overrides.
class Config {
 public:
  Config(const std::string& path, const CommandLine& flags)
      : path_(path), flags_(flags), settings_(read_settings(path)) {}

  /// The setting is unset if the file lacks the key.
  Setting operator[](const std::string& key) {
    asked_for_.insert(key);
    const auto found = std::ranges::find(settings_, key, &Setting::key);
    return found == settings_.end() ? Setting{path_, key} : *found;
  }

  std::optional<Setting> optional(const std::string& key, const std::string& flag) {
    Setting setting = (*this)[key];
    return flags_.has(flag) ? std::nullopt : std::optional(std::move(setting));
  }

  /// A missing key is reported by `finish`, after a misspelt key that may be the cause.
  std::optional<Setting> required(const std::string& key, const std::string& flag) {
    std::optional<Setting> setting = optional(key, flag);
    if (!setting || setting->is_set()) return setting;
    missing_.push_back(fmt::format("{} (or pass {})", key, flag));
    return std::nullopt;
  }

  /// Takes the keys that this file lacks from another.
  void inherit(const fs::path& file) {
    for (const Setting& setting : read_settings(file)) {
      const bool is_own = std::ranges::count(settings_, setting.key, &Setting::key) > 0;
      if (!is_own && !lists(kOfOneRun, setting.key)) settings_.push_back(setting);
    }
  }

  /// The key's older name, if the file uses that.
  std::string spelling(const std::string& key, const std::string& older) {
    const bool has_older = (*this)[older].is_set();
    return !(*this)[key].is_set() && has_older ? older : key;
  }

  void refuse_if_on(std::string_view keys) const {
    for (const Setting& setting : settings_) {
      if (!lists(keys, setting.key) || setting.is_off()) continue;
      setting.fail("this would change the results, and is not supported. Remove it.");
    }
  }

  void finish() const {
    for (const Setting& setting : settings_) {
      const std::string& key = setting.key;
      if (asked_for_.contains(key) || lists(kWithoutEffect, key) || lists(kUnsupported, key) ||
          lists(kUnsupportedInTraining, key))
        continue;
      setting.fail("there is no such key. Check its spelling, or remove it.");
    }
    if (missing_.empty()) return;
    throw reprise::Error(fmt::format("{}: set {}.", path_, fmt::join(missing_, ", ")));
  }

 private:
  std::string path_;
  const CommandLine& flags_;
  std::vector<Setting> settings_;
  std::set<std::string> asked_for_;
  std::vector<std::string> missing_;
};

std::string date_of(const Setting& setting) {
  if (!setting.is_set()) return "";
  const auto date = reprise::data::Date::parse(setting.text(), reprise::data::DateOrder::day_first);
  if (!date) setting.fail(fmt::format("\"{}\" is not a date as DD/MM/YYYY.", setting.text()));
  return to_string(*date);
}

/// A finished run's paths are relative to where it was started, which is usually one of these.
std::vector<fs::path> folders_above_run(const Options& options) {
  std::vector<fs::path> folders;
  if (options.base_run.empty()) return folders;
  for (fs::path folder = fs::canonical(options.base_run); folder.has_relative_path();) {
    folder = folders.emplace_back(folder.parent_path());
  }
  return folders;
}

std::string find_data(const Setting& setting, const Options& options) {
  if (options.base_run.empty()) return setting.text();
  const auto holds_data = [&](const fs::path& folder) {
    std::error_code ignored;
    return options.dataset == "camels_us" ? reprise::data::is_camels_us(folder)
                                          : fs::exists(folder, ignored);
  };
  if (holds_data(setting.text())) return setting.text();
  for (const fs::path& above : folders_above_run(options)) {
    if (holds_data(above / setting.text())) return (above / setting.text()).lexically_normal();
  }
  setting.fail(fmt::format("the data are not in \"{}\". Pass --data.", setting.text()));
}

/// In the working folder, as NeuralHydrology has it; failing that, with the data or the file.
std::string find_basin_file(const Setting& setting, const Options& options) {
  if (!setting.is_set()) return "";
  std::vector<fs::path> folders{"", options.run.data, fs::path(options.config).parent_path()};
  std::ranges::copy(folders_above_run(options), std::back_inserter(folders));
  for (const fs::path& folder : folders) {
    if (std::error_code ignored; fs::exists(folder / setting.text(), ignored)) {
      return folder / setting.text();
    }
  }
  // A run of ours keeps its lists, and may have been moved.
  const fs::path kept =
      options.base_run / fs::path("train_data") / fs::path(setting.text()).filename();
  return !options.base_run.empty() && fs::exists(kept) ? kept.string() : setting.text();
}

void read_part(Config& config, PartOptions& part, const Options& options) {
  const std::string flag = "--" + part.name;
  if (const auto file = config.optional(part.name + "_basin_file", flag + "-basins")) {
    part.basin_file = find_basin_file(*file, options);
  }
  if (const auto start = config.optional(part.name + "_start_date", flag + "-start")) {
    part.start = date_of(*start);
  }
  if (const auto end = config.optional(part.name + "_end_date", flag + "-end")) {
    part.end = date_of(*end);
  }
}

void read_data(Config& config, Options& options, bool only_predicts) {
  bool has_files = !only_predicts;
  if (const auto dataset = config.optional("dataset", "--dataset"); dataset && dataset->is_set()) {
    const std::string name = dataset->choice("camels_us|caravan|csv|generic|generated");
    has_files &= name != "generated";
    if (has_files) options.dataset = name;
  }
  if (!has_files) {
    config["data_dir"];
  } else if (const auto folder = config.required("data_dir", "--data")) {
    options.run.data = find_data(*folder, options);
  }
  if (const auto forcings = config.optional("forcings", "--forcings")) {
    options.forcings = forcings->texts();
  }
  if (const auto inputs = config.required("dynamic_inputs", "--inputs")) {
    options.inputs = inputs->texts();
    if (options.inputs.empty()) inputs->fail("name at least one.");
  }
  const std::string attributes_key = config.spelling("static_attributes", "camels_attributes");
  if (const auto attributes = config.optional(attributes_key, "--attributes")) {
    options.attributes = attributes->texts();
  }
  const std::string targets_key = config.spelling("target_variables", "target_variable");
  config[targets_key];
  const auto targets =
      options.targets.empty() ? config.required(targets_key, "--target") : std::nullopt;
  if (targets) options.targets = targets->texts();
  if (targets && options.targets.empty()) targets->fail("name at least one.");
  if (const auto clipped = config.optional("clip_targets_to_zero", "--clip-to-zero")) {
    options.clipped_targets = clipped->texts();
    for (const std::string& name : options.clipped_targets) {
      if (targets && std::ranges::count(options.targets, name) == 0)
        clipped->fail("\"" + name + "\" is not the target.");
    }
    options.clip_to_zero =
        !options.targets.empty() &&
        std::ranges::all_of(options.targets, [&](const auto& name) { return options.clips(name); });
  }
  if (const Setting weights = config["target_loss_weights"]; weights.is_set()) {
    for (const Setting& weight : weights.items)
      options.target_weights.push_back(weight.number(0, 1e6));
    if (options.target_weights.size() != options.targets.size())
      weights.fail("give one for each target.");
  }
  for (PartOptions* part : {&options.train, &options.validation, &options.test}) {
    read_part(config, *part, options);
  }
}

void read_model(Config& config, Options& options) {
  if (const auto size = config.required("hidden_size", "--hidden")) {
    options.hidden = size->whole(1, 1 << 20);
  }
  if (const auto days = config.required("seq_length", "--seq-length")) {
    options.seq_length = days->whole(1, 1 << 20);
  }
  if (const auto days = config.required("predict_last_n", "--predict-last-n")) {
    options.predict_last_n = days->whole(1, 1 << 20);
  }
  if (const auto bias = config.optional("initial_forget_bias", "--forget-bias")) {
    options.forget_bias = bias->is_set() ? bias->number(-1e6, 1e6) : NAN;
  }
  if (const auto dropout = config.optional("output_dropout", "--dropout")) {
    options.dropout = dropout->is_set() ? dropout->number(0, 1) : 0;
  }
  if (const auto name = config.optional("output_activation", "--activation")) {
    options.activation = name->is_set() ? name->choice("linear|relu|softplus") : "linear";
  }
}

void read_rates(const Setting& rates, Options& options) {
  if (rates.kind != Setting::Kind::map) {
    options.run.lr = rates.number(0, 1e6);
    return;
  }
  std::map<std::int64_t, double>& by_epoch = options.later_rates;
  for (std::size_t i = 0; i < rates.items.size(); i += 2) {
    const std::int64_t epoch = rates.items[i].whole(0, kMost);
    if (!by_epoch.emplace(epoch, rates.items[i + 1].number(0, 1e6)).second) {
      rates.fail(fmt::format("epoch {} has two rates.", epoch));
    }
  }
  if (by_epoch.empty() || by_epoch.begin()->first > 1) rates.fail("give a rate for epoch 0.");
  options.run.lr = options.rate_in(1);
}

/// For a count that turns its feature off when it is unset or below 1.
std::int64_t count_of(const Setting& setting) {
  return setting.is_off() ? 0 : std::max<std::int64_t>(setting.whole(-kMost, kMost), 0);
}

void read_training(Config& config, Options& options) {
  if (const auto loss = config.required("loss", "--loss"))
    options.loss = loss->choice("nse|mse|rmse");
  if (const auto optimizer = config.required("optimizer", "--optimizer")) {
    options.optimizer = optimizer->choice("adam|adamw");
  }
  if (const auto rates = config.required("learning_rate", "--lr")) read_rates(*rates, options);
  if (const auto size = config.required("batch_size", "--batch-size")) {
    options.loader.batch_size = size->whole(1, 1 << 30);
  }
  if (const auto epochs = config.required("epochs", "--epochs")) {
    options.run.epochs = epochs->whole(0, kMost);
  }
  if (const auto norm = config.optional("clip_gradient_norm", "--max-gradient-norm")) {
    options.max_gradient_norm = norm->is_off() ? 0 : norm->number(0, 1e30);
  }
  if (const auto steps = config.optional("max_updates_per_epoch", "--steps-per-epoch")) {
    options.steps_per_epoch = count_of(*steps);
  }
  if (const auto epochs = config.optional("validate_every", "--validate-every")) {
    options.validate_every = count_of(*epochs);
  }
  if (const auto basins = config.optional("validate_n_random_basins", "--validation-sample")) {
    options.validation_sample = count_of(*basins);
  }
}

/// The settings of a feature that is off are accepted, and not read.
void read_monitors(Config& config, Options& options) {
  const auto setting = [&](const char* feature, const char* key, const char* flag) {
    config[key];
    return config[feature].is_off() ? std::nullopt : config.required(key, flag);
  };
  if (const auto patience = setting("early_stopping", "patience_early_stopping", "--patience")) {
    options.run.patience = patience->whole(1, kMost);
  }
  if (const auto epochs =
          setting("early_stopping", "minimum_epochs_before_early_stopping", "--min-epochs")) {
    options.min_epochs = epochs->whole(0, kMost);
  }
  if (const auto factor =
          setting("dynamic_learning_rate", "factor_dynamic_learning_rate", "--plateau-factor")) {
    options.plateau_factor = factor->number(1e-6, 1);
  }
  if (const auto patience = setting("dynamic_learning_rate", "patience_dynamic_learning_rate",
                                    "--plateau-patience")) {
    options.plateau_patience = patience->whole(0, kMost);
  }
}

/// Where the weights come from. A finished run's own configuration has been through this already.
void read_start(Config& config, Options& options) {
  const Setting base = config["base_run_dir"], weights = config["checkpoint_path"];
  const auto modules = config.optional("finetune_modules", "--finetune-modules");
  if (modules && !modules->is_off()) options.finetune_modules = modules->texts();
  if (!options.run_dir.empty()) return;
  if (options.run.load.empty() && !weights.is_off()) options.run.load = weights.text();
  if (options.finetune_modules.empty() || base.is_off()) return;
  const fs::path file = fs::path(base.text()) / "config.yml";
  if (!fs::exists(file))
    base.fail(fmt::format("there is no {}. Name the folder of one run.", file.string()));
  config.inherit(file);
  options.base_run = base.text();
  if (options.run.load.empty()) options.run.load = weights_of_run(options.base_run);
}

/// People leave the seed out so that the members of an ensemble differ. But a run that resumes
/// needs the one that it began with, so then its folder decides.
std::int64_t any_seed(const RunOptions& run) {
  const std::size_t bits =
      run.resume.empty() ? std::random_device()()
                         : fs::hash_value(fs::weakly_canonical(fs::absolute(run.resume) / "seed"));
  return static_cast<std::int64_t>(bits % 1'000'000);
}

void read_run(Config& config, Options& options) {
  // Where a finished run was trained says nothing about this machine.
  if (const auto device = config.optional("device", "--device");
      device && device->is_set() && options.run_dir.empty()) {
    options.run.device = device->text();
    try {
      reprise::Device::parse(options.run.device);
    } catch (const reprise::Error& error) {
      device->fail(fmt::format("{} To run elsewhere, pass --device.", error.what()));
    }
  }
  if (const auto seed = config.optional("seed", "--seed")) {
    options.run.seed = seed->is_set() ? seed->whole(0, std::numeric_limits<std::int64_t>::max())
                                      : any_seed(options.run);
  }
  if (const auto metrics = config.optional("metrics", "--metrics")) {
    // They may be listed by target. Every target gets them all.
    if (metrics->kind != Setting::Kind::map) options.metrics = metrics->texts();
    for (std::size_t i = 1; metrics->kind == Setting::Kind::map && i < metrics->items.size();
         i += 2) {
      std::ranges::copy(metrics->items[i].texts(), std::back_inserter(options.metrics));
    }
  }
  if (const auto epochs = config.optional("save_weights_every", "--save-every")) {
    options.save_every = epochs->is_set() ? count_of(*epochs) : 1;
  }
  if (const Setting name = config["experiment_name"]; !name.is_off()) {
    options.experiment = name.text();
  }
  if (const Setting folder = config["run_dir"]; !folder.is_off() && options.run_dir.empty()) {
    options.run_folder = folder.text();
  }
}

}  // namespace

void apply_config(Options& options, const CommandLine& flags) {
  Config config(options.config, flags);
  read_start(config, options);
  // These come first, since they explain why other keys have a form that is refused.
  if (const auto model = config.optional("model", "--model"); model && model->is_set()) {
    options.model = model->choice("cudalstm|gru|ealstm");
  }
  if (const Setting head = config["head"]; head.is_set()) head.choice("regression");
  config.refuse_if_on(kUnsupported);

  const bool only_predicts =
      options.run.only_predicts() && !flags.has("--epochs") && options.base_run == options.run_dir;
  read_data(config, options, only_predicts);
  read_model(config, options);
  read_training(config, options);
  read_monitors(config, options);
  read_run(config, options);
  if (only_predicts) options.run.epochs = 0;
  if (options.run.epochs > 0) config.refuse_if_on(kUnsupportedInTraining);
  config.finish();
}

}  // namespace examples::runoff
