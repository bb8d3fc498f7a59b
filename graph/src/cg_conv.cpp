// The crystal graph convolution, as projections of the nodes and one gated sum over the edges.
#include "reprise/graph/cg_conv.h"

#include <vector>

#include "gated_sum.h"
#include "layer_support.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/view.h"

namespace reprise::graph {
namespace {

constexpr const char* kCgConv = "CgConv";

/// The rows of lin_f and then of lin_s, cut by the part of z that they multiply.
struct Projections {
  Projections(const CgConv& conv, const Graph& graph, const Tensor& x) {
    const Shape shape = conv.lin_f.weight.shape();
    detail::check_features(kCgConv, graph, x.shape(), shape[0]);
    const std::vector<Tensor> parts =
        split_with_sizes(cat({conv.lin_f.weight, conv.lin_s.weight}),
                         {shape[0], shape[0], shape[1] - 2 * shape[0]}, 1);
    target = parts[0];
    source = parts[1];
    edge = parts[2];
    if (conv.lin_f.bias.defined()) bias = cat({conv.lin_f.bias, conv.lin_s.bias});
  }

  Tensor target, source, edge, bias;
};

Tensor update(const CgConv& conv, const Graph& graph, const Tensor& x, const Tensor& sums) {
  return detail::target_rows(graph, x) +
         (conv.bn ? (*conv.bn)(sums, {.valid_rows = graph.valid_nodes()}) : sums);
}

}  // namespace

CgConv::CgConv(std::int64_t channels, const CgConvOptions& options) {
  if (options.edge_dim < 0) detail::fail("CgConv: edge_dim {} is negative.", options.edge_dim);
  lin_f = nn::Linear(2 * channels + options.edge_dim, channels, {.bias = options.bias});
  lin_s = nn::Linear(2 * channels + options.edge_dim, channels, {.bias = options.bias});
  if (options.batch_norm) bn.emplace(channels);
}

Tensor CgConv::operator()(const Graph& graph, const Tensor& x, const Tensor& edge_attr) const try {
  const Projections weights(*this, graph, x);
  detail::check_edge_features(kCgConv, graph, edge_attr, weights.edge.size(1));
  const detail::EdgeLists lists = detail::GraphAccess::edges(kCgConv, graph);
  detail::GatedTerms terms{
      .targets = linear(detail::target_rows(graph, x), weights.target, weights.bias),
      .sources = linear(x, weights.source)};
  if (weights.edge.size(1) > 0) {
    terms.features = lists.in_entry_order(edge_attr);
    terms.weight = transpose(weights.edge);
  }
  return update(*this, graph, x, gated_sum(lists, terms));
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor CgConv::operator()(const Graph& graph, const Tensor& x, const Displacements& edges) const
    try {
  const Projections weights(*this, graph, x);
  detail::require_float(kCgConv, edges.pos, "the positions");
  detail::require_shape(kCgConv, edges.pos, {graph.num_nodes(), weights.edge.size(1)},
                        "the positions");
  // W (pos_i - pos_j) is W pos_i - W pos_j, and each half joins its own node's product.
  const Tensor placed = cat({x, edges.pos}, 1);
  const detail::GatedTerms terms{
      .targets = linear(detail::target_rows(graph, placed), cat({weights.target, weights.edge}, 1),
                        weights.bias),
      .sources = linear(placed, cat({weights.source, -weights.edge}, 1))};
  return update(*this, graph, x, gated_sum(detail::GraphAccess::edges(kCgConv, graph), terms));
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::graph
