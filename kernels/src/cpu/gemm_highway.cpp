// One thread's matrix product.
//
// A block of b is packed into panels one tile wide and stays in L2; a tile's rows of a stay in L1
// while it crosses those panels. Since a is only ever broadcast, it is read in place unless its
// elements lie far apart.
#include "cpu/gemm_block.h"
#include "cpu/support.h"
#include "cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm_highway.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm_tile-inl.h"
#include "cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using cpu::GemmBlock;
using cpu::GemmMethod;
using cpu::Matrix;

constexpr std::int64_t kPackedDepth = 256;
constexpr std::int64_t kPackedColumns = kLanes == 16 ? 512 : 256;
// Few enough rows of b at a time for the hardware prefetcher to follow each.
constexpr std::int64_t kStreamedDepth = 32;
constexpr std::int64_t kStreamedColumns = 1536;
// Rows of a that are packed together. Each tile's rows take kTallRows floats at each k.
constexpr std::int64_t kPackedRows = 96;
// Up to this stride, an operand is as good as packed.
constexpr std::int64_t kCompactStride = 64;

constexpr std::int64_t kPackedAFloats = kPackedRows / kWideRows * kTallRows * kPackedDepth;
static_assert(kPackedAFloats + kPackedDepth * (kPackedColumns + kWideVectors * kLanes) <=
              cpu::kThreadBufferFloats);

/// Rows of an operand that will be wanted next. They are too short for the hardware prefetcher, so
/// each tile fetches a share of them into L2 behind its arithmetic.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(Matrix first, std::int64_t rows, std::int64_t columns, std::int64_t tiles)
      : row_(first.data),
        row_stride_(first.row_stride),
        rows_(first.column_stride == 1 ? rows : 0),
        columns_(columns),
        share_(ceil_div(rows * ceil_div(columns, kLineFloats), tiles)) {}

  void fetch_share() {
    for (std::int64_t line = 0; line < share_ && rows_ > 0; ++line) {
      __builtin_prefetch(row_ + column_, 0, 2);
      column_ += kLineFloats;
      if (column_ < columns_) continue;
      column_ = 0;
      if (--rows_ > 0) row_ += row_stride_;
    }
  }

 private:
  const float* row_ = nullptr;
  std::int64_t row_stride_ = 0, rows_ = 0, columns_ = 0, share_ = 0, column_ = 0;
};

/// Packing reads a short run from each of many rows, and asks for those this far ahead.
void fetch_ahead_of(const float* run, std::int64_t floats, std::int64_t stride,
                    std::int64_t runs_left) {
  constexpr std::int64_t kRunsAhead = 6;
  if (runs_left <= kRunsAhead) return;
  for (std::int64_t i = 0; i < floats; i += kLineFloats) {
    __builtin_prefetch(run + kRunsAhead * stride + i);
  }
}

/// Packs b[depth, columns] into row-major panels of `width` columns, padded with zeros.
void pack_b(float* panels, std::int64_t width, Matrix b, std::int64_t depth, std::int64_t columns) {
  if (b.column_stride != 1) {
    for (std::int64_t j = 0; j < columns; j += width) {
      if (j + width > columns) std::fill_n(panels + j * depth, width * depth, 0.f);
      transpose_matrix(b.from(0, j).data, b.column_stride, panels + j * depth, width,
                       std::min(width, columns - j), depth);
    }
    return;
  }
  for (std::int64_t k = 0; k < depth; ++k) {
    const float* row = b.data + k * b.row_stride;
    fetch_ahead_of(row, columns, b.row_stride, depth - k);
    for (std::int64_t j = 0; j < columns; j += width) {
      float* to = panels + j * depth + k * width;
      for (std::int64_t i = 0; i < width && j + i < columns; i += kLanes) {
        hn::Store(load_first(row + j + i, std::min(kLanes, columns - j - i)), kFloats, to + i);
      }
    }
  }
}

/// Packs a column-major a[rows, depth], so that each tile's rows lie together.
template <int kRows>
void pack_a(float* panels, Matrix a, std::int64_t rows, std::int64_t depth) {
  constexpr hn::CappedTag<float, kTallRows> kPart;
  constexpr std::int64_t kPartLanes = hn::MaxLanes(kPart);
  for (std::int64_t k = 0; k < depth; ++k) {
    const float* column = a.data + k * a.column_stride;
    fetch_ahead_of(column, rows, a.column_stride, depth - k);
    float* to = panels + k * kTallRows;
    for (std::int64_t i = 0; i < rows; i += kRows, to += depth * kTallRows) {
      for (std::int64_t j = 0; j < kRows && i + j < rows; j += kPartLanes) {
        hn::Store(load_first(kPart, column + i + j, std::min(kPartLanes, rows - i - j)), kPart,
                  to + j);
      }
    }
  }
}

