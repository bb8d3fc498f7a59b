// Each flag's name, range and help.
#include "options.h"

#include <algorithm>
#include <iterator>
#include <sstream>

namespace examples::gcn {
namespace {

/// Those of "15,10", or none if the text is anything else.
std::vector<std::int64_t> numbers_in(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  const std::vector<std::int64_t> numbers(std::istream_iterator<std::int64_t>(words), {});
  const bool are_counts =
      std::ranges::all_of(numbers, [](std::int64_t n) { return n > 0 || n == -1; });
  return words.eof() && are_counts ? numbers : std::vector<std::int64_t>();
}

}  // namespace

std::vector<std::int64_t> Options::fanouts() const { return numbers_in(neighbors); }

void Options::add_to(CommandLine& flags) {
  run.add_to(flags);
  run.add_prediction_flags(flags, "The graph");
  flags.set_role(Role::free);
  flags.add("--embeddings", run.embeddings, "FILE",
            "Write a CSV of what the last layer reads of each node");
  flags.set_role(Role::model);
  flags.add_choice("--conv", conv, "gcn|sage|gat", "The kind of layer");
  flags.add("--heads", heads, 1, 1 << 20, "For gat: the heads that share each hidden layer");
  flags.add("--hidden", hidden, 1, 1 << 20, "The width of each hidden layer");
  flags.add("--layers", layers, 1, 1000, "The number of graph convolutions");
  flags.add_choice("--normalize", normalize, "auto|rows|standard|none",
                   "Divide each node's features by their sum, as auto does for word counts, or "
                   "standardise a CSV's columns");
  flags.set_role(Role::future);
  flags.add("--dropout", dropout, 0, 1, "On the input and after each hidden layer");
  flags.add("--weight-decay", weight_decay, 0, 1e6, "On the first layer");
  flags.add_choice("--aggregate", aggregate, "csr|scatter",
                   "For gcn: row by row, or over the edge list");
  flags.add_switch("--whole-graph", whole_graph,
                   "Also compute the rows that the loss does not read");
  flags.set_role(Role::settled);
  flags.add_checked(
      "--neighbors", neighbors, "N,N,...",
      [](const std::string& text) { return text.empty() || !numbers_in(text).empty(); },
      "Train on sampled batches, with so many neighbours for each layer, or -1 for all");
  loader.add_to(flags);
  flags.forbid_together("--neighbors", "--whole-graph",
                        "a step takes either a sample or the whole graph");
  add_generated_size(flags, "--nodes", nodes, 21, 100'000'000, "The size of the generated graph");
  files.add_to(flags);
}

}  // namespace examples::gcn
