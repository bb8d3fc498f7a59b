// Stable argsort and top-k of rows.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// The first k places of each row's sorted order. Equal values keep their order, and NaN counts as
/// the largest. All operands are contiguous.
struct Sort {
  static constexpr const char* kName = "sort";
  Out indices;  ///< int64 [rows, k]
  In x;         ///< float32 or int64 [rows, length]
  bool descending = false;
  REPRISE_FIELDS(indices, x, descending)

  Cost cost() const { return {.flops = x.numel(), .bytes = bytes_of(indices, x)}; }
};

Prepared prepare(const Sort& kernel, CpuStream& stream);
Prepared prepare(const Sort& kernel, CudaStream& stream);
void run(const Sort& kernel, CpuStream& stream);
void run(const Sort& kernel, CudaStream& stream);

}  // namespace reprise::detail
