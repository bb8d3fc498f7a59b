// The two-dimensional sizes that convolution and pooling take.
#pragma once

#include <cstdint>

#include "reprise/kernels/fields.h"

namespace reprise {

/// A size, stride, padding or dilation of an image: `3` for both axes, or `{3, 1}`.
struct Size2d {
  std::int64_t height, width;
  REPRISE_FIELDS(height, width)

  constexpr Size2d(std::int64_t both) : height(both), width(both) {}
  constexpr Size2d(std::int64_t down, std::int64_t across) : height(down), width(across) {}
  bool operator==(const Size2d&) const = default;
};

}  // namespace reprise
