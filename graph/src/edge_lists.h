// A graph's edges in CSR order, by target and by source, for message passing.
#pragma once

#include <cstdint>

#include "grouping.h"
#include "reprise/graph/graph.h"

namespace reprise::detail {

/// A graph's edges as the kernels walk them. An *entry* is an edge's place when they are sorted by
/// target. The operands here are matrices with a row for each node or for each entry.
struct EdgeLists {
  const char* op;
  SegmentLists incoming;  ///< By target. The items are the sources.
  SegmentLists outgoing;  ///< By source. The items are the targets, and the order gives the entry.
  Tensor targets;         ///< The target of each entry.
  Tensor edges;           ///< Each entry's edge. Undefined if edges are in entry order.

  /// From a row for each edge to a row for each entry.
  Tensor in_entry_order(const Tensor& x) const;
  Grouping entries_by_target() const;
  Grouping entries_by_source() const;
  /// From a row for each node to a row for each entry, which gets its source's row.
  Tensor of_sources(const Tensor& x) const { return entries_by_source().spread(x); }

  Tensor reduce_neighbors(const Tensor& x, Aggregate how) const;
  /// The weights are [entries, heads], one for each equal part of x's columns.
  Tensor weigh_neighbors(const Tensor& x, const Tensor& weights) const;
};

struct GraphAccess {
  /// The graph's own edges. Padding edges have entries, but no list holds them.
  static EdgeLists edges(const char* op, const graph::Graph& graph);
  /// The graph's own edges, with the padding edges in the lists too.
  static EdgeLists all_edges(const char* op, const graph::Graph& graph);
  /// The edges with exactly one self-loop a node. A loop that was added has the number after the
  /// last edge.
  static EdgeLists edges_with_loops(const char* op, const graph::Graph& graph);

  /// Padding follows the valid nodes and edges, and its edges are self-loops.
  static graph::Graph padded(const Tensor& edge_index, std::int64_t num_nodes,
                             const Tensor& edge_weight, std::int32_t valid_nodes,
                             std::int32_t valid_edges);
  /// A layer like those of a ReceptiveField. Its padding edges come last by target and by source.
  static graph::Graph padded_layer(SparseMatrix adjacency, SparseMatrix gcn_adjacency,
                                   std::int32_t valid_targets, std::int32_t valid_edges);
};

}  // namespace reprise::detail
