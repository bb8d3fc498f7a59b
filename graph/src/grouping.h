// Segment operations over groups of rows, which message passing and graph pooling share.
#pragma once

#include "reprise/core/ops/indexing.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/detail/segments.h"

namespace reprise::detail {

/// The tensors behind a kernel's `Segments`.
struct SegmentLists {
  Tensor offsets, items, order;
  std::int64_t entries = 0;

  Segments view() const { return {offsets, items, order, entries}; }
  /// An uninitialised result, with a row for each segment.
  Tensor allocate_rows(const char* op, std::int64_t width) const;

  // These launch the kernels SegmentReduce and SegmentMatches, without gradients.
  Tensor reduce(const char* op, const Tensor& x, Combine combine, const Tensor& weights = {}) const;
  Tensor matches(const char* op, const Tensor& own, const Tensor& others,
                 const Tensor& shares = {}) const;

  /// Turns sums into means.
  Tensor divide_by_counts(const Tensor& sums) const;
};

/// The kernel's reduction for an aggregate. A mean is a sum, which the caller then divides.
Combine combine_for(Aggregate how);

/// Rows of a matrix, each of which belongs to one group: edges by node, or nodes by graph.
struct Grouping {
  const char* op;
  SegmentLists members;
  Tensor group_of;  ///< [rows]. Padding may have the number after the last group.
  bool has_spare_group = false;

  /// Combines the rows of each group into one.
  Tensor reduce(const Tensor& x, Aggregate how) const;
  /// From a row for each group to a row for each member, which gets its group's row.
  Tensor spread(const Tensor& x) const;
  /// Softmax within each group. Every row must be a member of a group.
  Tensor softmax(const Tensor& scores) const;
};

}  // namespace reprise::detail
