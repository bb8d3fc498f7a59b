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

  // The kernels of the same names, without gradients.
  Tensor reduce(const char* op, const Tensor& x, Combine combine, const Tensor& weights = {}) const;
  Tensor matches(const char* op, const Tensor& own, const Tensor& others,
                 const Tensor& shares = {}) const;

  /// Turns sums into means.
  Tensor divide_by_counts(const Tensor& sums) const;
};

/// A mean is a sum first.
Combine combine_for(Aggregate how);

/// Rows of a matrix, each of which belongs to one group: edges by node, or nodes by graph.
struct Grouping {
  const char* op;
  SegmentLists members;
  Tensor group_of;  ///< [rows]. Padding may have the number after the last group.
  bool has_spare_group = false;

  /// A row for each group.
  Tensor reduce(const Tensor& x, Aggregate how) const;
  /// The reverse: for each member, its group's row.
  Tensor spread(const Tensor& x) const;
  /// Within each group. Every row must be a member of one.
  Tensor softmax(const Tensor& scores) const;
};

}  // namespace reprise::detail
