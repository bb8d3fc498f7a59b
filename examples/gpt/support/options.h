// The flags of `gpt`, and their defaults.
#pragma once

#include <cstdint>
#include <string>

#include "../generation.h"
#include "common/command_line.h"
#include "common/run_options.h"

namespace examples::gpt {

struct Options {
  RunOptions run{.epochs = 1, .lr = 2e-3};
  LoaderFlags loader{.batch_size = 8};
  std::string pretrained, tokenizer, encoding;
  Config sizes{.width = 128, .heads = 4, .layers = 4};
  std::int64_t context = 128;
  std::int64_t sentences = 8000;

  std::string prompt;
  std::int64_t tokens = 40;
  Sampling sampling{.top_k = 50};

  void add_to(CommandLine& flags);
};

}  // namespace examples::gpt
