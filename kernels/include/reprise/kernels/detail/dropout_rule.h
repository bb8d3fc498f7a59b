// The operands of a dropout, by itself or fused into another kernel.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// An element is kept, and scaled, if its half-word of the draw is
/// at least `threshold`.
struct DropoutRule {
  In draw;  ///< A philox::Draw. Without one, everything is kept.
  std::int32_t threshold = 0;
  float scale = 1;
  REPRISE_FIELDS(draw, threshold, scale)

  bool drops() const { return draw.defined(); }
};

}  // namespace reprise::detail
