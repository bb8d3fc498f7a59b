// Segment reductions over the edges that meet at each node, or over the nodes of each graph.
// Operands are contiguous: float32 values and int32 indices, which were checked when the graph was
// built. A row may hold any share of the entries, and any size may be 0.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/indexing.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// Row r owns the entries from `offsets[r]` up to `offsets[r + 1]`. The first offset is 0, and the
/// entries beyond the last are padding, which nothing reads.
struct Segments {
  In offsets;  ///< [rows + 1]
  In items;    ///< Optional [entries]: the row of the operand that each entry stands for.
  In order;    ///< Optional [entries]: where each entry lies in an operand with a row per edge.
  std::int64_t entries = 0;
  REPRISE_FIELDS(offsets, items, order, entries)

  std::int64_t rows() const { return offsets.numel() - 1; }
  std::int64_t bytes() const { return bytes_of(offsets, items, order); }
};

/// y[r] combines x[item] over the entries of row r, and is 0 if there are none. A NaN wins.
struct SegmentReduce {
  static constexpr const char* kName = "segment_reduce";
  Out y;  ///< [rows, width]
  Segments segments;
  In x;        ///< [items, width]
  In weights;  ///< Optional [entries, heads], in a sum: one for each equal part of the width.
  Combine combine = Combine::sum;
  REPRISE_FIELDS(y, segments, x, weights, combine)

  std::int64_t heads() const { return weights.defined() ? weights.shape[1] : 1; }
  Cost cost() const {
    return {.flops = (weights.defined() ? 2 : 1) * segments.entries * y.shape[1],
            .bytes = segments.bytes() + bytes_of(y, x, weights)};
  }
};

/// y[r, c] sums shares[item, c] over the entries of row r for which others[item, c] == own[r, c].
/// It counts the ties of a maximum, and then carries the gradient to them.
struct SegmentMatches {
  static constexpr const char* kName = "segment_matches";
  Out y;  ///< [rows, width]
  Segments segments;
  In own;     ///< [rows, width]
  In others;  ///< [items, width]
  In shares;  ///< Optional [items, width]. Left out, they are 1.
  REPRISE_FIELDS(y, segments, own, others, shares)

  Cost cost() const {
    return {.flops = 2 * segments.entries * y.shape[1],
            .bytes = segments.bytes() + bytes_of(y, own, others, shares)};
  }
};

Prepared prepare(const SegmentReduce& kernel, CpuStream& stream);
Prepared prepare(const SegmentReduce& kernel, CudaStream& stream);
void run(const SegmentReduce& kernel, CpuStream& stream);
void run(const SegmentReduce& kernel, CudaStream& stream);
Prepared prepare(const SegmentMatches& kernel, CpuStream& stream);
Prepared prepare(const SegmentMatches& kernel, CudaStream& stream);
void run(const SegmentMatches& kernel, CpuStream& stream);
void run(const SegmentMatches& kernel, CudaStream& stream);

}  // namespace reprise::detail
