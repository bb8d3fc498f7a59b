// Vectorised transposition of float matrices on the CPU.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/elementwise.h"

namespace reprise::detail::cpu {

/// to[j, i] = from[i, j], for `rows` by `columns` elements of `from`, on this thread.
void transpose(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns);

/// Runs a kernel that only copies floats to a layout with another innermost axis, if it is one.
bool run_if_transposing(const Elementwise& kernel, const ElementwiseLayout& layout);

}  // namespace reprise::detail::cpu
