// Turns the features and edges that a graph reader has collected into tensors.
#include "datasets/graphs/builders.h"

#include <algorithm>
#include <span>
#include <utility>

#include "reprise/core/creation.h"

namespace reprise::detail {

std::variant<Tensor, SparseMatrix> FeatureBuilder::build() const {
  const std::int64_t rows = std::ssize(offsets_) - 1;
  if (10 * std::ssize(values_) < rows * width_) {
    return SparseMatrix::from_csr(tensor(offsets_), tensor(columns_), tensor(values_),
                                  {rows, width_});
  }
  Tensor dense = zeros({rows, width_});
  const std::span<float> elements = dense.span<float>();
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t entry = offsets_[row]; entry < offsets_[row + 1]; ++entry) {
      elements[row * width_ + columns_[entry]] += values_[entry];
    }
  }
  return dense;
}

std::optional<Edge> make_undirected(std::vector<Edge>& edges) {
  const std::size_t given = edges.size();
  edges.reserve(2 * given);
  for (std::size_t i = 0; i < given; ++i) {
    edges.push_back({edges[i].target, edges[i].source, edges[i].weight});
  }
  const auto ends = [](const Edge& edge) { return std::pair(edge.source, edge.target); };
  std::ranges::sort(edges, {}, ends);

  const auto conflict = std::ranges::adjacent_find(edges, [&](const Edge& a, const Edge& b) {
    return ends(a) == ends(b) && a.weight != b.weight;
  });
  if (conflict != edges.end()) return *conflict;
  edges.erase(std::ranges::unique(edges, {}, ends).begin(), edges.end());
  return std::nullopt;
}

Tensor citation_edge_index(std::vector<Edge> edges) {
  std::erase_if(edges, [](const Edge& edge) { return edge.source == edge.target; });
  make_undirected(edges);
  return edge_index(edges);
}

Tensor edge_index(const std::vector<Edge>& edges) {
  Tensor index = empty({2, edges.size()}, {.dtype = DType::int64});
  const std::span<std::int64_t> ends = index.span<std::int64_t>();
  std::ranges::transform(edges, ends.begin(), &Edge::source);
  std::ranges::transform(edges, ends.begin() + std::ssize(edges), &Edge::target);
  return index;
}

Tensor edge_weights(const std::vector<Edge>& edges) {
  Tensor weights = empty({edges.size()});
  std::ranges::transform(edges, weights.span<float>().begin(), &Edge::weight);
  return weights;
}

}  // namespace reprise::detail
