// Graph convolution, as a sparse-dense product (SpMM) with the normalised adjacency.
#include "reprise/graph/gcn_conv.h"

#include "layer_support.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/nn/init.h"

namespace reprise::graph {
namespace {

SparseMatrix adjacency_for(const GcnConv& conv, const Graph& graph, const Shape& features) {
  detail::check_features("GcnConv", graph, features, conv.lin.weight.shape()[1]);
  if (!conv.options.normalize) return graph.adjacency();
  if (!conv.options.add_self_loops && graph.num_targets() != graph.num_nodes()) {
    detail::fail(
        "GcnConv: a layer of a ReceptiveField is normalised with self-loops only. Without "
        "them, use the whole graph.");
  }
  return conv.options.add_self_loops ? graph.gcn_adjacency()
                                     : normalize_symmetrically(graph.adjacency());
}

Tensor propagate(const GcnConv& conv, const SparseMatrix& adjacency, const Tensor& projected) {
  return matmul(adjacency, projected, {conv.bias, conv.options.activation, conv.options.algorithm});
}

}  // namespace

GcnConv::GcnConv(std::int64_t in_channels, std::int64_t out_channels,
                 const GcnConvOptions& conv_options)
    : options(conv_options) {
  lin.weight = detail::input_major(nn::init::xavier_uniform({out_channels, in_channels}));
  if (options.bias) bias = Parameter(zeros(out_channels));
}

Tensor GcnConv::operator()(const Graph& graph, const Tensor& x) const try {
  const SparseMatrix adjacency = adjacency_for(*this, graph, x.shape());
  // (A x) W and A (x W) are equal, so aggregate on the narrower side.
  if (x.size(1) >= lin.weight.shape()[0]) return propagate(*this, adjacency, lin(x));
  return linear(matmul(adjacency, x, {.algorithm = options.algorithm}), lin.weight, bias,
                options.activation);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor GcnConv::operator()(const Graph& graph, const SparseMatrix& x) const try {
  const SparseMatrix adjacency = adjacency_for(*this, graph, x.shape());
  return propagate(*this, adjacency, linear(x, lin.weight));
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::graph
