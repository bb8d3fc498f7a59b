// The flags of `gin`, and their defaults.
#pragma once

#include <cstdint>

#include "../model.h"
#include "common/command_line.h"
#include "common/run_options.h"

namespace examples::gin {

struct Options {
  RunOptions run{.epochs = 100, .lr = 0.01};
  LoaderFlags loader{.batch_size = 128};
  ModelOptions model;
  std::string normalize = "auto";
  std::int64_t graphs = 188;

  void add_to(CommandLine& flags);
};

}  // namespace examples::gin
