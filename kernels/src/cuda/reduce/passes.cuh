// The one or two passes of a reduction. A fused sum takes the same, and so has the same bits.
#pragma once

#include "cuda/reduce/axis_map.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail::cuda {

/// Whether threads take four positions at once: where they are neighbours and rows start on one.
__host__ __device__ inline bool reads_quads(std::int64_t outer, std::int64_t length,
                                            std::int64_t inner) {
  return inner == 1 && (outer == 1 || length % kQuad == 0);
}

inline AxisMap first_pass(const Shape& shape) {
  return map_axis(shape, reads_quads(shape[0], shape[1], shape[2]) ? kQuad : 1, kBlockThreads);
}

inline AxisMap second_pass(const AxisMap& first) {
  AxisMap map = first_pass(first.chunk_shape());
  map.chunk_length = map.length;
  map.chunks = Divider(1);
  return map;
}

/// The results that a first pass leaves in scratch, padded so that a second array is aligned.
inline std::int64_t partial_count(const AxisMap& map) {
  return map.is_chunked() ? round_up(map.chunk_shape().product(), kQuad) : 0;
}

}  // namespace reprise::detail::cuda
