#pragma once

#include <span>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Between float views of one shape, with up to three axes and any strides.
struct StridedCopy {
  View to;                ///< Left out, nothing is copied.
  View from;              ///< Left out, it is zero.
  bool reverses = false;  ///< The order along the first axis.
};

/// Makes copies that do not depend on each other, many in one launch.
void copy_strided(std::span<const StridedCopy> copies, const CudaStream& stream);

/// Fills a contiguous view with zeros.
void clear(const View& view, const CudaStream& stream);

}  // namespace reprise::detail::cuda