/// Adds the product over [k, k + depth) to columns [column, column + columns) of c.
template <int kRows, int kVectors>
void multiply_slab(const GemmBlock& block, std::int64_t column, std::int64_t columns,
                   std::int64_t k, std::int64_t depth) {
  constexpr std::int64_t kWidth = kVectors * kLanes;
  float* packed_a = cpu::thread_buffer();
  float* packed_b = packed_a + kPackedAFloats;
  const Matrix b = block.b.from(k, column);

  // Panels that are read in place come first. A ragged last one is always packed.
  const bool b_in_place = block.method != GemmMethod::packed ||
                          (b.column_stride == 1 && b.row_stride <= kCompactStride);
  const std::int64_t in_place = !b_in_place             ? 0
                                : columns % kLanes == 0 ? columns
                                                        : columns / kWidth * kWidth;
  const std::int64_t panel_width = std::min(kWidth, round_up(columns - in_place, kLanes));
  if (in_place < columns) {
    pack_b(packed_b, panel_width, b.from(0, in_place), depth, columns - in_place);
  }

  const bool is_last = k + depth == block.k;
  const bool packs_a = block.a.column_stride > kCompactStride && block.a.row_stride == 1;
  Tile tile{.depth = depth, .c_stride = block.c_stride, .addend_stride = block.c_stride};
  tile.relu = is_last && block.relu;
  const std::int64_t tiles_across = ceil_div(columns, kWidth);
  const bool is_streamed = block.method == GemmMethod::streamed;
  Lookahead next;
  if (is_streamed && !is_last) {
    next = {b.from(depth, 0), std::min(depth, block.k - k - depth), columns,
            tiles_across * ceil_div(block.m, kRows)};
  }
  for (std::int64_t i = 0; i < block.m; i += kRows) {
    if (!is_streamed && i + kRows <= block.m - kRows) {
      next = {block.a.from(i + kRows, k), kRows, depth, tiles_across};
    }
    tile.rows = std::min<std::int64_t>(kRows, block.m - i);
    tile.a = block.a.from(i, k);
    tile.row_bias = is_last && block.row_bias != nullptr ? block.row_bias + i : nullptr;
    if (packs_a) {
      const std::int64_t within = i % kPackedRows;
      if (within == 0) pack_a<kRows>(packed_a, tile.a, std::min(kPackedRows, block.m - i), depth);
      tile.a = {packed_a + within / kRows * kTallRows * depth, 1, kTallRows};
    }
    for (std::int64_t j = 0; j < columns; j += kWidth) {
      tile.columns = std::min(kWidth, columns - j);
      tile.b = j < in_place ? b.data + j : packed_b + (j - in_place) * depth;
      tile.b_stride = j < in_place ? b.row_stride : panel_width;
      tile.c = block.c + i * block.c_stride + column + j;
      tile.addend = k > 0 || block.accumulates ? tile.c : nullptr;
      tile.bias = is_last && block.bias != nullptr ? block.bias + column + j : nullptr;
      next.fetch_share();
      multiply_any_width<kRows, kVectors>(tile);
    }
  }
}

template <int kRows, int kVectors>
void multiply_in_tiles(const GemmBlock& block) {
  const bool streamed = block.method == GemmMethod::streamed;
  const std::int64_t most_columns = streamed ? kStreamedColumns : kPackedColumns;
  const std::int64_t columns =
      round_up(ceil_div(block.n, ceil_div(block.n, most_columns)), kVectors * kLanes);
  const std::int64_t depth =
      ceil_div(block.k, ceil_div(block.k, streamed ? kStreamedDepth : kPackedDepth));
  for (std::int64_t j = 0; j < block.n; j += columns) {
    for (std::int64_t k = 0; k < block.k; k += depth) {
      multiply_slab<kRows, kVectors>(block, j, std::min(columns, block.n - j), k,
                                     std::min(depth, block.k - k));
    }
  }
}

void multiply_by_dots(const GemmBlock& block) {
  constexpr int kRows = 8;
  for (std::int64_t i = 0; i < block.m; i += kRows) {
    const std::int64_t rows = std::min<std::int64_t>(kRows, block.m - i);
    for (std::int64_t j = 0; j < block.n; ++j) {
      Vector sums[kRows];
      REPRISE_UNROLL
      for (Vector& sum : sums) sum = hn::Zero(kFloats);
      for (std::int64_t k = 0; k < block.k; k += kLanes) {
        const std::int64_t count = std::min(kLanes, block.k - k);
        const Vector b = load_first(block.b.from(k, j).data, count);
        REPRISE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const float* a = block.a.data + (i + (r < rows ? r : 0)) * block.a.row_stride;
          sums[r] = hn::MulAdd(load_first(a + k, count), b, sums[r]);
        }
      }
      REPRISE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (r >= rows) break;
        float& c = block.c[(i + r) * block.c_stride + j];
        const float value = sum_of_lanes(sums[r]) + (block.accumulates ? c : 0) +
                            (block.bias != nullptr ? block.bias[j] : 0);
        c = block.relu && value < 0 ? 0 : value;
      }
    }
  }
}

void multiply_block(const GemmBlock& block) {
  if (block.method == GemmMethod::dots) return multiply_by_dots(block);
  // A row of tiles that ends in a single vector wastes most of that tile's time on broadcasts.
  const std::int64_t vectors = ceil_div(block.n, kLanes);
  const bool is_narrow =
      vectors <= kTallVectors || (kTallVectors > 1 && vectors == kWideVectors + 1);
  const bool tall_wastes_less = kTallVectors > 1 && block.m < kPackedRows &&
                                round_up(block.m, kTallRows) < round_up(block.m, kWideRows);
  is_narrow || tall_wastes_less ? multiply_in_tiles<kTallRows, kTallVectors>(block)
                                : multiply_in_tiles<kWideRows, kWideVectors>(block);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

void multiply_with_highway(const GemmBlock& block) { REPRISE_DISPATCH(multiply_block)(block); }

}  // namespace reprise::detail::cpu
#endif
