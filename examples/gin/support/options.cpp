// Each flag's name, range and help.
#include "options.h"

namespace examples::gin {

void Options::add_to(CommandLine& flags) {
  run.add_to(flags);
  run.add_prediction_flags(flags, "The graphs (a set in the TU format)");
  loader.add_to(flags);
  flags.add("--embeddings", run.embeddings, "FILE",
            "Write a CSV of what the last convolution makes of each node");
  flags.set_role(Role::model);
  flags.add_choice("--normalize", normalize, "auto|standard|none",
                   "Of the nodes' attributes; auto standardises them for a new model");
  flags.add("--hidden", model.hidden, 1, 1 << 20, "The width of each layer");
  flags.add("--layers", model.layers, 1, 1000, "The number of graph convolutions");
  flags.set_role(Role::future);
  flags.add("--dropout", model.dropout, 0, 1, "Before the last linear layer");
  add_generated_size(flags, "--graphs", graphs, 10, 10'000'000,
                     "The number of generated molecules");
}

}  // namespace examples::gin
