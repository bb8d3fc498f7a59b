// A model together with its data, its scaler and its folder of results.
#pragma once

#include <cstdint>
#include <filesystem>

#include "common/fingerprint.h"
#include "common/saved_model.h"
#include "evaluation.h"

namespace examples::runoff {

/// What training and evaluation share.
struct Experiment {
  const Options& options;
  const Task& task;
  const Scaler& scaler;
  Model& model;
  reprise::Device device;
  std::filesystem::path output;  ///< Empty if no files are written.
  bool is_run_folder = false;    ///< Whether `output` gets NeuralHydrology's files too.

  /// The weights, the scaler and the settings, in one file.
  void save(const std::filesystem::path& file) const;
  /// Saves into `output`, under NeuralHydrology's kind of name.
  void save_epoch(std::int64_t epoch) const;
  /// Saves the weights as the run's best, or removes those that an earlier stop had left.
  void save_best(bool is_best) const;
  /// Writes the configuration and the scaler of a run folder.
  void describe_run() const;
  /// Adds all that the training windows are cut from.
  void add_training_data(Fingerprint& print) const;
};

/// Reads the files as the saved model's were read, where no flag says otherwise.
void adopt_reading(const SavedModel& saved, const CommandLine& flags, Options& options);

/// The part with only `count` of its basins, or with all if that is 0.
Part sample_of(const Part& part, std::int64_t count, reprise::Generator& generator);

}  // namespace examples::runoff
