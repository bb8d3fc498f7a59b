// How a filter or a pooling window slides over an image.
#pragma once

#include <compare>
#include <cstdint>

#include "reprise/kernels/detail/host_device.h"
#include "reprise/kernels/fields.h"

namespace reprise::detail {

struct WindowAxis {
  std::int64_t size = 1, stride = 1, padding = 0, dilation = 1;
  REPRISE_FIELDS(size, stride, padding, dilation)

  /// The span from the first tap to the last.
  REPRISE_HOST_DEVICE std::int64_t extent() const { return (size - 1) * dilation + 1; }
  /// What tap `tap` of output `output` reads. Outside the image, it is padding.
  REPRISE_HOST_DEVICE std::int64_t input(std::int64_t output, std::int64_t tap) const {
    return output * stride + tap * dilation - padding;
  }
  /// How many whole windows fit. The padded input is at least `extent()` long.
  std::int64_t outputs(std::int64_t inputs) const {
    return (inputs + 2 * padding - extent()) / stride + 1;
  }
  auto operator<=>(const WindowAxis&) const = default;
};

struct Window {
  WindowAxis down, across;
  REPRISE_FIELDS(down, across)

  REPRISE_HOST_DEVICE std::int64_t taps() const { return down.size * across.size; }
  auto operator<=>(const Window&) const = default;
};

}  // namespace reprise::detail
