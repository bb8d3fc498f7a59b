// The flags of `trajectory`, and their defaults.
#pragma once

#include <cstdint>
#include <string>

#include "../model.h"
#include "common/command_line.h"
#include "common/csv_flags.h"
#include "common/run_options.h"
#include "dataset.h"

namespace examples::trajectory {

struct Options {
  RunOptions run{.epochs = 72, .lr = 1e-3};
  LoaderFlags loader{.batch_size = 32};
  std::string validation;
  ReadOptions reading;
  CsvFlags csv;
  std::int64_t memory_cache_mb = 2048;
  std::int64_t phase_epochs = 36, decay_after = 32;
  bool zero_state = false;
  std::string svg;
  std::int64_t svg_scene = 0;
  std::int64_t scenes = 1024;
  std::string write_scenes;

  void add_to(CommandLine& flags);

  InitialState initial_state() const {
    return zero_state ? InitialState::zero : InitialState::random;
  }
};

}  // namespace examples::trajectory
