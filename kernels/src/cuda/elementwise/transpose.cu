// A tiled transpose: a copy whose source and destination run along different axes.
//
// Element by element, one side would use an eighth of each sector that it touches. Here a block
// passes a tile through shared memory, and its warps read along one axis and write along the other.
// The tile is square unless the matrix is narrow, as a filter's taps are. An odd pitch keeps both
// directions free of bank conflicts.
#include "cuda/elementwise/transpose.h"

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail::cuda {
namespace {

constexpr int kLoads = 8;
constexpr int kTileFloats = kLoads * kBlockThreads;

/// Splits a number below kTileFloats by a multiplication.
struct TileSide {
  explicit TileSide(std::int64_t size)
      : length(static_cast<unsigned>(size)), multiplier((1U << kShift) / length + 1) {}

  /// Returns the remainder and leaves the quotient.
  __device__ unsigned peel(unsigned& index) const {
    const unsigned whole = index;
    index = static_cast<unsigned>(std::uint64_t{whole} * multiplier >> kShift);
    return whole - index * length;
  }

  static constexpr int kShift = 24;
  unsigned length, multiplier;
};

/// In y a row is contiguous, and in x a column.
struct Transposition {
  std::int64_t rows, columns;
  std::int64_t y_batch_stride, y_row_stride;
  std::int64_t x_batch_stride, x_column_stride;
  TileSide height, width;
  Divider tiles_across, tiles_down;
};

__global__ void __launch_bounds__(kBlockThreads)
    transpose_tiles(FloatArray y, FloatArray x, Transposition job) {
  __shared__ float tile[kTileFloats * 3 / 2];  // A height of 2 has a pitch of 3.
  std::int64_t batch = blockIdx.x;
  const std::int64_t first_column = job.tiles_across.peel(batch) * job.width.length;
  const std::int64_t first_row = job.tiles_down.peel(batch) * job.height.length;
  const auto rows =
      static_cast<unsigned>(min(job.rows - first_row, std::int64_t{job.height.length}));
  const auto columns =
      static_cast<unsigned>(min(job.columns - first_column, std::int64_t{job.width.length}));
  const unsigned pitch = job.height.length | 1;
  x = x + (batch * job.x_batch_stride + first_column * job.x_column_stride + first_row);
  y = y + (batch * job.y_batch_stride + first_row * job.y_row_stride + first_column);

  Fetched<1> fetched[kLoads] = {};
  const auto for_each_load = [&](const auto& visit) {
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      unsigned column = load * kBlockThreads + threadIdx.x;
      const unsigned row = job.height.peel(column);
      if (row < rows && column < columns) visit(fetched[load], row, column);
    }
  };
  for_each_load([&](Fetched<1>& element, unsigned row, unsigned column) {
    element = x.fetch<1>(column * job.x_column_stride + row);
  });
  for_each_load([&](const Fetched<1>& element, unsigned row, unsigned column) {
    tile[column * pitch + row] = x.decode(element);
  });
  __syncthreads();
#pragma unroll
  for (int load = 0; load < kLoads; ++load) {
    unsigned row = load * kBlockThreads + threadIdx.x;
    const unsigned column = job.width.peel(row);
    if (row < rows && column < columns)
      y.store(row * job.y_row_stride + column, tile[column * pitch + row]);
  }
}

/// Matrices with fewer elements would leave most of a tile empty, and the cache serves them well.
constexpr std::int64_t kLeastElements = kBlockThreads;

}  // namespace

bool is_transposition(const Elementwise& kernel, const ElementwiseLayout& layout) {
  const int rows = layout.shape.size() - 2;
  return kernel.function == fn::id<fn::Cast<float, float>> && (rows == 0 || rows == 1) &&
         layout.y.back() == 1 && layout.x[0][rows] == 1 && layout.x[0].back() > 1 &&
         layout.shape[rows] * layout.shape.back() >= kLeastElements;
}

void transpose(const Elementwise& kernel, const ElementwiseLayout& layout,
               const CudaStream& stream) {
  const int rows = layout.shape.size() - 2;
  const std::int64_t batches = rows == 1 ? layout.shape[0] : 1;
  // The shorter side is a warp at most, and the longer takes the rest of the tile in whole warps.
  const bool is_wide = layout.shape[rows] <= layout.shape.back();
  const auto shorter = std::min<std::int64_t>({layout.shape[rows], layout.shape.back(), kWarp});
  const std::int64_t longer = kTileFloats / shorter / kWarp * kWarp;
  const std::int64_t height = is_wide ? shorter : longer;
  const std::int64_t width = is_wide ? longer : shorter;
  const Transposition job{.rows = layout.shape[rows],
                          .columns = layout.shape.back(),
                          .y_batch_stride = layout.y[0],
                          .y_row_stride = layout.y[rows],
                          .x_batch_stride = layout.x[0][0],
                          .x_column_stride = layout.x[0].back(),
                          .height = TileSide(height),
                          .width = TileSide(width),
                          .tiles_across = Divider(ceil_div(layout.shape.back(), width)),
                          .tiles_down = Divider(ceil_div(layout.shape[rows], height))};
  enqueue(transpose_tiles,
          {.blocks = batches * job.tiles_across.divisor() * job.tiles_down.divisor()}, stream,
          kernel.y, kernel.x[0], job);
}

}  // namespace reprise::detail::cuda
