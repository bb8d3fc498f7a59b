// The messages of a crystal graph convolution, summed as they are made. For an edge between a row
// and an item of some `Segments`,
//
//   [gate | value] = own[row] + others[item] + features[edge] weight
//   message = sigmoid(gate) softplus(value)
//
// Nothing is kept for an edge: the gradients compute its gate and value again.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/segments.h"

namespace reprise::detail {

struct GatedEdges {
  Segments segments;
  In own;       ///< [rows, 2 channels]
  In others;    ///< [items, 2 channels]
  In features;  ///< Optional [entries, depth].
  In weight;    ///< [depth, 2 channels], with the features.
  REPRISE_FIELDS(segments, own, others, features, weight)

  std::int64_t channels() const { return own.shape[1] / 2; }
  std::int64_t depth() const { return features.defined() ? features.shape[1] : 0; }
  /// The cost of `count` edges. A transcendental function counts as one operation.
  Cost cost(std::int64_t count, std::int64_t other_bytes) const {
    return {.flops = count * channels() * (6 + 4 * depth()),
            .bytes = other_bytes + segments.bytes() + bytes_of(own, others, features, weight)};
  }
};

/// y[r] sums the messages of row r.
struct GatedSum {
  static constexpr const char* kName = "gated_sum";
  Out y;  ///< [rows, channels]
  GatedEdges edges;
  REPRISE_FIELDS(y, edges)

  Cost cost() const { return edges.cost(edges.segments.entries, y.bytes()); }
};

/// The gradient of `own`. With the edges reversed, that is the gradient of what was `others`.
struct GatedSumGradient {
  static constexpr const char* kName = "gated_sum_gradient";
  Out down;  ///< [rows, 2 channels]
  GatedEdges edges;
  In dy;
  bool reversed = false;  ///< Whether dy has a row for each item, and not for each row.
  REPRISE_FIELDS(down, edges, dy, reversed)

  Cost cost() const { return edges.cost(edges.segments.entries, bytes_of(down, dy)); }
};

/// The gradient of [gate | value] for a run of entries, and 0 for padding.
struct GatedEdgeGradient {
  static constexpr const char* kName = "gated_edge_gradient";
  Out dz;  ///< [count, 2 channels]
  GatedEdges edges;
  In rows;  ///< [entries]
  In dy;
  std::int64_t first = 0;
  REPRISE_FIELDS(dz, edges, rows, dy, first)

  Cost cost() const { return edges.cost(dz.shape[0], bytes_of(dz, dy)); }
};

Prepared prepare(const GatedSum& kernel, CpuStream& stream);
Prepared prepare(const GatedSum& kernel, CudaStream& stream);
void run(const GatedSum& kernel, CpuStream& stream);
void run(const GatedSum& kernel, CudaStream& stream);
Prepared prepare(const GatedSumGradient& kernel, CpuStream& stream);
Prepared prepare(const GatedSumGradient& kernel, CudaStream& stream);
void run(const GatedSumGradient& kernel, CpuStream& stream);
void run(const GatedSumGradient& kernel, CudaStream& stream);
void run(const GatedEdgeGradient& kernel, CpuStream& stream);
void run(const GatedEdgeGradient& kernel, CudaStream& stream);

}  // namespace reprise::detail
