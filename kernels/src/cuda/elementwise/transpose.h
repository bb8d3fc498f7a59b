// The tiled transpose that serves copies from one layout to another.
#pragma once

#include "reprise/kernels/detail/elementwise.h"

namespace reprise::detail::cuda {

/// Whether `kernel` copies float matrices, or a batch of them, from one layout to the other.
bool is_transposition(const Elementwise& kernel, const ElementwiseLayout& layout);

void transpose(const Elementwise& kernel, const ElementwiseLayout& layout,
               const CudaStream& stream);

}  // namespace reprise::detail::cuda
