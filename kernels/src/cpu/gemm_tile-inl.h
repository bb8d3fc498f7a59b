// The innermost loop of a matrix product. This file is compiled once for each target.
//
// A tile of c, a few rows by a few vectors, stays in registers while k advances: each step loads
// one row of b and broadcasts one element from each row of a.
#if defined(REPRISE_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_GEMM_TILE_INL_H
#undef REPRISE_GEMM_TILE_INL_H
#else
#define REPRISE_GEMM_TILE_INL_H
#endif

#include "cpu/gemm_block.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

// Tiles are wide or tall. Either leaves registers for one row of b and one broadcast.
inline constexpr int kWideRows = 6;
inline constexpr int kWideVectors = kRegisters == 32 ? 4 : 2;
inline constexpr int kTallRows = 8;
inline constexpr int kTallVectors = kRegisters == 32 ? 3 : 1;

inline constexpr std::int64_t kLineFloats = 16;

/// c = relu?(a b + addend? + bias? + row_bias?)
struct Tile {
  std::int64_t rows, columns, depth;
  cpu::Matrix a;
  const float* b;  ///< Row-major, and readable to the end of its last vector.
  std::int64_t b_stride;
  float* c;
  std::int64_t c_stride;
  const float* addend;  ///< It may be c.
  std::int64_t addend_stride;
  const float* bias;
  bool relu;
  /// With kFetchesAhead, `depth` cache lines from here are fetched into L2, one at each step.
  const float* ahead;
  const float* row_bias;
};

template <int kRows, int kVectors, bool kFetchesAhead>
HWY_NOINLINE void multiply_tile(const Tile& tile) {
  Vector sums[kRows][kVectors];
  const float* a[kRows];
  REPRISE_UNROLL
  for (int i = 0; i < kRows; ++i) {
    // Rows past the edge repeat the first, and are not stored.
    const std::int64_t row = i < tile.rows ? i : 0;
    a[i] = tile.a.data + row * tile.a.row_stride;
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = hn::Zero(kFloats);
      if (j * kLanes % kLineFloats != 0) continue;
      __builtin_prefetch(tile.c + row * tile.c_stride + j * kLanes, 1);
    }
  }
  const float* b = tile.b;
  [[maybe_unused]] const float* ahead = tile.ahead;
  const std::int64_t b_stride = tile.b_stride;
  const std::int64_t a_stride = tile.a.column_stride;
  for (std::int64_t left = tile.depth, k = 0; left > 0; --left, k += a_stride, b += b_stride) {
    if constexpr (kFetchesAhead) {
      __builtin_prefetch(ahead, 0, 2);
      ahead += kLineFloats;
    }
    Vector row[kVectors];
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) row[j] = hn::LoadU(kFloats, b + j * kLanes);
    REPRISE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Vector factor = hn::Set(kFloats, a[i][k]);
      REPRISE_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }

  const Tile end = tile;  // A copy, which the stores below cannot change.
  REPRISE_UNROLL
  for (int i = 0; i < kRows; ++i) {
    if (i >= end.rows) break;
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const std::int64_t count = j < kVectors - 1 ? kLanes : end.columns - j * kLanes;
      Vector value = sums[i][j];
      if (end.addend != nullptr) {
        value = hn::Add(value, load_first(end.addend + i * end.addend_stride + j * kLanes, count));
      }
      if (end.bias != nullptr) value = hn::Add(value, load_first(end.bias + j * kLanes, count));
      if (end.row_bias != nullptr) value = hn::Add(value, hn::Set(kFloats, end.row_bias[i]));
      store_first(end.relu ? relu(value) : value, end.c + i * end.c_stride + j * kLanes, count);
    }
  }
}

template <int kRows, int kVectors, bool kFetchesAhead = false>
HWY_INLINE void multiply_any_width(const Tile& tile) {
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * kLanes) {
      return multiply_any_width<kRows, kVectors - 1, kFetchesAhead>(tile);
    }
  }
  multiply_tile<kRows, kVectors, kFetchesAhead>(tile);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
