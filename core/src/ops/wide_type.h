// Widens a tensor to the element types that reductions, scatters and sorts work in.
#pragma once

#include "reprise/core/ops/copy.h"
#include "reprise/core/tensor.h"

namespace reprise::detail {

/// x as reducing and sorting kernels take it: contiguous, and float32 or else int64.
inline Tensor widened(const Tensor& x) {
  return contiguous(x.to(is_floating(x.dtype()) ? DType::float32 : DType::int64));
}

}  // namespace reprise::detail
