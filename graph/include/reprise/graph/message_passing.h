// Message passing, for writing graph layers: gather, compute a message for each edge, and
// aggregate.
//
//   Tensor operator()(const Graph& g, const Tensor& x) const {
//     const Tensor here = gather_targets(g, x), there = gather_sources(g, x);
//     return aggregate(g, mlp(cat({here, there - here}, 1)), Aggregate::max);
//   }
//
// Tensors are float32. Their first axis counts the nodes, or the edges in the order of
// `edge_index`. A node that receives nothing gets 0, and ties in min and max share the gradient.
// The graph's own edge weights play no part. Results repeat bit for bit, on a GPU too.
#pragma once

#include "reprise/core/ops/indexing.h"
#include "reprise/core/tensor.h"
#include "reprise/graph/graph.h"

namespace reprise::graph {

/// For each edge, the row of the node that it leaves.
Tensor gather_sources(const Graph& graph, const Tensor& x);
/// For each edge, the row of the node that it reaches.
Tensor gather_targets(const Graph& graph, const Tensor& x);

/// Combines the messages of the edges that reach each node.
Tensor aggregate(const Graph& graph, const Tensor& messages, Aggregate how = Aggregate::sum);

/// Softmax over the edges that reach each node.
Tensor edge_softmax(const Graph& graph, const Tensor& scores);

// The two ops below store no row for each edge, so prefer them where a message is a neighbour's
// features.

/// `aggregate(graph, gather_sources(graph, x), how)`
Tensor aggregate_neighbors(const Graph& graph, const Tensor& x, Aggregate how = Aggregate::sum);
/// The sum of each node's neighbours, each times its edge's weight. The weights are [edges], or
/// [edges, heads] for an x of [nodes, heads, ...].
Tensor weigh_neighbors(const Graph& graph, const Tensor& x, const Tensor& weights);

}  // namespace reprise::graph
