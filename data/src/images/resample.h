// Cropping, resizing, padding and mirroring as one step, which computes only the pixels kept.
#pragma once

#include <cstdint>
#include <span>

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// Along one axis: `length` pixels from `start` are resized to `resized`, of which `kept` are taken
/// from `offset` on. Those may reach beyond either end, where all is 0.
struct Framing {
  std::int64_t start, length, resized, offset, kept;
  bool is_cubic = false;
};

/// From uint8 or float32 [C, H, W] to float32 [C, down.kept, across.kept], as level * gain + shift
/// of a channel.
Tensor resample(const Tensor& pixels, const Framing& down, const Framing& across, bool mirror,
                std::span<const float> gains, std::span<const float> shifts);

}  // namespace reprise::detail
