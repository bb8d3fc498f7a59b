// A tiled, software-pipelined GEMM with split-K, for any arithmetic: float32 cores or tensor cores.
//
// A block owns a tile of c and walks along k, kDepth at a time. Panels of a and b arrive in a ring
// of shared buffers while earlier ones are multiplied, with one barrier a step. A warp owns one or
// two 32 x 32 patches of the tile in registers, and adds the bias and activation as it stores them.
//
// A weight's gradient has a small c and a long k, and so too few tiles. Then k is split over
// several blocks, each writes its part to scratch, and `finish` adds the parts in order.
//
// An `Arithmetic` gives kStages, the length of the ring, and `multiply`, which adds one step.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/gemm/epilogue.cuh"
#include "cuda/gemm/gemm_panel.cuh"
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/tuner/routine.h"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail::cuda {

inline constexpr int kPatch = 32;

/// A thread's share of a patch. With g = lane / 4 and t = lane % 4, `at[i][h]` is row 4g + i and
/// the four columns from 16h + 4t. Four lanes so store 64 contiguous bytes.
struct PatchSums {
  Quad<> at[kQuad][2];
};

/// A thread's place in its warp, and the warp's in the tile.
struct WarpPlace {
  int g, t;
  int row, column;  ///< Of the first patch; further ones lie below it.

  __device__ int first_row(int patch) const { return row + patch * kPatch + kQuad * g; }
  __device__ int first_column(int half) const { return column + half * kPatch / 2 + kQuad * t; }
};

template <int kTileRows, int kTileColumns, int kPatchesPerWarp>
struct TileShape {
  static constexpr int kRows = kTileRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kPatches = kPatchesPerWarp;
  static constexpr int kWarpsAcross = kColumns / kPatch;
  static constexpr int kThreads = kRows / (kPatches * kPatch) * kWarpsAcross * kWarp;
  static constexpr int kStageFloats = (kRows + kColumns) * kDepth;
};

/// The most reuse that three stages in the 99 KB of a consumer GPU allow.
using LargeTile = TileShape<128, 128, 2>;
/// The tile for narrow layers, and for products too small to give each multiprocessor a large tile.
using SmallTile = TileShape<64, 32, 1>;

/// The order of blocks: columns of tiles fastest, so that neighbours share a panel of a.
struct Tiling {
  Divider tiles_across, tiles_down, batches;
  std::int64_t splits;
  std::int64_t split_depth;  ///< A multiple of kDepth.
};

struct Product {
  float* c;  ///< [splits, batch, m, n]
  Matrices a, b;
  std::int64_t k;
  Epilogue epilogue;
};

template <int kPatches>
__device__ void store_patches(const PatchSums (&sums)[kPatches], const Product& product, float* c,
                              std::int64_t tile_row, std::int64_t tile_column,
                              const WarpPlace& warp) {
  const std::int64_t m = product.a.extent;
  const std::int64_t n = product.b.extent;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const std::int64_t column = tile_column + warp.first_column(half);
    if (column >= n) return;
    const float* biases = product.epilogue.bias;
    const Quad<> bias =
        biases != nullptr ? load_up_to<kQuad>(biases + column, n - column) : Quad<>{};
#pragma unroll
    for (int i = 0; i < kPatches * kQuad; ++i) {
      const std::int64_t row = tile_row + warp.first_row(i / kQuad) + i % kQuad;
      if (row >= m) break;
      Quad<> values = sums[i / kQuad].at[i % kQuad][half];
#pragma unroll
      for (int j = 0; j < kQuad; ++j) {
        values.at[j] = activate(values.at[j] + bias.at[j], product.epilogue.activation);
      }
      store_up_to(c + row * n + column, n - column, values);
    }
  }
}

/// Shared memory decides how many blocks fit, so ptxas is told not to spill for the sake of more.
template <class Arithmetic, class Tile, bool kRowMajorA, bool kRowMajorB>
__global__ void __launch_bounds__(Tile::kThreads, 1) gemm(Product product, Tiling tiling) {
  using PanelA = Panel<Tile::kRows, kRowMajorA>;
  using PanelB = Panel<Tile::kColumns, !kRowMajorB>;
  constexpr int kStages = Arithmetic::kStages;
  extern __shared__ Quad<> ring[];
  const auto stage_at = [](int stage) { return ring[stage * (Tile::kStageFloats / kQuad)].at; };

  std::int64_t split = blockIdx.x;
  const std::int64_t tile_column = tiling.tiles_across.peel(split) * Tile::kColumns;
  const std::int64_t tile_row = tiling.tiles_down.peel(split) * Tile::kRows;
  const std::int64_t matrix = split;
  const std::int64_t batch = tiling.batches.peel(split);
  const float* a = product.a.data + batch * product.a.batch_stride;
  const float* b = product.b.data + batch * product.b.batch_stride;
  const std::int64_t begin = split * tiling.split_depth;
  const std::int64_t end = min(begin + tiling.split_depth, product.k);

  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int warp_number = static_cast<int>(threadIdx.x / kWarp);
  const WarpPlace warp{.g = lane / 4,
                       .t = lane % 4,
                       .row = warp_number / Tile::kWarpsAcross * Tile::kPatches * kPatch,
                       .column = warp_number % Tile::kWarpsAcross * kPatch};

  // A turn fills the buffer that the turn before multiplied, and multiplies the oldest one. The
  // first kStages - 1 turns only fill.
  constexpr int kLead = (kStages - 1) * kDepth;
  PatchSums sums[Tile::kPatches] = {};
  int stage = 0;
#pragma unroll 1
  for (std::int64_t depth = begin; depth < end + kLead; depth += kDepth) {
    await_copy_groups<kStages - 2>();
    __syncthreads();
    if (depth < end) {
      float* buffer = stage_at(stage);
      PanelA(buffer).template start_fill<Tile::kThreads>(product.a, a, tile_row, depth, end);
      PanelB(buffer + PanelA::kFloats)
          .template start_fill<Tile::kThreads>(product.b, b, tile_column, depth, end);
    }
    close_copy_group();
    stage = stage + 1 == kStages ? 0 : stage + 1;
    if (depth >= begin + kLead) {
      float* buffer = stage_at(stage);
      Arithmetic::multiply(sums, PanelA(buffer), PanelB(buffer + PanelA::kFloats), warp);
    }
  }
  store_patches(sums, product, product.c + matrix * product.a.extent * product.b.extent, tile_row,
                tile_column, warp);
}

