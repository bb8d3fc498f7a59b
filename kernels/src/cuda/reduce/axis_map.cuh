// How a reduction's or a scan's threads share the middle axis of a contiguous [outer, length,
// inner].
//
// A group of threads is `steps` along the length by `columns` along inner, columns fastest, so that
// a warp reads neighbouring addresses whether inner is 1, 7 or 1,000. When that leaves the GPU
// short of work, the length is cut into chunks, with a group for each. The map depends on the shape
// alone, and so does the order of every sum.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"

namespace reprise::detail::cuda {

/// Enough threads to fill the largest GPU.
inline constexpr std::int64_t kThreadsWanted = 1 << 18;
/// Below this many loads a thread, a further launch costs more than a chunk saves.
inline constexpr std::int64_t kLoadsPerChunk = 32;

struct AxisPlace {
  std::int64_t outer, chunk, column;
  std::int64_t step;
  bool active;  ///< If not, the thread only takes part in shuffles and barriers.
};

struct AxisMap {
  std::int64_t outer, length, inner;
  std::int64_t chunk_length;
  Divider columns, steps;  ///< Of a group.
  Divider tiles;           ///< The groups side by side along inner.
  Divider chunks;

  __host__ __device__ int group_threads() const {
    return static_cast<int>(columns.divisor() * steps.divisor());
  }
  Grid grid() const {
    return threads(inner == 0 ? 0 : outer * chunks.divisor() * tiles.divisor() * group_threads());
  }
  bool is_chunked() const { return chunks.divisor() > 1; }
  /// The shape of one value for each chunk.
  Shape chunk_shape() const { return {outer, chunks.divisor(), inner}; }

  __device__ AxisPlace place(std::int64_t index = thread_index()) const {
    const std::int64_t lane = columns.peel(index);
    const std::int64_t step = steps.peel(index);
    const std::int64_t column = tiles.peel(index) * columns.divisor() + lane;
    const std::int64_t chunk = chunks.peel(index);
    return {index, chunk, column, step, index < outer && column < inner};
  }
  __device__ std::int64_t offset(const AxisPlace& at, std::int64_t position) const {
    return (at.outer * length + position) * inner + at.column;
  }
  __device__ std::int64_t chunk_offset(const AxisPlace& at) const {
    return (at.outer * chunks.divisor() + at.chunk) * inner + at.column;
  }
};

/// A thread loads `per_load` positions at once. `widest_group` is a warp or a block.
inline AxisMap map_axis(const Shape& shape, int per_load, int widest_group) {
  const std::int64_t loads = ceil_div(shape[1], per_load);
  const int columns = lanes_for(shape[2]);
  const std::int64_t tiles = ceil_div(shape[2], columns);
  const std::int64_t groups = std::max<std::int64_t>(shape[0] * tiles, 1);

  const bool widen = groups * kWarp < kThreadsWanted && loads >= widest_group / columns;
  const std::int64_t steps = lanes_for(loads, (widen ? widest_group : kWarp) / columns);
  const std::int64_t most_chunks = std::min(kThreadsWanted / (groups * columns * steps),
                                            ceil_div(loads, steps * kLoadsPerChunk));
  const std::int64_t chunk_length =
      per_load * round_up(ceil_div(loads, std::max<std::int64_t>(most_chunks, 1)), steps);
  return {.outer = shape[0],
          .length = shape[1],
          .inner = shape[2],
          .chunk_length = chunk_length,
          .columns = Divider(columns),
          .steps = Divider(steps),
          .tiles = Divider(tiles),
          .chunks = Divider(loads == 0 ? 1 : ceil_div(shape[1], chunk_length))};
}

}  // namespace reprise::detail::cuda
