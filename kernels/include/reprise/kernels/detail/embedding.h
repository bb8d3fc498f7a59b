// The gradient of an embedding lookup, as a segmented sum over sorted ids.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/host_device.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// Row r of dweight is the sum of the rows of dy whose id is r. It is written once, and its terms
/// are added in an order that the ids decide. All operands are contiguous, and an id out of range
/// is skipped.
struct EmbeddingGradient {
  static constexpr const char* kName = "embedding_gradient";
  Out dweight;  ///< [rows, width]
  In dy;        ///< [count, width]
  In ids;       ///< int64 [count], sorted.
  /// int64 [count]: the row of dy that each of the ids came from. It may be left out, if
  /// the rows are in the order of the ids.
  In places;
  std::int64_t padding = -1;  ///< This row of dweight is 0.
  REPRISE_FIELDS(dweight, dy, ids, places, padding)

  Cost cost() const { return {.flops = dy.numel(), .bytes = bytes_of(dweight, dy, ids, places)}; }
};

/// `EmbeddingGradient` without the rows that were not looked up. Its dweight is [count,
/// width], and has each id's sum where that id first occurs, and zeros where it occurs again.
struct LookedUpGradient {
  static constexpr const char* kName = EmbeddingGradient::kName;
  EmbeddingGradient sums;
  REPRISE_FIELDS(sums)

  Cost cost() const { return sums.cost(); }
};

/// How many of the sorted ids are below `id`.
REPRISE_HOST_DEVICE std::int64_t count_below(const std::int64_t* ids, std::int64_t count,
                                             std::int64_t id) {
  std::int64_t low = 0;
  while (low < count) {
    const std::int64_t middle = (low + count) / 2;
    if (ids[middle] < id) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

namespace cpu {
/// Writes rows [begin, end) of dweight, which are `width` long, from `to` on.
void sum_embedding_rows(const EmbeddingGradient& kernel, std::int64_t begin, std::int64_t end,
                        std::int64_t width, float* to);
}  // namespace cpu

void run(const LookedUpGradient& kernel, CpuStream& stream);
void run(const LookedUpGradient& kernel, CudaStream& stream);
void run(const EmbeddingGradient& kernel, CpuStream& stream);
void run(const EmbeddingGradient& kernel, CudaStream& stream);

}  // namespace reprise::detail