/// `extent_axis` is 1 for a and 2 for b.
inline Matrices matrices_of(const In& operand, int extent_axis) {
  const std::int64_t line_stride = operand.strides[is_row_major(operand) ? 1 : 2];
  const std::int64_t batch_stride = operand.shape[0] > 1 ? operand.strides[0] : 0;
  return {operand.data(), operand.shape[extent_axis], line_stride, batch_stride,
          is_aligned(operand.address) && line_stride % kQuad == 0 && batch_stride % kQuad == 0};
}

template <class Tile>
std::int64_t tile_count(const Shape& c) {
  return c[0] * ceil_div(c[1], Tile::kRows) * ceil_div(c[2], Tile::kColumns);
}

template <class Tile>
Tiling plan_tiling(const Gemm& kernel, const Properties& gpu) {
  constexpr int kThreadsPerMultiprocessor = 256;  // Fewer leave its arithmetic idle.
  constexpr int kLeastStepsPerSplit = 4;          // Fewer do not repay the second launch.
  const Shape& c = kernel.c.shape;
  const std::int64_t steps = std::max<std::int64_t>(ceil_div(kernel.a.shape[2], kDepth), 1);
  const std::int64_t blocks_wanted =
      std::int64_t{gpu.multiprocessors} * kThreadsPerMultiprocessor / Tile::kThreads;
  const std::int64_t most_splits = std::min(
      blocks_wanted / std::max<std::int64_t>(tile_count<Tile>(c), 1), steps / kLeastStepsPerSplit);
  const std::int64_t split_steps = ceil_div(steps, std::max<std::int64_t>(most_splits, 1));
  return {.tiles_across = Divider(ceil_div(c[2], Tile::kColumns)),
          .tiles_down = Divider(ceil_div(c[1], Tile::kRows)),
          .batches = Divider(c[0]),
          .splits = ceil_div(steps, split_steps),
          .split_depth = split_steps * kDepth};
}

template <class Arithmetic, class Tile>
constexpr std::size_t kRingBytes = sizeof(float) * Arithmetic::kStages * Tile::kStageFloats;

template <class Arithmetic, class Tile>
Routine<Gemm> make_tiled_routine(const Gemm& shaped_like, const CudaStream& first_stream) {
  constexpr void (*kInstances[2][2])(Product, Tiling) = {
      {gemm<Arithmetic, Tile, false, false>, gemm<Arithmetic, Tile, false, true>},
      {gemm<Arithmetic, Tile, true, false>, gemm<Arithmetic, Tile, true, true>}};
  const auto instance = kInstances[is_row_major(shaped_like.a)][is_row_major(shaped_like.b)];
  check(cudaFuncSetAttribute(instance, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             kRingBytes<Arithmetic, Tile>),
        first_stream.op, "cudaFuncSetAttribute");

  const Tiling tiling = plan_tiling<Tile>(shaped_like, properties(first_stream.device));
  const Grid grid{.blocks = tile_count<Tile>(shaped_like.c.shape) * tiling.splits,
                  .block_threads = Tile::kThreads,
                  .shared_bytes = kRingBytes<Arithmetic, Tile>};
  const bool is_split = tiling.splits > 1;
  const auto multiply = [=](const Gemm& kernel, CudaStream& stream) {
    const Epilogue epilogue{data_or_null(kernel.bias), kernel.activation};
    auto* parts = static_cast<float*>(stream.scratch);
    enqueue(instance, grid, stream,
            {is_split ? parts : kernel.c.data(), matrices_of(kernel.a, 1), matrices_of(kernel.b, 2),
             kernel.a.shape[2], is_split ? Epilogue{} : epilogue},
            tiling);
    if (is_split) finish(kernel.c, parts, tiling.splits, epilogue, stream);
  };
  return {is_split ? tiling.splits * shaped_like.c.numel() * sizeof(float) : 0, multiply};
}

/// Takes the large tile where it is mostly filled and, with k split, occupies half of the GPU.
template <class Arithmetic>
Routine<Gemm> make_gemm_routine(const Gemm& kernel, const CudaStream& stream) {
  const Properties& gpu = properties(stream.device);
  const Shape& c = kernel.c.shape;
  const bool large = kRingBytes<Arithmetic, LargeTile> <= gpu.shared_bytes_per_block &&
                     2 * c[1] > LargeTile::kRows && 2 * c[2] > LargeTile::kColumns &&
                     2 * tile_count<LargeTile>(c) * plan_tiling<LargeTile>(kernel, gpu).splits >=
                         gpu.multiprocessors;
  return large ? make_tiled_routine<Arithmetic, LargeTile>(kernel, stream)
               : make_tiled_routine<Arithmetic, SmallTile>(kernel, stream);
}

}  // namespace reprise::detail::cuda
