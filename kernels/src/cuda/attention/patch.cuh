// The products inside attention, in float32 or on TF32 tensor cores.
//
// A block of four warps computes a tile of 64 x 64, and each warp a patch of 16 rows in registers.
// Lane (g, t) holds the rows g and g + 8, and in them every fourth column from t on. Both operands
// lie in shared memory with the depth innermost, in rows of 4 floats more than a multiple of 32, so
// that the eight rows and four depths which a warp reads at once are in different banks.
#pragma once

#include <cstdint>

#include "cuda/gemm_tf32.cuh"
#include "cuda/group.cuh"
#include "cuda/pack.cuh"

namespace reprise::detail::cuda::attention {

inline constexpr int kTile = 64;
inline constexpr int kPatchRows = 16;
inline constexpr int kThreads = kTile / kPatchRows * kWarp;
/// The columns of one tensor-core instruction, and its depth. Tiles are filled up to multiples of
/// it.
inline constexpr int kGroup = 8;
inline constexpr int kRowPadding = 4;

struct Patch {
  static constexpr int kColumns = kTile / 4;

  __device__ static int g() { return static_cast<int>(threadIdx.x) % kWarp / 4; }
  __device__ static int t() { return static_cast<int>(threadIdx.x) % 4; }
  __device__ static int first_row() { return static_cast<int>(threadIdx.x) / kWarp * kPatchRows; }
  /// Where `at[i][j]` is in the tile.
  __device__ static int row(int i) { return first_row() + g() + kPatchRows / 2 * i; }
  __device__ static int column(int j) { return t() + 4 * j; }

  /// Calls `visit(i, j)` for this lane's elements in the groups that hold the first `columns`.
  template <class Visit>
  __device__ static void for_each(int columns, Visit visit) {
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      if (j / 2 * kGroup >= columns) break;
      visit(0, j);
      visit(1, j);
    }
  }

  /// Combines a value of each of the four lanes that share a row.
  template <class Combine>
  __device__ static float along_row(float value, Combine combine) {
    return combine_in_warp(value, 1, 4, combine);
  }

  float at[2][kColumns] = {};
};

/// Each adds a[row][depth] b[column][depth] to a patch. Rows of both are kStride apart.
struct InFloat32 {
  template <int kStride>
  __device__ static void add_product(Patch& sums, const float* a, const float* b, int columns,
                                     int depth) {
#pragma unroll 1
    for (int k = 0; k < depth; k += kQuad) {
      const Quad<> rows[2] = {load_pack<kQuad>(&a[Patch::row(0) * kStride + k]),
                              load_pack<kQuad>(&a[Patch::row(1) * kStride + k])};
      Quad<> column;
      Patch::for_each(columns, [&](int i, int j) {
        if (i == 0) column = load_pack<kQuad>(&b[Patch::column(j) * kStride + k]);
#pragma unroll
        for (int d = 0; d < kQuad; ++d) {
          sums.at[i][j] = fmaf(rows[i].at[d], column.at[d], sums.at[i][j]);
        }
      });
    }
  }
};

struct InTf32 {
  template <int kStride>
  __device__ static void add_product([[maybe_unused]] Patch& sums, [[maybe_unused]] const float* a,
                                     [[maybe_unused]] const float* b, [[maybe_unused]] int columns,
                                     [[maybe_unused]] int depth) {
#if __CUDA_ARCH__ >= 800
    // The instruction gives a lane its columns 2t and 2t + 1. In this order they are t and t + 4.
    a += Patch::row(0) * kStride + Patch::t();
    b += (Patch::g() / 2 + Patch::g() % 2 * 4) * kStride + Patch::t();
    constexpr int kLower = kPatchRows / 2 * kStride;
#pragma unroll 1
    for (int k = 0; k < depth; k += kGroup) {
      const std::uint32_t rows[4] = {to_tf32(a[k]), to_tf32(a[kLower + k]), to_tf32(a[k + 4]),
                                     to_tf32(a[kLower + k + 4])};
#pragma unroll
      for (int j = 0; j < Patch::kColumns; j += 2) {
        if (4 * j >= columns) break;
        const float* column = b + 4 * j * kStride + k;
        asm volatile(
            "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums.at[0][j]), "+f"(sums.at[0][j + 1]), "+f"(sums.at[1][j]),
              "+f"(sums.at[1][j + 1])
            : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(to_tf32(column[0])),
              "r"(to_tf32(column[4])));
      }
    }
#endif
  }
};

