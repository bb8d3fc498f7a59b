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

/// y[o, index[m], i] = x[o, m, i], in place. For any type of element.
struct Put {
  static constexpr const char* kName = "put";
  InOut y;
  In x;
  In index;  ///< A contiguous vector.
  In kept;   ///< Optional bools like `index`: the positions to write. No two of those are equal.
  REPRISE_FIELDS(y, x, index, kept)

  Cost cost() const { return {.bytes = 2 * x.bytes() + bytes_of(index, kept)}; }
};

/// y[o, m, i] = the sum over t of weights[t, m] x[o, sources[t, m], i], in float32. A term whose
/// weight is 0 is left out, and those come last. All sources are in range.
///
/// With taps for rows, it does the same along the axis before, which is folded into the outer one.
struct Resample {
  static constexpr const char* kName = "resample";
  Out y;
  In x;
  In sources, weights;  ///< int32 and float32 [taps, count].
  In row_sources = {}, row_weights = {};
  REPRISE_FIELDS(y, x, sources, weights, row_sources, row_weights)

  /// Taps for rows need an x[o] of so many elements.
  static constexpr std::int64_t kShortestRow = 16, kLongestRow = 1 << 17;

  std::int64_t rows() const { return row_weights.defined() ? row_weights.shape[1] : 1; }
  std::int64_t input_rows() const { return x.shape[0] / (y.shape[0] / rows()); }

  Cost cost() const { return {.flops = 2 * y.numel() * weights.shape[0], .bytes = bytes_of(y, x)}; }
};

void run(const Put& kernel, CpuStream& stream);
void run(const Put& kernel, CudaStream& stream);
Prepared prepare(const Resample& kernel, CpuStream& stream);
void run(const Resample& kernel, CpuStream& stream);
void run(const Resample& kernel, CudaStream& stream);
void run(const Gather& kernel, CpuStream& stream);
void run(const Gather& kernel, CudaStream& stream);
Prepared prepare(const Scatter& kernel, CudaStream& stream);
void run(const Scatter& kernel, CpuStream& stream);
void run(const Scatter& kernel, CudaStream& stream);

}  // namespace reprise::detail
