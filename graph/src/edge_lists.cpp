// Neighbour aggregation and its gradients, as segment reductions over sorted edges.
#include "edge_lists.h"

#include "layer_support.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/sparse.h"

namespace reprise::detail {
namespace {

EdgeLists lists_of(const char* op, const SparseMatrix& adjacency, const Tensor& edges) {
  require_defined(op, adjacency.values(), "the graph");
  const SparsePattern& pattern = TensorAccess::pattern(adjacency);
  return {.op = op,
          .incoming = {pattern.offsets, pattern.columns, {}, adjacency.nnz()},
          .outgoing = {pattern.transposed_offsets, pattern.transposed_columns,
                       pattern.transposed_order, adjacency.nnz()},
          .targets = pattern.rows,
          .edges = edges};
}

}  // namespace

Tensor EdgeLists::in_entry_order(const Tensor& x) const {
  return edges.defined() ? index_select(x, 0, edges) : x;
}

Grouping EdgeLists::entries_by_target() const {
  return {op, {incoming.offsets, {}, {}, incoming.entries}, targets};
}

Grouping EdgeLists::entries_by_source() const {
  return {op, {outgoing.offsets, outgoing.order, {}, outgoing.entries}, incoming.items};
}

Tensor EdgeLists::reduce_neighbors(const Tensor& x, Aggregate how) const {
  const Tensor y = incoming.reduce(op, x, combine_for(how));
  if (how == Aggregate::min || how == Aggregate::max) {
    return with_differentiable_gradient(
        op, y, {x}, [*this, x, y, how](const Tensor& dy, InputGradients& dx) {
          if (is_grad_enabled())
            return delegate(dx, {entries_by_target().reduce(of_sources(x), how)});
          dx[0] = outgoing.matches(op, x, y, dy / clamp_min(incoming.matches(op, y, x), 1));
        });
  }
  const Tensor sums =
      with_differentiable_gradient(op, y, {x}, [*this](const Tensor& dy, InputGradients& dx) {
        dx[0] =
            with_adjoint(op, outgoing.reduce(op, dy, Combine::sum), dy,
                         [*this](const Tensor& g) { return reduce_neighbors(g, Aggregate::sum); });
      });
  return how == Aggregate::mean ? incoming.divide_by_counts(sums) : sums;
}

Tensor EdgeLists::weigh_neighbors(const Tensor& x, const Tensor& weights) const {
  const auto gradient = [*this, x, weights](const Tensor& dy, InputGradients& dx) {
    if (is_grad_enabled()) {
      const Shape by_head{incoming.entries, weights.size(1), x.size(1) / weights.size(1)};
      const Tensor messages = flatten(reshape(of_sources(x), by_head) * unsqueeze(weights, 2), 1);
      return delegate(dx, {entries_by_target().reduce(messages, Aggregate::sum)});
    }
    const Tensor dz = plain(dy);
    if (dx.wanted(0)) dx[0] = outgoing.reduce(op, dz, Combine::sum, weights);
    if (!dx.wanted(1)) return;
    dx[1] = allocate(op, weights.shape(), DType::float32, weights.device());
    launch(op, Sddmm{.values = dx[1],
                     .offsets = incoming.offsets,
                     .rows = targets,
                     .columns = incoming.items,
                     .a = dz,
                     .b = plain(x)});
  };
  return with_differentiable_gradient(op, incoming.reduce(op, x, Combine::sum, weights),
                                      {x, weights}, gradient);
}

EdgeLists GraphAccess::edges(const char* op, const graph::Graph& graph) {
  EdgeLists lists = all_edges(op, graph);
  if (graph.valid_nodes().defined()) {
    lists.incoming.offsets = graph.incoming_offsets_;
    lists.outgoing.offsets = graph.outgoing_offsets_;
  }
  return lists;
}

EdgeLists GraphAccess::all_edges(const char* op, const graph::Graph& graph) {
  return lists_of(op, graph.adjacency_, graph.adjacency_edges_);
}

EdgeLists GraphAccess::edges_with_loops(const char* op, const graph::Graph& graph) {
  return lists_of(op, graph.gcn_adjacency_, graph.gcn_edges_);
}

graph::Graph GraphAccess::padded(const Tensor& edge_index, std::int64_t num_nodes,
                                 const Tensor& edge_weight, std::int32_t valid_nodes,
                                 std::int32_t valid_edges) {
  return {edge_index, num_nodes, edge_weight, graph::Graph::Valid{valid_nodes, valid_edges}};
}

graph::Graph GraphAccess::padded_layer(SparseMatrix adjacency, SparseMatrix gcn_adjacency,
                                       std::int32_t valid_targets, std::int32_t valid_edges) {
  graph::Graph layer;
  layer.edge_index_ = stack({adjacency.column_indices(), adjacency.row_indices()});
  layer.adjacency_ = std::move(adjacency);
  layer.gcn_adjacency_ = std::move(gcn_adjacency);
  layer.mark_padding({valid_targets, valid_edges});
  return layer;
}

}  // namespace reprise::detail
