// The CPU's cost model for convolution: what it decides before a layer runs. It goes by a model of
// the instruction set in use, never by timing, so that a run repeats bit for bit.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reprise/kernels/detail/conv.h"

namespace reprise::detail {

struct ConvGeometry {
  std::int64_t batch = 1, in = 1, out = 1;
  std::int64_t height = 1, width = 1;  ///< Of the input.
  Window window = {};
  std::int64_t groups = 1;
  bool allows_bf16 = false;  ///< Whether it is asked for, and the processor has it.

  std::int64_t out_height() const { return window.down.outputs(height); }
  std::int64_t out_width() const { return window.across.outputs(width); }
  /// The floats in one channel of the whole batch.
  std::int64_t in_plane() const { return height * width * batch; }
  std::int64_t out_plane() const { return out_height() * out_width() * batch; }
  std::int64_t weights() const { return out * (in / groups) * window.taps(); }
  auto operator<=>(const ConvGeometry&) const = default;
};

inline ConvGeometry geometry_of(const Shape& x, const Shape& y, const Window& window,
                                std::int64_t groups = 1) {
  return {x[0], x[1], y[1], x[2], x[3], window, groups};
}

enum class ConvPass : std::uint8_t { forward, backward };

namespace cpu {

SparseTiling choose_tiling(const ConvGeometry& geometry, std::int64_t entries, ConvPass pass);

/// The words of a SparseSchedule, for the ascending row-major positions of the kept entries.
std::vector<std::int32_t> schedule_entries(const ConvGeometry& geometry,
                                           std::span<const std::int32_t> kept, ConvPass pass,
                                           const SparseTiling& tiling);

// The processor cycles that a layer adds to a training step: three passes and the update. The
// dense ones are at the current precision.
double dense_step_cycles(const ConvGeometry& geometry);
double sparse_step_cycles(const ConvGeometry& geometry, std::int64_t entries);

}  // namespace cpu
}  // namespace reprise::detail
