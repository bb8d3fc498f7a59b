// Shape checks and reshaping for the graph layers and ops.
#include "layer_support.h"

#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"

namespace reprise::detail {

void check_features(const char* layer, const graph::Graph& graph, const Shape& features,
                    std::int64_t channels) {
  if (features == Shape{graph.num_nodes(), channels}) return;
  fail(
      "{}: the features have shape {}, but the graph has {} nodes and the layer takes {} channels.",
      layer, features, graph.num_nodes(), channels);
}

void check_edge_features(const char* layer, const graph::Graph& graph, const Tensor& edge_attr,
                         std::int64_t edge_dim) {
  if (!edge_attr.defined()) {
    if (edge_dim == 0) return;
    fail("{}: the layer takes {} edge features, but was given none.", layer, edge_dim);
  }
  require_float(layer, edge_attr, "edge_attr");
  if (edge_attr.shape() == Shape{graph.num_edges(), edge_dim}) return;
  fail("{}: edge_attr has shape {}, but the graph has {} edges and the layer's edge_dim is {}.",
       layer, edge_attr.shape(), graph.num_edges(), edge_dim);
}

void check_edge_index(const char* op, const Tensor& edge_index) {
  require_indices(op, edge_index, "edge_index");
  if (edge_index.rank() == 2 && edge_index.size(0) == 2) return;
  fail("{}: edge_index must have shape [2, edges], sources and then targets, but has {}.", op,
       edge_index.shape());
}

void check_rows(const char* op, const Tensor& x, std::int64_t count, const char* of_what) {
  require_float(op, x, "the input");
  if (x.rank() > 0 && x.size(0) == count) return;
  fail("{}: the input has shape {}, but needs a row for each of the {} {}.", op, x.shape(), count,
       of_what);
}

Parameter input_major(const Tensor& weight) { return {transpose(clone(transpose(weight)))}; }

Tensor target_rows(const graph::Graph& graph, const Tensor& x) {
  return x.size(0) == graph.num_targets() ? x : slice(x, 0, 0, graph.num_targets());
}

Tensor as_matrix(const Tensor& x) {
  if (x.rank() == 2) return x;
  return x.rank() == 1 ? unsqueeze(x, 1) : flatten(x, 1);
}

Tensor with_row_shape(const Tensor& matrix, const Tensor& like) {
  if (like.rank() == 2) return matrix;
  Shape shape = like.shape();
  shape[0] = matrix.size(0);
  return reshape(matrix, shape);
}

}  // namespace reprise::detail
