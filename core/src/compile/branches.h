// Arranges a plan's launches as the parallel branches of a CUDA Graph, by list scheduling.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail {

/// What scheduling needs to know of a launch.
struct Footprint {
  struct Range {
    const std::byte* begin;
    std::size_t bytes;
    bool is_written;
  };

  std::vector<Range> ranges;
  double seconds = 0;  ///< A rough estimate.
  /// Whether the launch has an effect that its ranges do not show, so that nothing may pass it.
  bool is_barrier = false;
};

/// A node for each launch. Two launches keep their order if they touch the same bytes and one of
/// them writes. That covers memory that goes by two names, and memory that the arena uses again.
std::vector<cuda::Graph::Node> arrange_in_branches(std::span<const Footprint> launches,
                                                   int branches);

/// For each launch, the last of the next `horizon` (below 64) that could run beside it, or else
/// itself.
std::vector<int> last_concurrent(std::span<const Footprint> launches, int horizon);

}  // namespace reprise::detail
