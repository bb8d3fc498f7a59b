// Neighbour sampling (Hamilton et al., 2017), for a graph that is too large for one step.
//
//   const graph::NeighborSampler sampler(edge_index, nodes, train, {15, 10}, {.x = x, .y = y});
//   for (const graph::SampledBatch& batch : data::Loader(sampler, {.batch_size = 1024})) {
//     Tensor h = conv2(batch.layers[1], relu(conv1(batch.layers[0], batch.x)));
//     Tensor loss = cross_entropy(batch.of_targets(h), batch.y);
//   }
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "reprise/core/tensor.h"
#include "reprise/graph/graph.h"

namespace reprise::graph {

/// Nodes and edges are padded to sizes that nearly all batches share, so one plan serves them. Rows
/// of padding come last, and hold finite values that mean nothing. A layer's `valid_nodes()` counts
/// the real rows of its result.
struct SampledBatch {
  /// int64: the nodes whose features are needed. The targets come first, as given.
  Tensor nodes;
  /// A graph for each layer, as in a `ReceptiveField`. GCN's weights have the whole graph's
  /// degrees, and are scaled up for the neighbours that were left out.
  std::vector<Graph> layers;
  Tensor x;  ///< A row for each of `nodes`, if the sampler has features.
  Tensor y;  ///< A row for each target, if it has labels.
  REPRISE_FIELDS(nodes, layers, x, y)

  /// The number of targets.
  std::int64_t size() const { return layers.back().num_targets() - 1; }
  /// The last layer's result without its row of padding.
  Tensor of_targets(const Tensor& result) const;
};

struct NeighborSamplerOptions {
  /// Features and labels on the CPU, with a row for each node. Features that fit the step's device
  /// are better left there: take `index_select(features, 0, batch.nodes)` in the step.
  Tensor x = {}, y = {};
  Tensor edge_weight = {};
};

/// A dataset for a Loader, whose samples are the targets. It keeps 4 bytes for each edge. Its
/// random choices come from the thread's generator, which a loader seeds for each batch.
class NeighborSampler {
 public:
  /// A target gets up to `neighbors[0]` of its incoming edges, without replacement. The nodes that
  /// those reach get `neighbors[1]`, and so on. -1 takes all.
  NeighborSampler(const Tensor& edge_index, std::int64_t num_nodes, const Tensor& targets,
                  std::vector<std::int64_t> neighbors, const NeighborSamplerOptions& options = {});

  /// A sampler of other targets, which shares this one's graph.
  NeighborSampler with_targets(const Tensor& targets) const;

  std::int64_t size() const;
  /// Around the targets at these positions.
  SampledBatch batch(std::span<const std::int64_t> indices) const;

 private:
  struct Edges;
  class Targets;

  std::shared_ptr<const Edges> edges_;
  std::shared_ptr<Targets> targets_;
};

}  // namespace reprise::graph
