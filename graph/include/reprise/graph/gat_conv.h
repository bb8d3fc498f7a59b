// The layer of graph attention networks (GAT).
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/core/sparse_matrix.h"
#include "reprise/graph/graph.h"
#include "reprise/nn/linear.h"

namespace reprise::graph {

struct GatConvOptions {
  std::int64_t heads = 1;
  bool concat = true;  ///< False takes the mean of the heads.
  double negative_slope = 0.2;
  double dropout = 0;  ///< On the attention weights.
  /// Gives each node exactly one self-loop, whose features are the mean of its other incoming
  /// edges'.
  bool add_self_loops = true;
  std::int64_t edge_dim = 0;  ///< The number of edge features.
  bool bias = true;
};

/// Graph attention. Its results and parameter names are those of PyTorch Geometric's GATConv. For
/// an edge it keeps a few numbers for each head, and no message.
struct GatConv {
  nn::Linear lin, lin_edge;
  Parameter att_src, att_dst, att_edge;  ///< [1, heads, out_channels]
  Parameter bias;
  GatConvOptions options;
  REPRISE_FIELDS(lin, lin_edge, att_src, att_dst, att_edge, bias)

  GatConv() = default;
  GatConv(std::int64_t in_channels, std::int64_t out_channels,
          const GatConvOptions& conv_options = {});

  /// From [nodes, in_channels], and [edges, edge_dim], to [targets, heads * out_channels].
  Tensor operator()(const Graph& graph, const Tensor& x, const Tensor& edge_attr = {}) const;
  Tensor operator()(const Graph& graph, const SparseMatrix& x, const Tensor& edge_attr = {}) const;
};

}  // namespace reprise::graph
