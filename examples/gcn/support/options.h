// The flags of `gcn`, and their defaults.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/command_line.h"
#include "common/run_options.h"
#include "dataset.h"

namespace examples::gcn {

struct Options {
  RunOptions run{.epochs = 200, .lr = 0.01};
  std::string conv = "gcn";
  std::int64_t heads = 4;
  std::int64_t hidden = 16;
  std::int64_t layers = 2;
  double dropout = 0.5;
  double weight_decay = 5e-4;
  std::string aggregate = "csr";
  std::string normalize = "auto";
  bool whole_graph = false;
  std::string neighbors;
  LoaderFlags loader{.batch_size = 1024};
  std::int64_t nodes = 2708;
  FileFlags files;

  void add_to(CommandLine& flags);
  /// The numbers of --neighbors. There are none without that flag.
  std::vector<std::int64_t> fanouts() const;
};

}  // namespace examples::gcn
