// The GEMM microkernel. This file is compiled once for each target.
//
// A tile of c, a few rows by a few vectors, stays in registers while k advances: each step loads
// one row of b and broadcasts one element from each row of a.
#if defined(REPRISE_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_GEMM_TILE_INL_H
#undef REPRISE_GEMM_TILE_INL_H
#else
#define REPRISE_GEMM_TILE_INL_H
#endif

#include "cpu/gemm/gemm_block.h"
#include "cpu/gemm/words.h"
#include "cpu/runtime/simd-inl.h"
#include "reprise/kernels/detail/precision_support.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

// Tiles are wide or tall. Either leaves registers for one row of b and one broadcast.
inline constexpr int kWideRows = 6;
inline constexpr int kWideVectors = kRegisters == 32 ? 4 : 2;
inline constexpr int kTallRows = 8;
inline constexpr int kTallVectors = kRegisters == 32 ? 3 : 1;

/// How far a tile fetches ahead at each step of k. Any faster, and it would wait for memory.
inline constexpr std::int64_t kFloatsAhead = kWideVectors * kLanes / 4;

/// See words.h. Pairs are multiplied by AVX512-BF16 or, as its reference, plainly.
enum class Words : std::uint8_t { floats, pairs, plain_pairs };

HWY_INLINE Words words_for(bool in_pairs) {
  if (!in_pairs) return Words::floats;
  return cpu::uses_bf16_instructions() ? Words::pairs : Words::plain_pairs;
}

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
  /// With kFetchesAhead, `depth * kFloatsAhead` floats from here are fetched into L2 on the way.
  const float* ahead;
  const float* row_bias;
  Words words;  ///< What a and b hold. The depth counts these.
};

/// a b + sum, for words of pairs. Highway has no such instruction.
HWY_INLINE Vector multiply_pairs([[maybe_unused]] Vector a, [[maybe_unused]] Vector b, Vector sum) {
#if HWY_TARGET == HWY_AVX3
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
  return sum;
}

/// Adds to the product whatever else the tile has, and stores it. A short product spends as long
/// here as on multiplying, so each choice is made once, and a whole tile needs no masks.
template <bool kIsWhole, int kRows, int kVectors>
HWY_INLINE void finish_tile(const Tile& tile, Vector (&sums)[kRows][kVectors]) {
  const std::int64_t rows = kIsWhole ? kRows : tile.rows;
  const std::int64_t last_count = kIsWhole ? kLanes : tile.columns - (kVectors - 1) * kLanes;
  const auto load = [=](const float* row, int j) REPRISE_INLINED {
    return kIsWhole || j < kVectors - 1 ? hn::LoadU(kFloats, row + j * kLanes)
                                        : load_first(row + j * kLanes, last_count);
  };
  const auto change_each = [&](auto changed) REPRISE_INLINED {
    REPRISE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      REPRISE_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] = changed(sums[i][j], i < rows ? i : 0, j);
    }
  };
  if (tile.addend != nullptr) {
    change_each([&](Vector sum, int i, int j) REPRISE_INLINED {
      return hn::Add(sum, load(tile.addend + i * tile.addend_stride, j));
    });
  }
  if (tile.bias != nullptr) {
    change_each([&](Vector sum, int, int j)
                    REPRISE_INLINED { return hn::Add(sum, load(tile.bias, j)); });
  }
  if (tile.row_bias != nullptr) {
    change_each([&](Vector sum, int i, int)
                    REPRISE_INLINED { return hn::Add(sum, hn::Set(kFloats, tile.row_bias[i])); });
  }
  if (tile.relu) change_each([](Vector sum, int, int) REPRISE_INLINED { return relu(sum); });

  float* c = tile.c;  // Copies, which the stores cannot change.
  const std::int64_t c_stride = tile.c_stride;
  REPRISE_UNROLL
  for (int i = 0; i < kRows; ++i) {
    if (i >= rows) break;
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      store_first(sums[i][j], c + i * c_stride + j * kLanes,
                  j < kVectors - 1 ? kLanes : last_count);
    }
  }
}

