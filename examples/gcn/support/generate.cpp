// Draws the citations and the words of made-up papers.
#include "generate.h"

#include <fmt/format.h>
#include <reprise/reprise.h>

#include <algorithm>
#include <vector>

namespace examples::gcn {
namespace {

using namespace reprise;

constexpr std::int64_t kFields = 7;
constexpr std::int64_t kMostWords = 1433;
constexpr std::int64_t kWordsPerPaper = 18;
constexpr std::int64_t kCitationsPerPaper = 2;
constexpr double kOwnWordShare = 0.25;
constexpr double kOwnCitationShare = 0.75;

/// For each paper, `count` items below `limit`. Item i belongs to field i % kFields, and with the
/// probability `own_share` a choice is confined to the paper's own.
Tensor choose(const Tensor& fields, std::int64_t count, std::int64_t limit, double own_share,
              Generator& generator) {
  const RandomOptions random{.generator = &generator};
  const Shape shape{fields.size(0), count};
  const Tensor own = randint(shape, 0, limit / kFields, random) * kFields + unsqueeze(fields, 1);
  const Tensor any = randint(shape, 0, limit, random);
  return flatten(where(rand(shape, random) < own_share, own, any));
}

Tensor each_repeated(std::int64_t nodes, std::int64_t times) {
  return flatten(expand(unsqueeze(arange(nodes), 1), {nodes, times}));
}

}  // namespace

data::NodeDataset generate_citation_graph(std::int64_t nodes) {
  Generator generator(1);
  std::vector<std::int64_t> fields(nodes);
  for (std::int64_t node = 0; node < nodes; ++node) fields[node] = node % kFields;
  data::NodeDataset dataset{.name = "a generated citation graph", .labels = tensor(fields)};
  for (std::int64_t field = 0; field < kFields; ++field) {
    dataset.class_names.push_back(fmt::format("field {}", field));
  }

  const std::int64_t vocabulary = std::min(kMostWords, nodes);
  const Tensor words = choose(dataset.labels, kWordsPerPaper, vocabulary, kOwnWordShare, generator);
  dataset.features = SparseMatrix::from_coo(each_repeated(nodes, kWordsPerPaper), words,
                                            ones(words.shape()), {nodes, vocabulary});
  const Tensor cited =
      choose(dataset.labels, kCitationsPerPaper, nodes, kOwnCitationShare, generator);
  dataset.edge_index =
      graph::to_undirected(stack({each_repeated(nodes, kCitationsPerPaper), cited}));
  return dataset;
}

}  // namespace examples::gcn
