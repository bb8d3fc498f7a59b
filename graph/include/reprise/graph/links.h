// Edges for link prediction: held-out splits, and pairs that are no edges. Both draw from the
// thread's generator, and work on the host, outside a compiled step.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise::graph {

struct EdgeSplitOptions {
  double validation = 0.1, test = 0.2;  ///< Shares of the edges.
};

/// Each is int64 [2, edges], with an edge in one direction only.
struct EdgeSplit {
  Tensor train, validation, test;
  /// The edges to pass messages over: those of `train`, in every direction that they were given in.
  Tensor messages;
  REPRISE_FIELDS(train, validation, test, messages)
};

/// Deals the edges out at random. An edge's reverse and its repeats go with it, so that no held-out
/// edge can be seen in training.
EdgeSplit split_edges(const Tensor& edge_index, const EdgeSplitOptions& options = {});

/// int64 [2, count]: pairs of different nodes that no edge joins in that direction, drawn
/// independently. It throws if there are none.
Tensor negative_sampling(const Tensor& edge_index, std::int64_t num_nodes, std::int64_t count);

}  // namespace reprise::graph
