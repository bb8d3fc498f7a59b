// The flags that all examples share: device, epochs, seed, files and data loading.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "common/command_line.h"
#include "common/stall_watch.h"
#include "common/stop_signals.h"
#include "reprise/core/group.h"
#include "reprise/data/loader_options.h"
#include "reprise/kernels/device.h"

namespace examples {

void add_device_flag(CommandLine& command_line, std::string& device);

/// A flag that sizes the generated data. Beside --data it would do nothing, and is refused.
void add_generated_size(CommandLine& command_line, const std::string& flag, std::int64_t& value,
                        std::int64_t least, std::int64_t most, const std::string& help);

using reprise::distributed::Group;

/// Throws, naming the flag, if no file can be made there. An empty path passes.
void check_output_path(const char* flag, const std::filesystem::path& path);
void check_weights_path(const char* flag, const std::filesystem::path& path);

/// The flags that every example has.
struct RunOptions {
  std::string data;
  std::string device = "auto";
  std::string precision = "auto";
  bool deterministic = false;
  std::int64_t threads = 0;
  std::int64_t epochs = 1;
  std::int64_t max_steps = 0;
  double lr = 1e-3;
  std::int64_t seed = 0;
  bool eager = false;
  std::string load, save, profile, json;
  std::string resume, log;
  double checkpoint_every = 60;
  bool check_nan = false;
  double rank_timeout = 600;
  std::string predict_on, predictions;
  std::string embeddings;  ///< The examples on graphs add its flag.
  std::int64_t patience = 0;

  // These are no flags: `run_job` sets them.
  const CommandLine* flags = nullptr;
  StallWatch stall_watch;
  Group group;
  /// From the start of training until the results are written, so that no signal loses them.
  mutable std::shared_ptr<StopSignals> held_signals;

  void add_to(CommandLine& command_line);
  /// --predict-on, --predictions and --patience. `input` says what the first one takes.
  void add_prediction_flags(CommandLine& command_line, const std::string& input);

  /// Whether the run has a model and inputs, and no data to train or test on.
  bool only_predicts() const { return !predict_on.empty() && !load.empty() && data.empty(); }
  /// Where this rank writes the predictions for the test split. Empty if it writes none.
  std::string test_predictions() const { return leads() && predict_on.empty() ? predictions : ""; }
  /// The ranks that share the test split. Where it is written in order, each takes all of it.
  Group testing_group() const {
    return predictions.empty() || !predict_on.empty() ? group : Group();
  }

  /// Whether this is the rank that prints, and writes files.
  bool leads() const { return group.rank() == 0; }
  /// Whether it is this rank that writes --save.
  bool saves() const { return leads() && !save.empty(); }
  /// The checkpoint's path, which is empty without --resume.
  std::filesystem::path checkpoint() const;

  /// Applies the settings and the seed, prints the banner, and returns the device. It also checks
  /// that the results can be written, so that no run is lost for a mistyped folder.
  reprise::Device start() const;
  /// For a run that only evaluates, and so would not read the checkpoint.
  void refuse_resume() const;
};

/// The flags of an example that trains on mini-batches.
struct LoaderFlags {
  std::int64_t batch_size = 32;
  std::string workers = "auto";

  void add_to(CommandLine& command_line);

  /// Loader options for batches in order, on that device.
  reprise::data::LoaderOptions options_for(reprise::Device device) const;
  /// Loader options for this rank's shard of the batches, in another order in each epoch.
  reprise::data::LoaderOptions for_training(reprise::Device device, const RunOptions& run) const;
};

/// For evaluation: this rank's part of what `loading` reads from so many samples. Unlike a shard it
/// may be empty, since the ranks need not take the same number of steps.
reprise::data::LoaderOptions own_part(reprise::data::LoaderOptions loading, std::int64_t samples,
                                      const Group& group);

}  // namespace examples
