// Gather and scatter, which follow an index along the middle axis of [outer, length, inner]. The
// index is int32 or int64 and has any strides, often zero along outer and inner; all else is
// contiguous. An index outside [0, length) is reported as an IndexFault.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// y[o, m, i] = x[o, index[o, m, i], i], or 0 at a bad index. For any type of element.
struct Gather {
  static constexpr const char* kName = "gather";
  Out y;
  In x;
  In index;  ///< Of y's shape.
  REPRISE_FIELDS(y, x, index)

  Cost cost() const { return {.bytes = 2 * y.bytes() + index.bytes()}; }
};

enum class Combine : std::uint8_t { sum, min, max };

/// y[o, n, i] combines every x[o, m, i] whose index[o, m, i] is n. For float32 or int64.
///
/// Where there is none, y is the identity: 0, or the type's highest or lowest value (an infinity
/// for float32). A NaN wins in min and max. An element with a bad index is skipped.
struct Scatter {
  static constexpr const char* kName = "scatter";
  Out y;
  In x;
  In index;  ///< Of x's shape.
  Combine combine = Combine::sum;
  REPRISE_FIELDS(y, x, index, combine)

  Cost cost() const { return {.flops = x.numel(), .bytes = bytes_of(y, x, index)}; }
};

void run(const Gather& kernel, CpuStream& stream);
void run(const Gather& kernel, CudaStream& stream);
Prepared prepare(const Scatter& kernel, CudaStream& stream);
void run(const Scatter& kernel, CpuStream& stream);
void run(const Scatter& kernel, CudaStream& stream);

}  // namespace reprise::detail
