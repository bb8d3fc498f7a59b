// What the segment reductions of both devices share.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/math.h"
#include "reprise/kernels/detail/segments.h"

namespace reprise::detail {

/// `Segments` as plain pointers.
struct SegmentCursor {
  explicit SegmentCursor(const Segments& segments)
      : offsets(segments.offsets.data<std::int32_t>()),
        items(segments.items.data<std::int32_t>()),
        order(segments.order.data<std::int32_t>()),
        rows(segments.rows()) {}

  REPRISE_HOST_DEVICE std::int64_t item(std::int64_t entry) const {
    return items != nullptr ? items[entry] : entry;
  }
  REPRISE_HOST_DEVICE std::int64_t edge(std::int64_t entry) const {
    return order != nullptr ? order[entry] : entry;
  }
  /// Where the padding begins.
  REPRISE_HOST_DEVICE std::int64_t used() const { return offsets[rows]; }

  /// The row that owns all the entries of [begin, end), or -1.
  REPRISE_HOST_DEVICE std::int64_t owner(std::int64_t begin, std::int64_t end) const {
    if (end > used()) return -1;
    std::int64_t low = 0;
    for (std::int64_t high = rows - 1; low < high;) {
      const std::int64_t middle = (low + high) >> 1;
      if (offsets[middle + 1] > begin) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return end <= offsets[low + 1] ? low : -1;
  }

  const std::int32_t *offsets, *items, *order;
  std::int64_t rows;
};

REPRISE_HOST_DEVICE float identity_of(Combine combine) {
  if (combine == Combine::sum) return 0;
  return combine == Combine::min ? math::kInfinity : -math::kInfinity;
}

REPRISE_HOST_DEVICE float combined(Combine combine, float so_far, float term) {
  if (combine == Combine::sum) return so_far + term;
  const bool wins = combine == Combine::min ? term < so_far : term > so_far;
  return wins | (term != term) ? term : so_far;  // NOLINT(misc-redundant-expression): a NaN.
}

}  // namespace reprise::detail