/// A tile's rows of one head in global memory.
struct Rows {
  const float* first;
  std::int64_t stride;
  int count;
  const bool* hidden = nullptr;  ///< If not null, the rows that read as 0.

  __device__ float at(int row, int column) const {
    const bool exists = row < count && (hidden == nullptr || !hidden[row]);
    return exists ? first[row * stride + column] : 0;
  }
};

/// The shared memory of a block, and the two products that pass through it. The whole block calls
/// each, and each begins with a barrier.
template <class Arithmetic>
class Workspace {
 public:
  /// a b^T, over `size` columns of each.
  __device__ Patch multiply(const Rows& a, const Rows& b, int size) {
    Patch sums;
    float* other = operands_ + kSliceFloats;
    for (int start = 0; start < size; start += kSlice) {
      const int depth = min(kSlice, size - start);
      __syncthreads();
      stage_slice(operands_, a, start, depth);
      stage_slice(other, b, start, depth);
      __syncthreads();
      if (Patch::first_row() >= a.count) continue;
      Arithmetic::template add_product<kSliceStride>(sums, operands_, other, b.count, depth);
    }
    return sums;
  }

  /// Adds to `sums` the first `rows` of `weights` times `columns` of b, from `start` on.
  __device__ void add_weighted(Patch& sums, const Patch& weights, int rows, const Rows& b,
                               int start, int columns) {
    __syncthreads();
    stage_transposed(b, start, columns);
    Patch::for_each(b.count, [&](int i, int j) {
      weights_[Patch::row(i) * kTileStride + Patch::column(j)] = weights.at[i][j];
    });
    __syncthreads();
    if (Patch::first_row() >= rows) return;
    Arithmetic::template add_product<kTileStride>(sums, weights_, operands_, columns, b.count);
  }

 private:
  static constexpr int kSlice = kWarp;
  static constexpr int kSliceStride = kSlice + kRowPadding;
  static constexpr int kSliceFloats = kTile * kSliceStride;
  static constexpr int kTileStride = kTile + kRowPadding;

  __device__ static int filled(int count, int unit) { return (count + unit - 1) / unit * unit; }

  __device__ static void stage_slice(float* to, const Rows& from, int start, int depth) {
    const int lane = static_cast<int>(threadIdx.x) % kWarp;
    for (int row = static_cast<int>(threadIdx.x) / kWarp; row < filled(from.count, kPatchRows);
         row += kThreads / kWarp) {
      to[row * kSliceStride + lane] = lane < depth ? from.at(row, start + lane) : 0;
    }
  }

  /// A warp moves four rows of eight columns: whole sectors on one side, all banks on the other.
  __device__ void stage_transposed(const Rows& from, int start, int columns) {
    for (int row = static_cast<int>(threadIdx.x) / kGroup; row < filled(from.count, kGroup);
         row += kThreads / kGroup) {
      for (int column = static_cast<int>(threadIdx.x) % kGroup; column < filled(columns, kGroup);
           column += kGroup) {
        operands_[column * kTileStride + row] = column < columns ? from.at(row, start + column) : 0;
      }
    }
  }

  /// Two slices, or one transposed tile.
  alignas(kVectorBytes) float operands_[2 * kSliceFloats];
  alignas(kVectorBytes) float weights_[kTile * kTileStride];
};

}  // namespace reprise::detail::cuda::attention
