// Each flag's name, range and help.
#include "options.h"

namespace examples::gcn {

void Options::add_to(CommandLine& flags) {
  run.add_to(flags);
  flags.set_role(Role::model);
  flags.add_choice("--conv", conv, "gcn|sage|gat", "The kind of layer");
  flags.add("--heads", heads, 1, 1 << 20, "For gat: the heads that share each hidden layer");
  flags.add("--hidden", hidden, 1, 1 << 20, "The width of each hidden layer");
  flags.add("--layers", layers, 1, 1000, "The number of graph convolutions");
  flags.add_choice("--normalize", normalize, "auto|rows|none",
                   "Divide each node's features by their sum; auto does so for word counts");
  flags.set_role(Role::future);
  flags.add("--dropout", dropout, 0, 1, "On the input and after each hidden layer");
  flags.add("--weight-decay", weight_decay, 0, 1e6, "On the first layer");
  flags.add_choice("--aggregate", aggregate, "csr|scatter",
                   "For gcn: row by row, or over the edge list");
  flags.add_switch("--whole-graph", whole_graph,
                   "Also compute the rows that the loss does not read");
  add_generated_size(flags, "--nodes", nodes, 21, 100'000'000, "The size of the generated graph");
  files.add_to(flags);
}

}  // namespace examples::gcn
