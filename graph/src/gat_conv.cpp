// Graph attention: additive scores, a softmax over each node's incoming edges, and a weighted sum.
#include "reprise/graph/gat_conv.h"

#include "edge_lists.h"
#include "layer_support.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/nn/init.h"

namespace reprise::graph {
namespace {

using detail::EdgeLists;
using detail::GraphAccess;

constexpr const char* kGatConv = "GatConv";

Parameter attention_vector(std::int64_t heads, std::int64_t channels) {
  return {unsqueeze(nn::init::xavier_uniform({heads, channels}), 0)};
}

/// What the edge features add to each entry's scores, [entries, heads].
Tensor edge_scores(const GatConv& conv, const EdgeLists& lists, const Tensor& edge_attr) {
  // att_edge . (W e) is (att_edge W) . e, which needs no row of channels for each edge.
  const Shape vector = conv.att_edge.shape();
  const Tensor weight = reshape(conv.lin_edge.weight, {vector[1], vector[2], edge_attr.size(1)});
  const Tensor scores = linear(edge_attr, sum(weight * unsqueeze(squeeze(conv.att_edge, 0), 2), 1));
  if (!conv.options.add_self_loops) return lists.in_entry_order(scores);

  if (!lists.edges.defined()) {
    detail::fail(
        "GatConv: a layer of a ReceptiveField cannot give its self-loops edge features. Use the "
        "whole graph, or turn add_self_loops off.");
  }
  const detail::Grouping by_target = lists.entries_by_target();
  const Tensor is_loop = unsqueeze(lists.targets == lists.incoming.items, 1);
  const Tensor others = where(is_loop, 0, lists.in_entry_order(pad(scores, {0, 0, 0, 1})));
  const Tensor counts = by_target.reduce((!is_loop).to(DType::float32), Aggregate::sum);
  const Tensor means = by_target.reduce(others, Aggregate::sum) / clamp_min(counts, 1);
  return where(is_loop, by_target.spread(means), others);
}

/// The layer's result, from the nodes' projections [nodes, heads * channels].
Tensor attend(const GatConv& conv, const Graph& graph, const Tensor& projected,
              const Tensor& edge_attr) {
  const GatConvOptions& options = conv.options;
  detail::check_edge_features(kGatConv, graph, edge_attr, options.edge_dim);
  const EdgeLists lists = options.add_self_loops ? GraphAccess::edges_with_loops(kGatConv, graph)
                                                 : GraphAccess::all_edges(kGatConv, graph);
  const detail::Grouping by_target = lists.entries_by_target();
  const std::int64_t channels = conv.att_src.shape()[2];
  const Tensor by_head = reshape(projected, {graph.num_nodes(), options.heads, channels});

  Tensor scores = lists.of_sources(sum(by_head * conv.att_src, 2)) +
                  by_target.spread(sum(detail::target_rows(graph, by_head) * conv.att_dst, 2));
  if (options.edge_dim > 0) scores += edge_scores(conv, lists, edge_attr);
  const Tensor weights = by_target.softmax(leaky_relu(scores, options.negative_slope));

  Tensor y = lists.weigh_neighbors(projected, dropout(weights, options.dropout));
  if (!options.concat) y = mean(reshape(y, {graph.num_targets(), options.heads, channels}), 1);
  return conv.bias.defined() ? y + conv.bias : y;
}

}  // namespace

GatConv::GatConv(std::int64_t in_channels, std::int64_t out_channels,
                 const GatConvOptions& conv_options)
    : options(conv_options) {
  if (options.heads < 1 || options.edge_dim < 0) {
    detail::fail("GatConv: heads is {} and edge_dim {}, but they must be at least 1 and 0.",
                 options.heads, options.edge_dim);
  }
  const std::int64_t width = options.heads * out_channels;
  lin.weight = detail::input_major(nn::init::xavier_uniform({width, in_channels}));
  att_src = attention_vector(options.heads, out_channels);
  att_dst = attention_vector(options.heads, out_channels);
  if (options.edge_dim > 0) {
    lin_edge.weight = Parameter(nn::init::xavier_uniform({width, options.edge_dim}));
    att_edge = attention_vector(options.heads, out_channels);
  }
  if (options.bias) bias = Parameter(zeros(options.concat ? width : out_channels));
}

Tensor GatConv::operator()(const Graph& graph, const Tensor& x, const Tensor& edge_attr) const try {
  detail::check_features(kGatConv, graph, x.shape(), lin.weight.shape()[1]);
  return attend(*this, graph, lin(x), edge_attr);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor GatConv::operator()(const Graph& graph, const SparseMatrix& x, const Tensor& edge_attr) const
    try {
  detail::check_features(kGatConv, graph, x.shape(), lin.weight.shape()[1]);
  return attend(*this, graph, linear(x, lin.weight), edge_attr);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::graph
