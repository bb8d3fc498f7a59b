// Checks of shapes and strides that come from outside, where any product may overflow.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "reprise/kernels/dims.h"

namespace reprise::detail {

/// The most elements for which the bytes of the widest type can still be counted.
inline constexpr std::int64_t kMostElements = std::numeric_limits<std::int64_t>::max() / 8;

/// Even beside an empty axis, the others must not overflow the strides.
inline bool is_valid_shape(const Shape& shape) {
  std::int64_t room = kMostElements;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > room) return false;
    room /= std::max<std::int64_t>(size, 1);
  }
  return true;
}

/// The elements from a view's first to its last, both included. Nothing if it is not a view.
inline std::optional<std::int64_t> extent_of(const Shape& shape, const Strides& strides) {
  if (!is_valid_shape(shape) || strides.size() != shape.size()) return std::nullopt;
  std::int64_t extent = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t steps = std::max<std::int64_t>(shape[axis] - 1, 0);
    const std::int64_t most = (kMostElements - extent) / std::max<std::int64_t>(steps, 1);
    if (strides[axis] < 0 || strides[axis] > most) return std::nullopt;
    extent += steps * strides[axis];
  }
  return shape.product() == 0 ? 0 : extent;
}

}  // namespace reprise::detail
