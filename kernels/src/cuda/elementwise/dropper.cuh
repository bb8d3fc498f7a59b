// Dropout masks from Philox.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/dropout_rule.h"
#include "reprise/kernels/detail/philox.h"

namespace reprise::detail::cuda {

/// A DropoutRule as a kernel's argument.
struct Dropper {
  explicit Dropper(const DropoutRule& rule)
      : draw(rule.draw.data<philox::Draw>()), threshold(rule.threshold), scale(rule.scale) {}

  /// A bit for each half-word of a Philox block, set if its element is kept.
  __device__ unsigned kept_of_block(std::uint64_t index) const {
    if (draw == nullptr) return 0xff;
    const philox::Block block = philox::block(*draw, index);
    unsigned kept = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      kept |= ((block.word[i / 2] >> (i % 2 * 16) & 0xffff) >= threshold ? 1U : 0U) << i;
    }
    return kept;
  }

  __device__ bool keeps(std::uint64_t element) const {
    return (kept_of_block(element / 8) >> element % 8 & 1) != 0;
  }

  /// Which are kept, in the lowest four bits, of the elements from 4 * quad on.
  __device__ unsigned kept_of_quad(std::int64_t quad) const {
    return kept_of_block(quad >> 1) >> (quad & 1) * 4;
  }

  const philox::Draw* draw;
  std::uint32_t threshold;
  float scale;
};

}  // namespace reprise::detail::cuda
