// One-pass forms, for the CPU, of ops that otherwise take several launches. Operands are contiguous
// float32.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// y[o, n, i] = x[o, length - 1 - n, i].
struct Reverse {
  static constexpr const char* kName = "reverse";
  Out y;
  In x;
  REPRISE_FIELDS(y, x)

  Cost cost() const { return {.bytes = bytes_of(y, x)}; }
};

/// y[o, row, column] = x[o, row, column] on one side of a diagonal and on it, and otherwise 0.
struct Triangle {
  static constexpr const char* kName = "triangle";
  Out y;
  In x;
  std::int64_t diagonal = 0;
  bool is_lower = true;
  REPRISE_FIELDS(y, x, diagonal, is_lower)

  Cost cost() const { return {.bytes = y.bytes() + x.bytes() / 2}; }
};

/// y[o, i] = the product over n of x[o, n, i], or else the sum of their squares.
struct Accumulate {
  static constexpr const char* kName = "accumulate";
  Out y;
  In x;
  bool multiplies = false;
  REPRISE_FIELDS(y, x, multiplies)

  Cost cost() const { return {.flops = 2 * x.numel(), .bytes = bytes_of(y, x)}; }
};

void run(const Reverse& kernel, CpuStream& stream);
void run(const Triangle& kernel, CpuStream& stream);
void run(const Accumulate& kernel, CpuStream& stream);

}  // namespace reprise::detail
