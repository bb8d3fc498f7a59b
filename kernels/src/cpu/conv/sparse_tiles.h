// The innermost loops of a convolution with a pruned filter. See sparse_layout.h.
#pragma once

#include <cstdint>

namespace reprise::detail::cpu {

/// Each entry's gradient is first a vector. The vectors queue here until there are enough to sum at
/// once.
struct GradientQueue {
  float* vectors;
  std::int64_t mask;  ///< Its length, a power of two, less one.
  float* sums;        ///< One for each entry, in the schedule's order.
  bool accumulates;
  std::int64_t pushed = 0, summed = 0;
};

/// The work of one part on one block.
struct BlockWork {
  const std::int32_t *segment, *segments_end;
  const std::int32_t *offsets, *order;
  const float* values;  ///< Null if the targets are not wanted.
  const float* sources;
  std::int64_t source_pitch;
  float* targets;
  std::int64_t target_pitch;
  const float* inputs;   ///< Laid out as the targets are.
  GradientQueue* queue;  ///< Used only if the entries' gradients are wanted.
};

using BlockFunction = void (*)(const BlockWork&);

BlockFunction block_function(std::int64_t rows, std::int64_t row_vectors, bool wants_targets,
                             bool wants_gradients);

/// Sums what is left in the queue.
void drain(GradientQueue& queue);

}  // namespace reprise::detail::cpu
