// The GraphSAGE layer, over all of a node's neighbours.
#pragma once

#include <cstdint>

#include "reprise/core/ops/indexing.h"
#include "reprise/core/sparse_matrix.h"
#include "reprise/graph/graph.h"
#include "reprise/nn/linear.h"

namespace reprise::graph {

struct SageConvOptions {
  Aggregate aggregate = Aggregate::mean;
  bool normalize = false;   ///< Scales each result to unit length.
  bool root_weight = true;  ///< False leaves out `lin_r`.
  bool bias = true;
};

/// GraphSAGE: y = lin_l(the aggregate of the neighbours) + lin_r(x). Its results and parameter
/// names are those of PyTorch Geometric's SAGEConv.
struct SageConv {
  nn::Linear lin_l, lin_r;
  SageConvOptions options;
  REPRISE_FIELDS(lin_l, lin_r)

  SageConv() = default;
  SageConv(std::int64_t in_channels, std::int64_t out_channels,
           const SageConvOptions& conv_options = {});

  /// From [nodes, in_channels] to [targets, out_channels].
  Tensor operator()(const Graph& graph, const Tensor& x) const;
  /// Sparse features work only with a sum or a mean as the aggregate.
  Tensor operator()(const Graph& graph, const SparseMatrix& x) const;
};

}  // namespace reprise::graph
