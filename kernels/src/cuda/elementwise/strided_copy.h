// Batched copies between strided views, for rearranging weights and states.
#pragma once

#include <span>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// A copy between float views of one shape, with up to three axes and any strides.
struct StridedCopy {
  View to;                ///< Left out, nothing is copied.
  View from;              ///< Left out, it is zero.
  bool reverses = false;  ///< Whether the first axis is copied in reverse order.
};

/// Makes copies that do not depend on each other, many in one launch.
void copy_strided(std::span<const StridedCopy> copies, const CudaStream& stream);

/// Fills a contiguous view with zeros.
void clear(const View& view, const CudaStream& stream);

}  // namespace reprise::detail::cuda
