// What the ops on [N, C, ...] that keep their input's layout have in common.
#pragma once

#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"

namespace reprise::detail {

/// The strides of [C][...][N].
inline Strides batch_last_strides(const Shape& shape) {
  Shape others = shape;
  others.erase(0);
  others.push_back(shape[0]);
  Strides strides = contiguous_strides(others);
  strides.erase(strides.size() - 1);
  strides.insert(0, 1);
  return strides;
}

/// Whether x is laid out as [C][...][N], and not also contiguous.
inline bool has_batch_last(const Tensor& x) {
  if (x.is_contiguous()) return false;
  const Strides strides = batch_last_strides(x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1 && x.strides()[axis] != strides[axis]) return false;
  }
  return true;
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
