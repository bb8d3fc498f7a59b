// Extracts each layer's k-hop subgraph by a breadth-first search from the targets.
#include "reprise/graph/receptive_field.h"

#include <cstdint>
#include <ranges>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"

namespace reprise::graph {
namespace {

using detail::fail;

constexpr const char* kReceptiveField = "ReceptiveField";

/// Nodes in the order in which a breadth-first search against the edges finds them.
class Search {
 public:
  Search(const Graph& graph, const Tensor& targets)
      : offsets_(graph.adjacency().row_offsets().to_vector<std::int32_t>()),
        sources_(graph.adjacency().column_indices().to_vector<std::int32_t>()),
        is_found_(graph.num_nodes()) {
    for (const std::int32_t node :
         detail::checked_indices(kReceptiveField, targets, graph.num_nodes(), "the target")) {
      if (!add(node))
        fail("{}: the target {} is given twice, but each must be distinct.", kReceptiveField, node);
    }
  }

  const std::vector<std::int64_t>& nodes() const { return nodes_; }

  void take_hop() {
    for (const std::size_t end = nodes_.size(); expanded_ < end; ++expanded_) {
      const std::int64_t node = nodes_[expanded_];
      for (std::int32_t entry = offsets_[node]; entry < offsets_[node + 1]; ++entry)
        add(sources_[entry]);
    }
  }

 private:
  bool add(std::int32_t node) {
    if (is_found_[node]) return false;
    is_found_[node] = true;
    nodes_.push_back(node);
    return true;
  }

  std::vector<std::int32_t> offsets_, sources_;
  std::vector<bool> is_found_;
  std::vector<std::int64_t> nodes_;
  std::size_t expanded_ = 0;
};

}  // namespace

ReceptiveField::ReceptiveField(const Graph& graph, const Tensor& targets, int depth) {
  if (depth < 1)
    fail("{}: the depth is {}, but there must be at least one layer.", kReceptiveField, depth);
  if (!graph.gcn_edges_.defined())
    fail("{}: the graph is empty, or is itself a layer of one.", kReceptiveField);
  detail::require_shape(kReceptiveField, targets, targets.numel(), "the targets");

  Search search(graph, targets);
  nodes = tensor(search.nodes(), graph.device());
  layers.resize(depth);
  for (Graph& layer : std::views::reverse(layers)) {
    const Tensor rows = nodes;
    search.take_hop();
    nodes = tensor(search.nodes(), graph.device());
    const auto part_of = [&](const SparseMatrix& whole) {
      return index_select(index_select(whole, 0, rows), 1, nodes);
    };
    layer.adjacency_ = part_of(graph.adjacency());
    layer.gcn_adjacency_ = part_of(graph.gcn_adjacency());
    layer.edge_index_ = stack({layer.adjacency_.column_indices(), layer.adjacency_.row_indices()});
  }
}

}  // namespace reprise::graph
