// The graph that message passing runs on: its edges, and its adjacency matrices in CSR form.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/core/sparse_matrix.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/fields.h"

namespace reprise::detail {
struct GraphAccess;
}

namespace reprise::graph {

/// A directed graph, sorted and normalised once so that no layer need do it on every call.
/// Messages flow from source to target. Self-loops and repeated edges are kept.
class Graph {
 public:
  Graph() = default;
  /// `edge_index` is [2, edges], sources and then targets, as in PyTorch Geometric. An index out of
  /// range throws. Without `edge_weight`, each edge weighs 1.
  Graph(const Tensor& edge_index, std::int64_t num_nodes, const Tensor& edge_weight = {});

  std::int64_t num_nodes() const { return adjacency_.shape()[1]; }
  /// How many of the nodes, from the first, a layer gives results for. That is all of them, except
  /// in a `ReceptiveField` or a `SampledBatch`.
  std::int64_t num_targets() const { return adjacency_.shape()[0]; }
  std::int64_t num_edges() const { return adjacency_.nnz(); }
  Device device() const { return adjacency_.device(); }
  /// The edges in the order given, as int32 [2, edges].
  const Tensor& edge_index() const { return edge_index_; }
  /// In a padded `GraphBatch`, how many of the nodes are real, as the scalar tensor that batch norm
  /// takes. Otherwise it is undefined, and all nodes are real.
  const Tensor& valid_nodes() const { return valid_nodes_; }

  /// Entry (target, source) is that edge's weight.
  const SparseMatrix& adjacency() const { return adjacency_; }
  /// D^-1/2 A D^-1/2, where A has exactly one self-loop a node (its last, or else one of weight 1)
  /// and D is the weighted in-degree.
  const SparseMatrix& gcn_adjacency() const { return gcn_adjacency_; }

  /// The same edges with other weights, in the order of `edge_index`. Gradients flow to them, and
  /// it works in a compiled step.
  Graph with_edge_weight(const Tensor& edge_weight) const;
  Graph to(Device device) const;

  REPRISE_FIELDS(edge_index_, adjacency_, adjacency_edges_, gcn_adjacency_, gcn_edges_,
                 valid_nodes_, incoming_offsets_, outgoing_offsets_)

 private:
  friend struct ReceptiveField;
  friend struct detail::GraphAccess;

  /// How many of the nodes and edges, from the first, are not padding.
  struct Valid {
    std::int32_t nodes, edges;
  };

  Graph(const Tensor& edge_index, std::int64_t num_nodes, const Tensor& edge_weight,
        const std::optional<Valid>& valid);
  void mark_padding(const Valid& valid);

  Tensor edge_index_;
  SparseMatrix adjacency_, gcn_adjacency_;
  // The edge behind each entry of the two adjacency matrices. An added self-loop has the number
  // after the last edge.
  Tensor adjacency_edges_, gcn_edges_;
  Tensor valid_nodes_;
  // With padding: the offsets of the adjacency and its transpose, cut off where the padding begins.
  Tensor incoming_offsets_, outgoing_offsets_;
};

/// Each edge in both directions, once, sorted by source and then target.
Tensor to_undirected(const Tensor& edge_index);

/// D^-1/2 A D^-1/2, where D holds the row sums of A. A row that sums to 0 stays 0.
SparseMatrix normalize_symmetrically(const SparseMatrix& adjacency);

}  // namespace reprise::graph
