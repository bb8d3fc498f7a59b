// Reductions and prefix sums along the middle axis of a contiguous float32 or int64 [outer, length,
// inner].
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/host_device.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"

namespace reprise::detail {

/// y[o, i] = (sum over n of x[o, n, i]) / divisor, in an order that depends on the shape alone.
struct Sum {
  static constexpr const char* kName = "sum";
  Out y;  ///< Contiguous, of outer * inner elements.
  In x;
  float divisor = 1;  ///< Ignored for int64.
  REPRISE_FIELDS(y, x, divisor)

  Narrowables narrowable() const { return {{&x}}; }
  Cost cost() const { return {.flops = x.numel(), .bytes = bytes_of(y, x)}; }
};

/// The largest or smallest of x[o, :, i] and where it first occurs. A NaN wins either way.
struct Extremum {
  static constexpr const char* kName = "extremum";
  Out values;   ///< Contiguous, of outer * inner elements.
  Out indices;  ///< Contiguous int64, of outer * inner elements.
  In x;         ///< Its length is at least 1.
  bool largest = true;
  REPRISE_FIELDS(values, indices, x, largest)

  Cost cost() const { return {.flops = x.numel(), .bytes = bytes_of(values, indices, x)}; }
};

/// Whether `candidate` displaces `best` in an `Extremum`.
template <class T>
REPRISE_HOST_DEVICE bool beats(T candidate, T best, bool largest) {
  // NOLINTNEXTLINE(misc-redundant-expression): the tests for NaN.
  const bool is_first_nan = (candidate != candidate) & (best == best);
  return (largest ? candidate > best : candidate < best) | is_first_nan;
}

/// y[o, n, i] = sum of x[o, m, i] over m <= n, or over m >= n if `reverse`.
struct Scan {
  static constexpr const char* kName = "scan";
  Out y;
  In x;
  bool reverse = false;
  REPRISE_FIELDS(y, x, reverse)

  Cost cost() const { return {.flops = x.numel(), .bytes = bytes_of(y, x)}; }
};

Prepared prepare(const Sum& kernel, CpuStream& stream);
Prepared prepare(const Sum& kernel, CudaStream& stream);
void run(const Sum& kernel, CpuStream& stream);
void run(const Sum& kernel, CudaStream& stream);
Prepared prepare(const Extremum& kernel, CudaStream& stream);
void run(const Extremum& kernel, CpuStream& stream);
void run(const Extremum& kernel, CudaStream& stream);
Prepared prepare(const Scan& kernel, CudaStream& stream);
void run(const Scan& kernel, CpuStream& stream);
void run(const Scan& kernel, CudaStream& stream);

}  // namespace reprise::detail
