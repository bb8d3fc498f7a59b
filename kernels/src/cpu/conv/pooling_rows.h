// The part of a pooling pass that the CPU's vector loops take.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/pooling.h"

namespace reprise::detail::cpu {

/// Rows of one plane, as [rows, columns, inner]. The source is x or dy, and the result y or dx.
struct PoolRows {
  static constexpr std::int64_t kLeastInner = 8;

  const Pooling& pooling;
  /// The inputs of each column of outputs or, for the gradient of maxima, the reverse.
  const PoolAxis::Span* spans;
  std::int64_t inner;
  const float* source;
  float* result;
  std::int32_t* chosen;                              ///< Null, or laid out as y and dy are.
  std::int64_t first_source_row = 0, first_row = 0;  ///< Where the source and the result begin.
};

}  // namespace reprise::detail::cpu
