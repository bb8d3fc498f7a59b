// What the ops on [N, C, ...] that keep their input's layout have in common.
#pragma once

#include "reprise/core/detail/image_layout.h"
#include "reprise/core/ops/copy.h"

namespace reprise::detail {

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
