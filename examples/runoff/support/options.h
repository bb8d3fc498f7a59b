// The flags of `runoff`, and their defaults.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/command_line.h"
#include "common/csv_flags.h"
#include "common/run_options.h"

namespace examples::runoff {

/// The basins and days for training, validation or testing. What is empty is left to the data.
struct PartOptions {
  std::string name;
  std::string basin_file = {};
  std::string start = {}, end = {};  ///< As in 2024-02-29.
};

/// Everything about a run: these defaults, then the configuration file, then the flags.
struct Options {
  RunOptions run{.epochs = 3, .lr = 5e-3};
  LoaderFlags loader{.batch_size = 256};
  std::string config, run_dir;
  /// The finished run that this one starts from: `run_dir`, or the base of a fine-tuning.
  std::string base_run;

  std::string dataset = "auto";
  std::vector<std::string> forcings, inputs, attributes;
  std::string target;  ///< --target, which takes a name with spaces too. It goes to `targets`.
  std::vector<std::string> targets;
  std::string basin_file;
  PartOptions train{"train"}, validation{"validation"}, test{"test"};
  std::string date_column, id_column;
  std::string date_order = "auto";
  CsvFlags csv;
  std::vector<std::string> gap_values = {"-999", "-9999"};
  std::int64_t generated_basins = 8;
  std::int64_t generated_years = 8;

  std::string model = "cudalstm";
  std::int64_t hidden = 64;
  std::int64_t seq_length = 365;
  std::int64_t predict_last_n = 1;
  double forget_bias = 3;  ///< NaN leaves it random.
  double dropout = 0.4;
  std::string activation = "linear";

  std::string loss = "nse";
  std::string optimizer = "adam";
  std::map<std::int64_t, double> later_rates;  ///< They replace `run.lr` from these epochs on.
  double max_gradient_norm = 1;
  std::int64_t steps_per_epoch = 0;
  std::int64_t validate_every = 1;
  std::int64_t validation_sample = 0;
  std::vector<double> target_weights;
  std::vector<std::string> finetune_modules;  ///< Empty trains all.
  std::int64_t min_epochs = 0;
  double plateau_factor = 1;
  std::int64_t plateau_patience = 10;

  bool clip_to_zero = false;
  std::vector<std::string> clipped_targets;  ///< Those that a configuration clips.
  std::vector<std::string> metrics;
  std::string output;
  std::int64_t save_every = 1;
  /// Without `output`, a configured run writes to a new folder of this name in this folder.
  std::string experiment = "run", run_folder = "runs";

  void add_to(CommandLine& flags);

  bool clips(const std::string& name) const;
  /// The learning rate of an epoch. They count from 1.
  double rate_in(std::int64_t epoch) const;
};

}  // namespace examples::runoff
