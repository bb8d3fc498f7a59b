// What the ops on [N, C, ...] that keep their input's layout have in common.
#pragma once

#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"

namespace reprise::detail {

inline constexpr int kNoAxis = -1;

/// The strides of a contiguous tensor but for `axis`, which is innermost: [C][...][N] for the
/// batch, and [N][...][C] for the channels.
inline Strides strides_with_innermost(const Shape& shape, int axis) {
  if (axis == kNoAxis) return contiguous_strides(shape);
  Shape others = shape;
  others.erase(axis);
  others.push_back(shape[axis]);
  Strides strides = contiguous_strides(others);
  strides.erase(strides.size() - 1);
  strides.insert(axis, 1);
  return strides;
}

/// Which of the first `candidates` axes x has innermost in that way, unless it is also contiguous.
inline int innermost_axis(const Tensor& x, int candidates) {
  for (int axis = 0; axis < candidates && !x.is_contiguous(); ++axis) {
    const Strides strides = strides_with_innermost(x.shape(), axis);
    bool matches = true;
    for (int i = 0; i < x.rank(); ++i) matches &= x.shape()[i] == 1 || x.strides()[i] == strides[i];
    if (matches) return axis;
  }
  return kNoAxis;
}

inline void require_channels(const char* op, const Tensor& x) {
  require_float(op, x, "the input");
  if (x.rank() < 2 || x.shape()[1] == 0) {
    fail("{}: the input is {}, but must be [N, C, ...] with at least one channel.", op, x.shape());
  }
}

/// An optional list with a number for each channel of x, as a kernel reads it.
inline Tensor per_channel(const char* op, const Tensor& list, const Tensor& x, const char* role) {
  if (!list.defined()) return list;
  require_float(op, list, role);
  if (list.shape() != Shape{x.shape()[1]}) {
    fail("{}: the input {} has {} channels, but {} is {}.", op, x.shape(), x.shape()[1], role,
         list.shape());
  }
  return contiguous(list.detach());
}

}  // namespace reprise::detail
