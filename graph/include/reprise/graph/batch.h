// Mini-batching of graphs: many small graphs as one, their disjoint union.
//
//   data::Loader loader(samples, graph::Collate{}, {.batch_size = 128, .shuffle = true});
//   for (const graph::GraphBatch& batch : loader) step(batch);
#pragma once

#include <span>

#include "reprise/core/ops/indexing.h"
#include "reprise/core/tensor.h"
#include "reprise/graph/graph.h"

namespace reprise::graph {

/// One graph on the CPU, with PyTorch Geometric's names. Only `x` and `edge_index` are required.
struct GraphSample {
  Tensor x = {};            ///< [nodes, ...]
  Tensor edge_index = {};   ///< [2, edges]
  Tensor edge_attr = {};    ///< [edges, ...]
  Tensor edge_weight = {};  ///< [edges]
  Tensor pos = {};          ///< [nodes, ...]
  Tensor y = {};            ///< Of the graph as a whole, with one shape in all samples.
  REPRISE_FIELDS(x, edge_index, edge_attr, edge_weight, pos, y)
};

/// The samples' nodes and edges in order, and then the padding: nodes whose rows are 0, joined to
/// nothing but themselves. Layers give them finite values that mean nothing. `pool` leaves them
/// out, as does a batch norm that is given `graph.valid_nodes()`.
struct GraphBatch {
  Graph graph;
  Tensor x, edge_attr, pos;
  Tensor y;        ///< [graphs, ...]
  Tensor offsets;  ///< int32 [graphs + 1]: where each graph's nodes begin, and then the padding.
  Tensor batch;    ///< int32 [nodes]: each node's graph, or `size()` for padding.
  REPRISE_FIELDS(graph, x, edge_attr, pos, y, offsets, batch)

  /// The number of graphs.
  std::int64_t size() const { return offsets.numel() - 1; }
  /// Bool [nodes]: which nodes are real, for the `rows` or `mask` of a loss over nodes.
  Tensor node_mask() const;
};

/// Makes a batch, in a loader's workers or anywhere outside a compiled step. The totals of nodes
/// and edges are rounded up to buckets, so that a few compiled plans serve all batches.
struct Collate {
  bool pad = true;
  /// How many buckets lie between a total and twice that. More waste less, and need more plans.
  int node_buckets = 8;
  int edge_buckets = 4;

  /// Throws if an edge names a node that its own graph lacks.
  GraphBatch operator()(std::span<const GraphSample> samples) const;
};

/// Combines the rows of each graph's nodes: from [nodes, ...] to [graphs, ...]. An empty graph
/// gives 0.
Tensor pool(const GraphBatch& batch, const Tensor& x, Aggregate how = Aggregate::sum);

}  // namespace reprise::graph
