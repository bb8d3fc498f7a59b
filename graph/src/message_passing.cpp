// The message-passing ops, as gathers and segment reductions over a graph's sorted edges.
#include "reprise/graph/message_passing.h"

#include "edge_lists.h"
#include "layer_support.h"
#include "reprise/core/detail/op_support.h"

namespace reprise::graph {
namespace {

using detail::as_matrix;
using detail::check_rows;
using detail::EdgeLists;
using detail::GraphAccess;
using detail::Grouping;
using detail::with_row_shape;

Grouping edges_by_target(const Graph& graph, const EdgeLists& lists) {
  return {lists.op,
          {lists.incoming.offsets, lists.edges, {}, graph.num_edges()},
          graph.edge_index()[1]};
}

Grouping edges_by_source(const Graph& graph, const EdgeLists& lists) {
  const Tensor& entries = lists.outgoing.order;
  const Tensor edges = lists.edges.defined() ? index_select(lists.edges, 0, entries) : entries;
  return {lists.op, {lists.outgoing.offsets, edges, {}, graph.num_edges()}, graph.edge_index()[0]};
}

}  // namespace

Tensor gather_sources(const Graph& graph, const Tensor& x) {
  const EdgeLists lists = GraphAccess::edges("gather_sources", graph);
  check_rows(lists.op, x, graph.num_nodes(), "nodes");
  return with_row_shape(edges_by_source(graph, lists).spread(as_matrix(x)), x);
}

Tensor gather_targets(const Graph& graph, const Tensor& x) {
  const EdgeLists lists = GraphAccess::edges("gather_targets", graph);
  check_rows(lists.op, x, graph.num_nodes(), "nodes");
  const Tensor rows = detail::target_rows(graph, as_matrix(x));
  return with_row_shape(edges_by_target(graph, lists).spread(rows), x);
}

Tensor aggregate(const Graph& graph, const Tensor& messages, Aggregate how) {
  const EdgeLists lists = GraphAccess::edges("aggregate", graph);
  check_rows(lists.op, messages, graph.num_edges(), "edges");
  return with_row_shape(edges_by_target(graph, lists).reduce(as_matrix(messages), how), messages);
}

Tensor edge_softmax(const Graph& graph, const Tensor& scores) {
  const EdgeLists lists = GraphAccess::all_edges("edge_softmax", graph);
  check_rows(lists.op, scores, graph.num_edges(), "edges");
  return with_row_shape(edges_by_target(graph, lists).softmax(as_matrix(scores)), scores);
}

Tensor aggregate_neighbors(const Graph& graph, const Tensor& x, Aggregate how) {
  const EdgeLists lists = GraphAccess::edges("aggregate_neighbors", graph);
  check_rows(lists.op, x, graph.num_nodes(), "nodes");
  return with_row_shape(lists.reduce_neighbors(as_matrix(x), how), x);
}

Tensor weigh_neighbors(const Graph& graph, const Tensor& x, const Tensor& weights) {
  const EdgeLists lists = GraphAccess::edges("weigh_neighbors", graph);
  check_rows(lists.op, x, graph.num_nodes(), "nodes");
  detail::require_float(lists.op, weights, "the weights");
  const bool is_by_head =
      x.rank() > 1 && x.size(1) > 0 && weights.shape() == Shape{graph.num_edges(), x.size(1)};
  if (!is_by_head && weights.shape() != Shape{graph.num_edges()}) {
    detail::fail(
        "weigh_neighbors: the weights have shape {}, but for {} edges and an input of shape {} "
        "they must be [edges] or [edges, the input's second size].",
        weights.shape(), graph.num_edges(), x.shape());
  }
  return with_row_shape(
      lists.weigh_neighbors(as_matrix(x), lists.in_entry_order(as_matrix(weights))), x);
}

}  // namespace reprise::graph
