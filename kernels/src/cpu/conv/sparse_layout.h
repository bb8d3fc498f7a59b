// How the CPU lays out a convolution with a pruned filter.
//
// Either pass reads one image, the source, and sums into another, the target: x and y forward, dy
// and dx backward. A tile of one target channel stays in registers: `rows` by `columns` positions
// with `vectors` vectors of lanes at each. A kept entry adds its value times a shifted tile of one
// source channel, which is one load for each multiply-add. So the sources are packed with their
// halos, a `block` of channels at a time that fits L1, and padding costs no branch.
//
// With a stride, a tap reaches only every stride-th position of dx. Backward, each such phase of a
// channel is therefore a tile of its own.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/conv/lane_map.h"
#include "reprise/kernels/detail/conv_planning.h"

namespace reprise::detail::cpu {

inline constexpr int kMaxTileRows = 4;
inline constexpr int kMaxRowVectors = 6;

/// The most vectors in a tile. Backward, a tile of x is in registers beside that of dx.
constexpr int tile_capacity(int registers, ConvPass pass) {
  return registers * 3 / (pass == ConvPass::forward ? 4 : 8);
}

struct SparseLayout {
  SparseLayout(const ConvGeometry& geometry, ConvPass pass, const SparseTiling& tiling);

  /// Where, along one axis, a tap finds its tile among the places.
  struct Tap {
    std::int64_t source, target;
  };

  /// The floats of a packed channel, and of one row of its places.
  std::int64_t source_size() const { return source.places() * lanes; }
  std::int64_t target_size() const { return target.places() * lanes; }
  std::int64_t source_pitch() const { return source.across.places() * lanes; }
  std::int64_t target_pitch() const { return target.across.places() * lanes; }

  std::int64_t lanes;  ///< At each place.
  std::int64_t sources, targets, filter_groups;
  std::int64_t blocks, part_targets;
  std::int64_t groups = 0;  ///< Of that many lanes.
  Tiles source, target;
  std::vector<Tap> taps_down, taps_across;
};

/// Where the work of one part on one block begins.
struct Start {
  std::int32_t segment, entry;
};

/// The words of a SparseSchedule. A segment is the entries that add to one tile from one block.
/// Entries are ordered by part, block and segment, and the segments of a block by length, so that
/// the processor predicts where each ends.
struct ScheduleView {
  ScheduleView(const std::int32_t* words, std::int64_t entries, std::int64_t cells)
      : longest_segment(words[0]),
        order(words + 1),
        offsets(order + entries),
        starts(offsets + entries),
        segments(starts + 2 * (cells + 1)) {}

  Start start(std::int64_t cell) const { return {starts[2 * cell], starts[2 * cell + 1]}; }

  std::int32_t longest_segment;
  const std::int32_t* order;     ///< Each entry's position in the values.
  const std::int32_t* offsets;   ///< The first float of its tile in the packed block.
  const std::int32_t* starts;    ///< A Start for each part and block, and one for the end.
  const std::int32_t* segments;  ///< Each one's tile among its part's targets, and its length.
};

}  // namespace reprise::detail::cpu
