#pragma once

#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"

namespace reprise::test {

/// x with its first axis innermost in memory, as convolutions leave it on the CPU.
inline Tensor with_batch_last(const Tensor& x) {
  Dims there;
  Dims back;
  for (int axis = 0; axis < x.rank(); ++axis) {
    there.push_back((axis + 1) % x.rank());
    back.push_back((axis + x.rank() - 1) % x.rank());
  }
  return permute(contiguous(permute(x, there)), back);
}

}  // namespace reprise::test