HWY_NOINLINE inline void multiply_pairs_plainly(const Tile& tile) {
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    for (std::int64_t j = 0; j < tile.columns; ++j) {
      float sum = 0;
      for (std::int64_t k = 0; k < tile.depth; ++k) {
        sum = cpu::add_pair_product(sum, *tile.a.from(i, k).data, tile.b[k * tile.b_stride + j]);
      }
      if (tile.addend != nullptr) sum += tile.addend[i * tile.addend_stride + j];
      if (tile.bias != nullptr) sum += tile.bias[j];
      if (tile.row_bias != nullptr) sum += tile.row_bias[i];
      tile.c[i * tile.c_stride + j] = tile.relu && sum < 0 ? 0 : sum;
    }
  }
}

template <int kRows, int kVectors, bool kFetchesAhead, bool kInPairs>
HWY_NOINLINE void multiply_tile(const Tile& tile) {
  Vector sums[kRows][kVectors];
  const float* a[kRows];
  const float* c = tile.c;
  REPRISE_UNROLL
  for (int i = 0; i < kRows; ++i) {
    // Rows past the edge repeat the last, and are not stored.
    const bool advances = i > 0 && i < tile.rows;
    a[i] = i == 0 ? tile.a.data : a[i - 1] + (advances ? tile.a.row_stride : 0);
    c += advances ? tile.c_stride : 0;
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = hn::Zero(kFloats);
      if (j * kLanes % kLineFloats == 0) __builtin_prefetch(c + j * kLanes, 1);
    }
  }
  const float* b = tile.b;
  [[maybe_unused]] const float* ahead = tile.ahead;
  const std::int64_t b_stride = tile.b_stride;
  const std::int64_t a_stride = tile.a.column_stride;
  // Worth a tenth on AVX2. Unrolled by hand, the loop spills its sums.
#pragma GCC unroll 4
  for (std::int64_t left = tile.depth, k = 0; left > 0; --left, k += a_stride, b += b_stride) {
    if constexpr (kFetchesAhead) {
      __builtin_prefetch(ahead, 0, 2);
      ahead += kFloatsAhead;
    }
    Vector row[kVectors];
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) row[j] = hn::LoadU(kFloats, b + j * kLanes);
    REPRISE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Vector factor = hn::Set(kFloats, a[i][k]);
      REPRISE_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = kInPairs ? multiply_pairs(factor, row[j], sums[i][j])
                              : hn::MulAdd(factor, row[j], sums[i][j]);
      }
    }
  }

  const bool is_whole = tile.rows == kRows && tile.columns == kVectors * kLanes;
  is_whole ? finish_tile<true>(tile, sums) : finish_tile<false>(tile, sums);
}

template <int kRows, int kVectors, bool kFetchesAhead = false>
HWY_INLINE void multiply_any_width(const Tile& tile) {
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * kLanes) {
      return multiply_any_width<kRows, kVectors - 1, kFetchesAhead>(tile);
    }
  }
  if (tile.words == Words::floats)
    return multiply_tile<kRows, kVectors, kFetchesAhead, false>(tile);
#if HWY_TARGET == HWY_AVX3
  if (tile.words == Words::pairs) return multiply_tile<kRows, kVectors, kFetchesAhead, true>(tile);
#endif
  multiply_pairs_plainly(tile);
}

/// Whether skipping a product by zero changes nothing. `count` is of whole vectors.
HWY_INLINE bool all_finite(const float* aligned, std::int64_t count) {
  auto finite = hn::FirstN(kFloats, kLanes);
  for (std::int64_t i = 0; i < count; i += kLanes) {
    finite = hn::And(finite, hn::IsFinite(hn::Load(kFloats, aligned + i)));
  }
  return hn::AllTrue(kFloats, finite);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
