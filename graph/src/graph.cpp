// Builds a graph's adjacency matrices, with GCN's self-loops and symmetric normalisation.
#include "reprise/graph/graph.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "layer_support.h"
#include "padding.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/sort.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/walk.h"

namespace reprise::graph {
namespace {

using detail::fail;
using Indices = std::vector<std::int32_t>;

struct Edges {
  Indices sources, targets;
};

Edges read_edges(const char* op, const Tensor& edge_index, std::int64_t num_nodes) {
  detail::check_edge_index(op, edge_index);
  return {detail::checked_indices(op, edge_index[0], num_nodes, "the source node"),
          detail::checked_indices(op, edge_index[1], num_nodes, "the target node")};
}

/// The adjacency matrix of the edges, with its values yet to be set. `order` is filled with the
/// edge behind each entry.
SparseMatrix unweighted(const Edges& edges, std::int64_t num_nodes, bool is_padded, Tensor& order) {
  detail::SortedEntries sorted =
      detail::sort_entries({num_nodes, num_nodes}, edges.targets, edges.sources);
  order = sorted.order;
  // Padding usually repeats a loop. Were the flag to differ between batches, so would their plans.
  sorted.pattern.may_repeat |= is_padded;
  return detail::TensorAccess::make(std::move(sorted.pattern), expand(ones({}), order.shape()));
}

/// Leaves exactly one self-loop a node, and returns the original edge behind each edge. Only
/// the first `valid_edges` are read.
Indices complete_self_loops(Edges& edges, std::int32_t num_nodes, std::int32_t valid_edges) {
  const auto count = static_cast<std::int32_t>(edges.sources.size());
  Indices loops(num_nodes, count);
  Indices originals;
  Edges kept;
  const auto keep = [&](std::int32_t source, std::int32_t target, std::int32_t original) {
    kept.sources.push_back(source);
    kept.targets.push_back(target);
    originals.push_back(original);
  };
  for (std::int32_t edge = 0; edge < valid_edges; ++edge) {
    if (edges.sources[edge] == edges.targets[edge]) {
      loops[edges.sources[edge]] = edge;
    } else {
      keep(edges.sources[edge], edges.targets[edge], edge);
    }
  }
  for (std::int32_t node = 0; node < num_nodes; ++node) keep(node, node, loops[node]);
  edges = std::move(kept);
  return originals;
}

/// Adds self-loops of weight 1 to the padding nodes until there are as many edges as if the graph
/// had none of its own. The shapes then depend on the padded totals alone.
void refill(Edges& edges, Indices& originals, std::int32_t first_padding, std::int32_t num_nodes,
            std::int32_t num_edges) {
  const std::int64_t missing = std::int64_t{num_edges} + num_nodes - std::ssize(originals);
  detail::append_padding_loops(edges.sources, missing, first_padding, num_nodes);
  detail::append_padding_loops(edges.targets, missing, first_padding, num_nodes);
  originals.resize(edges.sources.size(), num_edges);
}

}  // namespace

Graph::Graph(const Tensor& edge_index, std::int64_t num_nodes, const Tensor& edge_weight)
    : Graph(edge_index, num_nodes, edge_weight, std::nullopt) {}

Graph::Graph(const Tensor& edge_index, std::int64_t num_nodes, const Tensor& edge_weight,
             const std::optional<Valid>& valid) {
  constexpr std::int64_t kLimit = std::numeric_limits<std::int32_t>::max();
  if (num_nodes < 0 || num_nodes >= kLimit - edge_index.numel() / 2) {
    fail("Graph: {} nodes is out of range: nodes and edges together must be from 0 to {}.",
         num_nodes, kLimit - 1);
  }
  Edges edges = read_edges("Graph", edge_index, num_nodes);
  edge_index_ = stack({tensor(edges.sources), tensor(edges.targets)});
  adjacency_ = unweighted(edges, num_nodes, valid.has_value(), adjacency_edges_);
  const auto nodes = static_cast<std::int32_t>(num_nodes);
  const auto count = static_cast<std::int32_t>(num_edges());
  Indices originals = complete_self_loops(edges, nodes, valid ? valid->edges : count);
  if (valid) {
    refill(edges, originals, valid->nodes, nodes, count);
    mark_padding(*valid);
  }
  gcn_adjacency_ = unweighted(edges, num_nodes, valid.has_value(), gcn_edges_);
  gcn_edges_ = index_select(tensor(originals), 0, gcn_edges_);

  *this = to(edge_index.device());
  *this = with_edge_weight(edge_weight.defined() ? edge_weight
                                                 : ones(num_edges(), {.device = device()}));
}

void Graph::mark_padding(const Valid& valid) {
  const detail::SparsePattern& pattern = detail::TensorAccess::pattern(adjacency_);
  valid_nodes_ = tensor(valid.nodes);
  incoming_offsets_ = clamp_max(pattern.offsets, valid.edges);
  outgoing_offsets_ = clamp_max(pattern.transposed_offsets, valid.edges);
}

Graph Graph::with_edge_weight(const Tensor& edge_weight) const {
  if (!gcn_edges_.defined()) {
    fail(
        "Graph: this one is empty or a layer of a ReceptiveField, which lacks the edges that "
        "normalising needs. Set the weights on the whole graph.");
  }
  detail::require_float("Graph", edge_weight, "edge_weight");
  detail::require_shape("Graph", edge_weight, num_edges(), "edge_weight");
  Graph weighted = *this;
  weighted.adjacency_ = adjacency_.with_values(index_select(edge_weight, 0, adjacency_edges_));
  const Tensor with_loop_weight = pad(edge_weight, {0, 1}, 1);
  weighted.gcn_adjacency_ = normalize_symmetrically(
      gcn_adjacency_.with_values(index_select(with_loop_weight, 0, gcn_edges_)));
  return weighted;
}

Graph Graph::to(Device device) const {
  Graph moved = *this;
  detail::move_fields(moved, device);
  return moved;
}

Tensor to_undirected(const Tensor& edge_index) {
  const Edges edges =
      read_edges("to_undirected", edge_index, std::numeric_limits<std::int32_t>::max());
  std::vector<std::int64_t> pairs;  // The source is the high half.
  for (std::size_t i = 0; i < edges.sources.size(); ++i) {
    pairs.push_back(std::int64_t{edges.sources[i]} << 32 | edges.targets[i]);
    pairs.push_back(std::int64_t{edges.targets[i]} << 32 | edges.sources[i]);
  }
  pairs = sort(tensor(pairs)).values.to_vector<std::int64_t>();
  pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
  Indices ends(2 * pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    ends[i] = static_cast<std::int32_t>(pairs[i] >> 32);
    ends[pairs.size() + i] = static_cast<std::int32_t>(pairs[i]);
  }
  return tensor(ends, {2, pairs.size()}, edge_index.device()).to(edge_index.dtype());
}

SparseMatrix normalize_symmetrically(const SparseMatrix& adjacency) {
  const Shape& shape = adjacency.shape();
  if (!adjacency.defined() || shape[0] != shape[1]) {
    fail("normalize_symmetrically: the matrix must be square, but has shape {}.", shape);
  }
  const Tensor degree =
      squeeze(matmul(adjacency, ones({shape[1], 1}, {.device = adjacency.device()})), 1);
  // The inner `where` keeps 0 * infinity out of the gradient.
  const Tensor is_isolated = degree == 0;
  const Tensor scale = where(is_isolated, 0, rsqrt(where(is_isolated, 1, degree)));
  return adjacency.with_values(index_select(scale, 0, adjacency.column_indices()) *
                               adjacency.values() *
                               index_select(scale, 0, adjacency.row_indices()));
}

}  // namespace reprise::graph
