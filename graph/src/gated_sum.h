// CgConv's messages and their aggregation, fused into one op.
#pragma once

#include "edge_lists.h"

namespace reprise::detail {

/// Each part of an edge's [gate | value], which the kernels' gated_sum.h explains.
struct GatedTerms {
  Tensor targets;        ///< [targets, 2 channels]
  Tensor sources;        ///< [nodes, 2 channels]
  Tensor features = {};  ///< Optional [entries, depth].
  Tensor weight = {};    ///< [depth, 2 channels], with the features.
};

/// For each target, the sum of sigmoid(gate) softplus(value) over its edges.
Tensor gated_sum(const EdgeLists& lists, const GatedTerms& terms);

}  // namespace reprise::detail
