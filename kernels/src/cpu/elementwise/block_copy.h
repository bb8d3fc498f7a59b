// Strided copies of small matrices on this thread, by which the CPU's kernels change layouts.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reprise/kernels/bfloat16.h"

namespace reprise::detail::cpu {

/// Element [i, j] lies i * row_stride + j * column_stride elements from `data`.
struct StridedBlock {
  std::byte* data;
  std::int64_t row_stride, column_stride;
};

/// Copies `rows` by `columns` elements of `size` bytes, which is 1, 2, 4 or 8. A stride of the
/// source may be 0.
void copy_block(StridedBlock to, StridedBlock from, std::int64_t rows, std::int64_t columns,
                std::size_t size);

/// to[j, i] = from[i, j], for `rows` by `columns` elements of `from`.
void transpose(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns);

void widen(const BFloat16* from, float* to, std::int64_t count);
void narrow(const float* from, BFloat16* to, std::int64_t count);

}  // namespace reprise::detail::cpu
