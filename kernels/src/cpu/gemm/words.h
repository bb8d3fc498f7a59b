// Converts a product's operands to the 32-bit words that a tile multiplies.
//
// A word is one float or, `in_pairs`, two bfloat16 that are neighbours along the depth. A last odd
// one is paired with zero. So panels, tiles and caches look the same at either precision.
#pragma once

#include <cstdint>

#include "cpu/gemm/gemm_block.h"

namespace reprise::detail::cpu {

constexpr std::int64_t words_of(std::int64_t depth, bool in_pairs) {
  return in_pairs ? (depth + 1) / 2 : depth;
}

/// Writes `lines` rows of `from`, which run along the depth, as rows of words.
void convert_along(Matrix from, std::int64_t lines, std::int64_t depth, bool in_pairs, float* to,
                   std::int64_t to_stride);

/// Writes a row-major from[depth, columns] as [words, columns]. Floats may be paired in place.
void convert_across(Matrix from, std::int64_t depth, std::int64_t columns, bool in_pairs, float* to,
                    std::int64_t to_stride);

/// Writes b[depth, columns], of either layout, as row-major [words, columns].
void convert_panel(Matrix b, std::int64_t depth, std::int64_t columns, bool in_pairs, float* to,
                   std::int64_t to_stride);

/// The product of two words of pairs added to `sum`, in the order of AVX512-BF16.
float add_pair_product(float sum, float a, float b);

}  // namespace reprise::detail::cpu
