// Declares the shared flags, and applies them to the library and to data loaders.
#include "common/run_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <thread>
#include <utility>
#include <vector>

#include "common/output_files.h"
#include "reprise/core/machine.h"
#include "reprise/core/random.h"
#include "reprise/kernels/settings.h"

namespace examples {
namespace {

bool names_a_device(const std::string& text) {
  constexpr std::string_view kNumbered = "cuda:";
  if (!text.starts_with(kNumbered)) return text == "auto" || text == "cpu" || text == "cuda";
  return text != kNumbered &&
         text.find_first_not_of("0123456789", kNumbered.size()) == std::string::npos;
}

bool names_workers(const std::string& text) {
  return text == "auto" || (!text.empty() && text.size() <= 3 &&
                            text.find_first_not_of("0123456789") == std::string::npos);
}

/// A launcher that does not bind its ranks leaves each to think that all the cores are its own.
int threads_for_a_rank(const Group& group) {
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / group.local_size();
  return std::clamp(share, 1, reprise::num_threads());
}

reprise::Device device_named(const std::string& name, const Group& group) {
  const reprise::Device device = reprise::Device::parse(name);
  const bool has_number = name.find(':') != std::string::npos;
  return device.is_cuda() && !has_number ? group.best_device() : device;
}

void check_predicting(const RunOptions& run) {
  if (!run.predict_on.empty()) {
    if (run.predictions.empty() && run.embeddings.empty())
      throw reprise::Error("--predict-on needs --predictions FILE.");
    if (run.load.empty() && run.data.empty()) {
      throw reprise::Error("--predict-on needs a model. Pass --load, or --data to train one.");
    }
    if (!std::filesystem::exists(run.predict_on)) {
      throw reprise::Error(
          fmt::format("--predict-on {}: there is no such file or folder.", run.predict_on));
    }
  }
  if (run.only_predicts()) run.refuse_resume();
  for (const auto& [flag, path] :
       {std::pair("--predictions", run.predictions), {"--embeddings", run.embeddings}}) {
    check_output_path(flag, path);
    for (const FlagState& other : run.flags->states()) {
      std::error_code ignored;
      if (other.flag == flag || !std::filesystem::is_regular_file(path, ignored) ||
          !std::filesystem::equivalent(other.text, path, ignored)) {
        continue;
      }
      throw reprise::Error(fmt::format("{} {}: it would replace the file of {}. Name another.",
                                       flag, path, other.flag));
    }
  }
}

}  // namespace

void add_device_flag(CommandLine& command_line, std::string& device) {
  command_line.add_checked("--device", device, "auto|cpu|cuda[:N]", names_a_device,
                           "auto takes a GPU if there is one");
}

void add_generated_size(CommandLine& command_line, const std::string& flag, std::int64_t& value,
                        std::int64_t least, std::int64_t most, const std::string& help) {
  command_line.set_role(Role::settled);
  command_line.add(flag, value, least, most, help);
  command_line.forbid_together(flag, "--data", "it sizes only generated data");
}

void check_output_path(const char* flag, const std::filesystem::path& path) {
  if (path.empty()) return;
  if (std::filesystem::is_directory(path)) {
    throw reprise::Error(
        fmt::format("{} {}: that is a folder. Name a file in it.", flag, path.string()));
  }
  if (path.has_parent_path() && !std::filesystem::is_directory(path.parent_path())) {
    throw reprise::Error(fmt::format("{} {}: there is no folder {}. Create it first.", flag,
                                     path.string(), path.parent_path().string()));
  }
  try {
    Replacement::check_possible(path);
  } catch (const reprise::Error& error) {
    throw reprise::Error(fmt::format("{} {}", flag, error.what()));
  }
}

void check_weights_path(const char* flag, const std::filesystem::path& path) {
  if (path.extension() == ".npy") {
    throw reprise::Error(fmt::format("{} {}: an .npy file holds one array. End the name in .npz.",
                                     flag, path.string()));
  }
  check_output_path(flag, path);
}

void RunOptions::add_to(CommandLine& command_line) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  command_line.set_role(Role::future);
  command_line.add("--lr", lr, 0, 1e6, "The learning rate");
  command_line.set_role(Role::settled);
  command_line.add("--seed", seed, 0, kMost, "Of the weights, dropout and the order of batches");
  command_line.set_role(Role::free);
  command_line.add("--data", data, "PATH", "The data set. Without it, one is generated");
  add_device_flag(command_line, device);
  command_line.add_choice("--precision", precision, "auto|fp32|tf32|bf16",
                          "Of products; auto takes REPRISE_PRECISION, or tf32 if a GPU has it");
  command_line.add_switch("--deterministic", deterministic, "Repeat bit for bit on a GPU too");
  command_line.add("--threads", threads, 0, 1024, "CPU threads; 0 for all usable cores");
  command_line.add("--epochs", epochs, 0, kMost, "0 only evaluates");
  command_line.add("--max-steps", max_steps, 0, kMost,
                   "Stop after this many steps; 0 for no limit");
  command_line.add_switch("--eager", eager, "Do not compile the step");
  command_line.add("--load", load, "FILE",
                   "Start from these weights (safetensors, PyTorch or .npz)");
  command_line.add("--save", save, "FILE", "Write the trained weights (safetensors, .pt or .npz)");
  command_line.add("--resume", resume, "DIR",
                   "Keep a checkpoint there, also on Ctrl-C, and go on from it if there is one");
  command_line.add("--checkpoint-every", checkpoint_every, 0, 1e9, "Seconds between checkpoints");
  command_line.add("--log", log, "DIR", "Write the metrics as they come (CSV and TensorBoard)");
  command_line.add_switch("--check-nan", check_nan, "Stop at the first op that makes a NaN; slow");
  command_line.add("--profile", profile, "FILE", "Write a report (.html), or a trace for Perfetto");
  command_line.add("--json", json, "FILE", "Write the results (JSON)");
  command_line.add("--rank-timeout", rank_timeout, 1, 1e9,
                   "Under mpirun: seconds to wait for a rank that does not answer");
}

