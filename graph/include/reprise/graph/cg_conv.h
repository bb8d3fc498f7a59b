// The convolution of crystal graph networks (CGCNN, Xie and Grossman).
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/graph/graph.h"
#include "reprise/nn/batch_norm.h"
#include "reprise/nn/linear.h"

namespace reprise::graph {

struct CgConvOptions {
  std::int64_t edge_dim = 0;  ///< The number of edge features.
  bool batch_norm = false;
  bool bias = true;
};

/// Edge features that are pos[target] - pos[source], for a `pos` of [nodes, edge_dim]. They are
/// projected once for each node, and never made for each edge.
struct Displacements {
  Tensor pos;
};

/// The crystal graph convolution: node i adds sigmoid(lin_f(z)) softplus(lin_s(z)) for each edge
/// from a node j, with z = [x_i, x_j, the edge's features]. Its results and parameter names are
/// those of PyTorch Geometric's CGConv. It projects the nodes, not the edges, and keeps no message.
struct CgConv {
  nn::Linear lin_f, lin_s;
  std::optional<nn::BatchNorm1d> bn;  ///< Normalises the sum, before x is added.
  REPRISE_FIELDS(lin_f, lin_s, bn)

  CgConv() = default;
  explicit CgConv(std::int64_t channels, const CgConvOptions& options = {});

  /// From [nodes, channels], and [edges, edge_dim], to [targets, channels].
  Tensor operator()(const Graph& graph, const Tensor& x, const Tensor& edge_attr = {}) const;
  Tensor operator()(const Graph& graph, const Tensor& x, const Displacements& edges) const;
};

}  // namespace reprise::graph
