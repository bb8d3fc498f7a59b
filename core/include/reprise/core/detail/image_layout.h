// How images of shape [N, C, ...] lie in memory. Convolutions take them with the batch innermost
// (CHWN) on the CPU, and channels-last (NHWC) on a GPU. Norms and pooling keep either layout.
#pragma once

#include "reprise/core/detail/op_support.h"
#include "reprise/kernels/detail/conv.h"

namespace reprise::detail {

/// Which of the first `candidates` axes x has innermost, unless x is also contiguous.
inline int innermost_axis(const Tensor& x, int candidates) {
  for (int axis = 0; axis < candidates && !x.is_contiguous(); ++axis) {
    const Strides strides = strides_with_innermost(x.shape(), axis);
    bool matches = true;
    for (int i = 0; i < x.rank(); ++i) matches &= x.shape()[i] == 1 || x.strides()[i] == strides[i];
    if (matches) return axis;
  }
  return kNoAxis;
}

/// The layout in which the convolutions of a device read and write images.
inline Strides image_strides(const Shape& shape, Device device) {
  return device.is_cpu() ? strides_with_innermost(shape, 0) : channels_last_strides(shape);
}

/// The layout in which the convolutions of a device read a filter.
inline Strides filter_strides(const Shape& shape, Device device) {
  return device.is_cpu() ? contiguous_strides(shape) : channels_last_strides(shape);
}

inline Tensor new_image(const char* op, const Shape& shape, Device device) {
  return allocate(op, shape, image_strides(shape, device), DType::float32, device);
}

/// x in its device's layout for images, copied only if need be.
inline Tensor as_image(const char* op, const Tensor& x) {
  return with_strides(op, x, image_strides(x.shape(), x.device()));
}

}  // namespace reprise::detail