void RunOptions::add_prediction_flags(CommandLine& command_line, const std::string& input) {
  command_line.set_role(Role::free);
  command_line.add("--predict-on", predict_on, "PATH",
                   input + " to predict for, which need no labels");
  command_line.add("--predictions", predictions, "FILE",
                   "Write a CSV of the predictions for --predict-on, or else for the test split");
  command_line.set_role(Role::settled);
  command_line.add(
      "--patience", patience, 0, 1 << 30,
      "Stop after so many validations without progress, and keep the best weights; 0 never stops");
}

reprise::Device RunOptions::start() const {
  if (leads()) {
    check_predicting(*this);
    check_weights_path("--save", save);
    check_output_path("--profile", profile);
    check_output_path("--json", json);
  }
  if (threads > 0) {
    reprise::set_num_threads(static_cast<int>(threads));
  } else if (group.local_size() > 1) {
    reprise::set_num_threads(threads_for_a_rank(group));
  }
  reprise::set_deterministic(deterministic);
  reprise::manual_seed(seed);
  const reprise::Device chosen = device_named(device, group);
  const char* variable = std::getenv("REPRISE_PRECISION");
  const bool is_unset = precision == "auto" && (variable == nullptr || *variable == '\0');
  const bool defaults_to_tf32 = is_unset && reprise::machine(chosen).has_tf32;
  if (defaults_to_tf32) reprise::set_precision(reprise::Precision::tf32);
  if (precision != "auto") reprise::set_precision(reprise::parse_precision(precision));
  fmt::print("{}\n", reprise::banner(chosen));
  if (defaults_to_tf32) {
    fmt::print("precision: tf32, the default on this GPU; --precision fp32 selects float32\n");
  }
  if (group.size() > 1) {
    fmt::print("ranks: {}, of which {} on this host; each takes a batch in every step\n",
               group.size(), group.local_size());
  }
  return chosen;
}

std::filesystem::path RunOptions::checkpoint() const {
  return resume.empty() ? "" : std::filesystem::path(resume) / "checkpoint.safetensors";
}

void RunOptions::refuse_resume() const {
  if (resume.empty()) return;
  throw reprise::Error(
      "this run trains nothing, so it has nothing to resume. Pass the data and the --epochs of "
      "the run to go on with, or leave --resume out.");
}

void LoaderFlags::add_to(CommandLine& command_line) {
  command_line.set_role(Role::settled);
  command_line.add("--batch-size", batch_size, 1, 1 << 30, "Samples in each step");
  command_line.set_role(Role::free);
  command_line.add_checked("--workers", workers, "auto|N", names_workers,
                           "Threads that make batches; auto follows the step's wait");
}

reprise::data::LoaderOptions LoaderFlags::options_for(reprise::Device device) const {
  return {.batch_size = batch_size,
          .device = device,
          .workers = workers == "auto" ? std::nullopt : std::optional(std::stoi(workers))};
}

reprise::data::LoaderOptions LoaderFlags::for_training(reprise::Device device,
                                                       const RunOptions& run) const {
  reprise::data::LoaderOptions loading = options_for(device);
  loading.shuffle = true;
  loading.seed = run.seed;
  loading.shard = {run.group.rank(), run.group.size()};
  return loading;
}

reprise::data::LoaderOptions own_part(reprise::data::LoaderOptions loading, std::int64_t samples,
                                      const Group& group) {
  if (group.size() == 1) return loading;
  std::int64_t count = loading.subset ? std::ssize(*loading.subset) : samples;
  if (loading.epoch_size) {
    loading.epoch_size = (*loading.epoch_size + group.size() - 1 - group.rank()) / group.size();
    if (loading.epoch_size == 0) {
      loading.epoch_size.reset();
      count = 0;
    }
  }
  std::vector<std::int64_t> part;
  for (std::int64_t i = group.rank(); i < count; i += group.size()) {
    part.push_back(loading.subset ? (*loading.subset)[i] : i);
  }
  loading.subset = std::move(part);
  return loading;
}

}  // namespace examples
