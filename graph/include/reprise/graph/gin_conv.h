// The layer of graph isomorphism networks (GIN).
#pragma once

#include <type_traits>
#include <utility>

#include "reprise/core/parameter.h"
#include "reprise/core/walk.h"
#include "reprise/graph/graph.h"
#include "reprise/graph/mlp.h"

namespace reprise::graph {

struct GinConvOptions {
  double eps = 0;
  bool train_eps = false;
};

}  // namespace reprise::graph

namespace reprise::detail {

/// (1 + eps) x + the sum of the neighbours: all of a GinConv that does not depend on its network.
class GinSum {
 public:
  explicit GinSum(const graph::GinConvOptions& options = {});

  Tensor operator()(const graph::Graph& graph, const Tensor& x) const;
  void visit_fields(FieldVisitor& visit);

 private:
  Parameter learned_eps_;
  Buffer fixed_eps_;
};

/// Throws if the graph is padded and the network has statistics, which would count the padding.
void require_no_statistics(const graph::Graph& graph, ConstModelRef network);

}  // namespace reprise::detail

namespace reprise::graph {

/// The graph isomorphism layer, y = nn((1 + eps) x + the sum of the neighbours). Its results and
/// parameter names are those of PyTorch Geometric's GINConv.
///
/// The network is any layer. One that takes a second tensor is given `graph.valid_nodes()`.
template <class Network = Mlp>
class GinConv {
  static_assert(std::is_invocable_v<const Network&, Tensor> ||
                    !std::is_invocable_v<Network&, Tensor>,
                "Reprise: a layer's operator() must be const. Write `Tensor operator()(const "
                "Tensor& x) const`, and keep what a call changes in a Buffer.");

 public:
  GinConv() = default;
  explicit GinConv(Network network, const GinConvOptions& options = {})
      : nn(std::move(network)), sum_(options) {}

  Tensor operator()(const Graph& graph, const Tensor& x) const {
    if constexpr (std::is_invocable_v<const Network&, Tensor, Tensor>) {
      return nn(sum_(graph, x), graph.valid_nodes());
    } else {
      detail::require_no_statistics(graph, nn);
      return nn(sum_(graph, x));
    }
  }

  void visit_fields(FieldVisitor& visit) {
    sum_.visit_fields(visit);
    visit("nn", nn);
  }

  Network nn;

 private:
  detail::GinSum sum_;
};

}  // namespace reprise::graph
