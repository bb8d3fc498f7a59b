// The k-hop subgraph around a set of target nodes, trimmed for each layer.
#pragma once

#include <vector>

#include "reprise/core/tensor.h"
#include "reprise/graph/graph.h"

namespace reprise::graph {

/// The part of a graph on which some nodes' results depend, through a stack of layers. Where few
/// nodes are labelled, training on it gives the whole graph's loss and gradients for far less work:
///
///   const ReceptiveField field(graph, train_nodes, 2);
///   const Tensor x = index_select(features, 0, field.nodes);
///   Tensor logits = conv2(field.layers[1], relu(conv1(field.layers[0], x)));  // Of train_nodes.
struct ReceptiveField {
  /// int64: the nodes whose features are needed. The targets come first, as given, then the nodes
  /// one hop away, and so on.
  Tensor nodes;
  /// A graph for each layer, with the whole graph's weights and normalisation. Its nodes are the
  /// first of `nodes`, and its targets are the next layer's nodes.
  std::vector<Graph> layers;
  REPRISE_FIELDS(nodes, layers)

  ReceptiveField() = default;
  /// `targets` is a vector of distinct nodes. Build it outside a compiled step.
  ReceptiveField(const Graph& graph, const Tensor& targets, int depth);
};

}  // namespace reprise::graph
