// The layer of graph convolutional networks (GCN).
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/core/sparse_matrix.h"
#include "reprise/graph/graph.h"
#include "reprise/nn/linear.h"

namespace reprise::graph {

struct GcnConvOptions {
  bool bias = true;
  /// False takes the plain weighted sum over the graph's own edges.
  bool normalize = true;
  /// Applies only with `normalize`.
  bool add_self_loops = true;
  Activation activation = Activation::none;  ///< Fused into the last product.
  SparseAlgorithm algorithm = SparseAlgorithm::csr;
};

/// Kipf and Welling's graph convolution, y = A x weight^T + bias with A the normalised adjacency.
/// Its results and parameter names are those of PyTorch Geometric's GCNConv.
struct GcnConv {
  nn::Linear lin;  ///< Has no bias of its own.
  Parameter bias;
  GcnConvOptions options;
  REPRISE_FIELDS(lin, bias)

  GcnConv() = default;
  GcnConv(std::int64_t in_channels, std::int64_t out_channels,
          const GcnConvOptions& conv_options = {});

  /// From [nodes, in_channels] to [targets, out_channels].
  Tensor operator()(const Graph& graph, const Tensor& x) const;
  Tensor operator()(const Graph& graph, const SparseMatrix& x) const;
};

}  // namespace reprise::graph
