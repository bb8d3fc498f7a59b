// The flags of `text`, and their defaults.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../model.h"
#include "common/command_line.h"
#include "common/csv_flags.h"
#include "common/run_options.h"

namespace examples::text {

/// The flags that say how to read one file.
struct FileFlags {
  std::string label_column, id_column;
  std::vector<std::string> text_columns;
  CsvFlags csv;

  /// `prefix` is "--" or "--test-".
  void add_to(CommandLine& flags, const std::string& prefix, const std::string& file);
  reprise::data::LabeledTextOptions options() const;
};

/// The defaults are the preset "quick".
struct Options {
  RunOptions run{.epochs = 4, .lr = 1e-3};
  LoaderFlags loader;
  std::string preset = "quick";
  std::string test, vocab, predict, pretrained;
  FileFlags train_file, test_file;
  std::string test_labels = "auto";
  std::string letter_case = "auto";
  std::int64_t rows = 2000;
  Architecture architecture{.max_length = 64,
                            .width = 128,
                            .feedforward = 512,
                            .heads = 4,
                            .layers = 2,
                            .embedding_stddev = 0.02};
  std::string softmax = "ordinary";
  std::int64_t warmup_steps = 100;
  std::int64_t epoch_size = 0;
  std::int64_t validation_size = 0;
  double label_smoothing = 0;

  void add_to(CommandLine& flags);
  /// Gives the preset's values to what no flag has set, and the test file the training file's
  /// flags.
  void complete(const CommandLine& flags);
  /// Likewise with the defaults for fine-tuning a model of these sizes.
  void fine_tune(const Architecture& sizes, const CommandLine& flags);
};

}  // namespace examples::text
