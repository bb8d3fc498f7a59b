// Launches the fused gated sum and its gradients, which recompute each edge's message.
#include "gated_sum.h"

#include <algorithm>
#include <vector>

#include "layer_support.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/gated_sum.h"

namespace reprise::detail {
namespace {

enum Input : std::uint8_t { of_targets, of_sources, of_features, of_weight };

/// The operands as the kernels take them.
struct Gated {
  EdgeLists lists;
  GatedTerms terms;

  GatedEdges incoming() const {
    return {lists.incoming.view(), terms.targets, terms.sources, terms.features, terms.weight};
  }
  GatedEdges outgoing() const {
    return {lists.outgoing.view(), terms.sources, terms.targets, terms.features, terms.weight};
  }

  /// The op in plain ops, with a message for each edge.
  Tensor composed(const InputGradients& dx) const {
    const Grouping by_target = lists.entries_by_target();
    Tensor z = by_target.spread(attached_input(dx, of_targets, terms.targets)) +
               lists.of_sources(attached_input(dx, of_sources, terms.sources));
    if (terms.features.defined()) {
      z = z + matmul(attached_input(dx, of_features, terms.features),
                     attached_input(dx, of_weight, terms.weight));
    }
    const std::vector<Tensor> halves = split_with_sizes(z, {z.size(1) / 2, z.size(1) / 2}, 1);
    return by_target.reduce(sigmoid(halves[0]) * softplus(halves[1]), Aggregate::sum);
  }

  void backward(const Tensor& dy, InputGradients& dx) const {
    const std::int64_t width = terms.targets.size(1);
    if (dx.wanted(of_targets)) {
      dx[of_targets] = lists.incoming.allocate_rows(lists.op, width);
      launch(lists.op, GatedSumGradient{dx[of_targets], incoming(), dy, false});
    }
    if (dx.wanted(of_sources)) {
      dx[of_sources] = lists.outgoing.allocate_rows(lists.op, width);
      launch(lists.op, GatedSumGradient{dx[of_sources], outgoing(), dy, true});
    }
    if (dx.wanted(of_features) || dx.wanted(of_weight)) backward_to_edges(dy, dx);
  }

  /// The gradients of the edge features and of their weight are both products with dz, the gradient
  /// of each edge's [gate | value]. dz is made a run of edges at a time, so that it takes no more
  /// memory than the nodes' terms do, or a fixed amount.
  void backward_to_edges(const Tensor& dy, InputGradients& dx) const {
    constexpr std::int64_t kShortestRun = 2048;
    const std::int64_t run = std::max(kShortestRun, terms.sources.size(0));
    const std::int64_t entries = lists.incoming.entries;
    std::vector<Tensor> feature_gradients{zeros_like(slice(terms.features, 0, 0, 0))};
    Tensor weight_gradient = zeros(terms.weight.shape(), {.device = dy.device()});
    for (std::int64_t first = 0; first < entries; first += run) {
      const Tensor features = slice(terms.features, 0, first, first + run);
      const Tensor dz =
          allocate(lists.op, {features.size(0), terms.weight.size(1)}, DType::float32, dy.device());
      launch(lists.op, GatedEdgeGradient{dz, incoming(), lists.targets, dy, first});
      if (dx.wanted(of_features)) feature_gradients.push_back(linear(dz, terms.weight));
      if (dx.wanted(of_weight)) weight_gradient += matmul(transpose(features), dz);
    }
    if (dx.wanted(of_features)) dx[of_features] = cat(feature_gradients);
    if (dx.wanted(of_weight)) dx[of_weight] = weight_gradient;
  }
};

}  // namespace

Tensor gated_sum(const EdgeLists& lists, const GatedTerms& terms) {
  const Gated gated{
      lists,
      {plain(terms.targets), plain(terms.sources), plain(terms.features), plain(terms.weight)}};
  const Tensor y = lists.incoming.allocate_rows(lists.op, terms.targets.size(1) / 2);
  launch(lists.op, GatedSum{y, gated.incoming()});
  return with_differentiable_gradient(
      lists.op, y, {terms.targets, terms.sources, terms.features, terms.weight},
      [gated](const Tensor& dy, InputGradients& dx) {
        is_grad_enabled() ? delegate(dx, {gated.composed(dx)}) : gated.backward(plain(dy), dx);
      });
}

}  // namespace reprise::detail
