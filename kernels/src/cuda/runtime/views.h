// Views of views, for routines that hand parts of their operands to other kernels.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Null for an operand that was left out.
inline float* floats_of(const View& view) {
  return view.defined() ? static_cast<float*>(view.address) : nullptr;
}

/// The first elements of a contiguous view, in another shape.
inline View reshaped(View view, const Shape& shape) {
  view.shape = shape;
  view.strides = contiguous_strides(shape);
  return view;
}

/// `count` places along `axis` of a float view, from `first` on.
inline View narrowed(View view, int axis, std::int64_t first, std::int64_t count) {
  view.address = static_cast<float*>(view.address) + first * view.strides[axis];
  view.shape[axis] = count;
  return view;
}

/// Axis i of the result is axis `order[i]` of the view.
inline View permuted(const View& view, const Dims& order) {
  View result = view;
  for (int axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = view.shape[order[axis]];
    result.strides[axis] = view.strides[order[axis]];
  }
  return result;
}

inline View transposed(const View& matrix) { return permuted(matrix, {1, 0}); }

/// With a new first axis, along which the view repeats.
inline View repeated(View view, std::int64_t times) {
  view.shape.insert(0, times);
  view.strides.insert(0, 0);
  return view;
}

}  // namespace reprise::detail::cuda
