// One thread's GEMM, with BLIS-style cache blocking and packing around a microkernel.
//
// A block of b is packed into panels one tile wide and stays in L2; a tile's rows of a stay in L1
// while it crosses those panels. Since a is only ever broadcast, it is read in place unless its
// elements lie far apart, or must be converted to other words (see words.h).
#include <optional>

#include "cpu/gemm/gemm_block.h"
#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/gemm_highway.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/gemm_packing-inl.h"
#include "cpu/gemm/gemm_zeros-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using cpu::GemmBlock;
using cpu::GemmMethod;

constexpr std::int64_t kPackedColumns = kLanes == 16 ? 512 : 256;
// Few enough rows of b at a time for the hardware prefetcher to follow each.
constexpr std::int64_t kStreamedDepth = 32;
constexpr std::int64_t kStreamedColumns = 1536;
// Up to this stride, an operand is as good as packed.
constexpr std::int64_t kCompactStride = 64;
// Enough results to repay the call of an epilogue.
constexpr std::int64_t kEpilogueFloats = 2048;

// Of a converted a: odd numbers of cache lines.
constexpr std::int64_t kConvertedRowStride = kPackedDepth + kLineFloats;
constexpr std::int64_t kConvertedColumnStride = kPackedRows + kLineFloats;

constexpr std::int64_t kPackedAFloats = std::max(
    kPackedRows / kWideRows * panel_floats(kTallRows, kPackedDepth), Nonzeros::kBufferFloats);
static_assert(kConvertedColumnStride * kPackedDepth <= kPackedAFloats);
static_assert(kPackedAFloats +
                  (kPackedColumns / kLanes + kWideVectors) * panel_floats(kLanes, kPackedDepth) <=
              cpu::kThreadBufferFloats);

/// Adds the product over [k, k + depth) to columns [column, column + columns) of c.
template <int kRows, int kVectors>
class Slab {
 public:
  Slab(const GemmBlock& block, std::int64_t column, std::int64_t columns, std::int64_t k,
       std::int64_t depth)
      : block_(block),
        a_(block.a.from(0, k)),
        b_(is_in_strips() ? block.b.from(words_of(k), 0) : block.b.from(k, column)),
        column_(column),
        columns_(columns),
        depth_(depth),
        depth_after_(block.k - k - depth),
        adds_(k > 0 || block.accumulates) {}

  void run() {
    if (in_place_ == 0 && converts(b_)) {
      convert_b<kWidth>(packed_b_, panel_width_, b_, depth_, columns_, block_.in_pairs);
    } else if (in_place_ < columns_) {
      pack_b<kWidth>(packed_b_, panel_width_, b_.from(0, in_place_), depth_, columns_ - in_place_);
    }
    if (is_streamed() && depth_after_ > 0) {
      next_ = {b_.from(depth_, 0), std::min(depth_, depth_after_), columns_,
               tiles_across() * ceil_div(block_.m, kRows)};
    }
    for (std::int64_t first = 0; first < block_.m; first += kPackedRows) {
      const std::int64_t end = std::min(first + kPackedRows, block_.m);
      if (!multiply_without_zeros(first, end)) multiply_tiles(first, end);
      finish_rows_before(end);
    }
  }

 private:
  static constexpr std::int64_t kWidth = kVectors * kLanes;

  bool is_streamed() const { return block_.method == GemmMethod::streamed; }
  bool is_in_strips() const { return block_.method == GemmMethod::in_strips; }
  bool converts(const Matrix& operand) const { return block_.in_pairs || operand.is_bf16; }
  std::int64_t words_of(std::int64_t depth) const { return cpu::words_of(depth, block_.in_pairs); }
  std::int64_t tiles_across() const { return ceil_div(columns_, kWidth); }

  /// Panels that are read in place come first. A ragged last one is always packed.
  std::int64_t columns_in_place() const {
    if (is_in_strips()) return columns_;
    if (converts(b_)) return 0;
    const bool is_compact = b_.column_stride == 1 && b_.row_stride <= kCompactStride;
    if (block_.method == GemmMethod::packed && !is_compact) return 0;
    return columns_ % kLanes == 0 ? columns_ : columns_ / kWidth * kWidth;
  }

  /// Up to `rows` rows of a from `first`, to be fetched in `shares`.
  Lookahead rows_of_a(std::int64_t first, std::int64_t rows, std::int64_t shares) const {
    rows = std::min(rows, block_.m - first);
    if (rows <= 0) return {};
    const Matrix a = a_.from(first, 0);
    return a.column_stride == 1 ? Lookahead(a, rows, depth_, shares)
                                : Lookahead(a.transposed(), depth_, rows, shares);
  }

  Tile any_tile() const {
    return {.depth = words_of(depth_),
            .c_stride = block_.c_stride,
            .addend_stride = block_.c_stride,
            .relu = depth_after_ == 0 && block_.relu,
            .words = words_for(block_.in_pairs)};
  }

  void finish_rows_before(std::int64_t end) {
    if (block_.epilogue == nullptr || depth_after_ > 0 || end == finished_) return;
    block_.epilogue->apply(block_.c + finished_ * block_.c_stride + column_, end - finished_,
                           columns_);
    finished_ = end;
  }

  /// Where a column of b that is read in place begins.
  HWY_INLINE const float* b_in_place(std::int64_t j) const {
    if (!is_in_strips()) return b_.data + j;
    const std::int64_t within = (column_ + j) % cpu::kStripColumns;
    return b_.data + (column_ + j - within) * words_of(block_.k) + within;
  }

  /// Sets what goes with a place in c.
  HWY_INLINE void move_to(Tile& tile, std::int64_t i, std::int64_t j) const {
    const bool is_last = depth_after_ == 0;
    tile.b = j < in_place_ ? b_in_place(j) : packed_b_ + (j - in_place_) / kWidth * panel_;
    tile.b_stride = j < in_place_ ? b_.row_stride : panel_width_;
    tile.c = block_.c + i * block_.c_stride + column_ + j;
    tile.addend = adds_ ? tile.c : nullptr;
    tile.bias = is_last && block_.bias != nullptr ? block_.bias + column_ + j : nullptr;
    tile.row_bias = is_last && block_.row_bias != nullptr ? block_.row_bias + i : nullptr;
  }

  void multiply_tiles(std::int64_t first, std::int64_t end) {
    const bool converts_a = converts(a_);
    const bool packs_a = a_.column_stride > (converts_a ? 1 : kCompactStride) && a_.row_stride == 1;
    if (packs_a) {
      converts_a ? cpu::convert_across(a_.from(first, 0).transposed(), depth_, end - first,
                                       block_.in_pairs, packed_a_, kConvertedColumnStride)
                 : pack_a<kRows>(packed_a_, a_.from(first, 0), end - first, depth_);
      if (!is_streamed()) next_ = rows_of_a(end, kPackedRows, tiles_across() * kPackedRows / kRows);
    }
    Tile tile = any_tile();
    for (std::int64_t i = first; i < end; i += kRows) {
      if (!is_streamed() && a_.column_stride == 1)
        next_ = rows_of_a(i + kRows, kRows, tiles_across());
      tile.rows = std::min<std::int64_t>(kRows, end - i);
      tile.a = a_.from(i, 0);
      if (packs_a && converts_a) {
        tile.a = {packed_a_ + (i - first), 1, kConvertedColumnStride};
      } else if (packs_a) {
        tile.a = {packed_a_ + (i - first) / kRows * panel_floats(kTallRows, depth_), 1, kTallRows};
      } else if (converts_a) {
        cpu::convert_along(tile.a, tile.rows, depth_, block_.in_pairs, packed_a_,
                           kConvertedRowStride);
        tile.a = {packed_a_, kConvertedRowStride, 1};
      }
      for (std::int64_t j = 0; j < columns_; j += kWidth) {
        tile.columns = std::min(kWidth, columns_ - j);
        move_to(tile, i, j);
        next_.fetch_share();
        tile.rows <= 2 ? multiply_any_width<2, kVectors>(tile)
                       : multiply_any_width<kRows, kVectors>(tile);
      }
      if ((i + tile.rows - finished_) * columns_ >= kEpilogueFloats) {
        finish_rows_before(i + tile.rows);
      }
    }
  }

  /// Multiplies by the nonzeros of a alone. False, with nothing done, unless that is both faster
  /// and right.
  bool multiply_without_zeros(std::int64_t first, std::int64_t end) {
    constexpr std::int64_t kStripWidth = Nonzeros::kStripWidth;
    // With less of either, listing the entries costs what it saves.
    constexpr std::int64_t kFewestColumns = 2 * kStripWidth;
    constexpr std::int64_t kLeastDepth = 64;
    if (kVectors != kWideVectors || in_place_ > 0 || columns_ % kStripWidth != 0 ||
        columns_ < kFewestColumns || depth_ < kLeastDepth || converts(a_)) {
      return false;
    }
    Nonzeros nonzeros(packed_a_);
    if (!nonzeros.list(a_.from(first, 0), end - first, depth_) || !is_b_finite()) return false;
    next_ = rows_of_a(end, kPackedRows, (end - first) * columns_ / kStripWidth);
    Tile tile = any_tile();
    for (std::int64_t j = 0; j < columns_; j += kStripWidth) {
      for (std::int64_t i = first; i < end; ++i) {
        move_to(tile, i, j);
        next_.fetch_share();
        nonzeros.multiply(i - first, tile, panel_);
      }
    }
    return true;
  }

  bool is_b_finite() {
    if (is_b_finite_.has_value()) return *is_b_finite_;
    bool is_finite = true;
    for (std::int64_t panel = 0; is_finite && panel < tiles_across(); ++panel) {
      is_finite = all_finite(packed_b_ + panel * panel_, kWidth * depth_);
    }
    return is_b_finite_.emplace(is_finite);
  }

  const GemmBlock& block_;
  const Matrix a_, b_;
  const std::int64_t column_, columns_, depth_, depth_after_;
  const bool adds_;
  const std::int64_t in_place_ = columns_in_place();
  const std::int64_t panel_width_ = std::min(kWidth, round_up(columns_ - in_place_, kLanes));
  const std::int64_t panel_ = panel_floats(panel_width_, words_of(depth_));
  float* const packed_a_ = cpu::thread_buffer();
  float* const packed_b_ = packed_a_ + kPackedAFloats;
  std::int64_t finished_ = 0;  // The rows that the epilogue has had.
  Lookahead next_;
  std::optional<bool> is_b_finite_;
};

template <int kRows, int kVectors>
void multiply_in_tiles(const GemmBlock& block) {
  const bool streamed = block.method == GemmMethod::streamed;
  const std::int64_t most_columns = streamed ? kStreamedColumns : kPackedColumns;
  const std::int64_t columns =
      round_up(ceil_div(block.n, ceil_div(block.n, most_columns)), kVectors * kLanes);
  const std::int64_t words = cpu::words_of(block.k, block.in_pairs);
  const std::int64_t depth =
      (block.in_pairs ? 2 : 1) *
      ceil_div(words, ceil_div(words, streamed ? kStreamedDepth : kPackedDepth));
  for (std::int64_t j = 0; j < block.n; j += columns) {
    for (std::int64_t k = 0; k < block.k; k += depth) {
      Slab<kRows, kVectors>(block, j, std::min(columns, block.n - j), k,
                            std::min(depth, block.k - k))
          .run();
    }
  }
}

constexpr int kRowsOfOneColumn = 4;

/// Rows [i, i + kRows) of column j. T is the type of a's elements.
template <int kRows, class T>
HWY_INLINE void multiply_rows_by_column(const GemmBlock& block, std::int64_t i, std::int64_t j) {
  const auto* a = reinterpret_cast<const T*>(block.a.from(i, 0).data);
  const float* b = block.b.from(0, j).data;
  const std::int64_t stride = block.a.row_stride;
  Vector sums[kRows];
  REPRISE_UNROLL
  for (Vector& sum : sums) sum = hn::Zero(kFloats);
  const auto add_terms = [&](std::int64_t k, auto load) REPRISE_INLINED {
    const Vector factors = load(b + k);
    REPRISE_UNROLL
    for (int r = 0; r < kRows; ++r)
      sums[r] = hn::MulAdd(load(a + r * stride + k), factors, sums[r]);
  };
  const std::int64_t whole = block.k / kLanes * kLanes;
  // Short rows end before the processor's own prefetcher has found them. So the next rows are
  // fetched, in the order of their addresses.
  const bool fetches_ahead =
      kRows == kRowsOfOneColumn && stride == block.k && i + kRows <= block.m - kRows;
  const T* ahead = a + (fetches_ahead ? kRows * stride : 0);
  constexpr std::int64_t kLine = kLineFloats * sizeof(float) / sizeof(T);
  for (std::int64_t k = 0; k < whole; k += kLanes) {
    if (fetches_ahead && k % kLine == 0) {
      REPRISE_UNROLL
      for (int r = 0; r < kRows; ++r) __builtin_prefetch(ahead + k * kRows + r * kLine);
    }
    add_terms(k, [](const auto* from) REPRISE_INLINED { return load_whole(from); });
  }
  if (whole < block.k) {
    add_terms(whole,
              [&](const auto* from) REPRISE_INLINED { return load_first(from, block.k - whole); });
  }
  REPRISE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    float& c = block.c[(i + r) * block.c_stride + j];
    const float value = sum_of_lanes(sums[r]) + (block.accumulates ? c : 0) +
                        (block.bias != nullptr ? block.bias[j] : 0);
    c = block.relu && value < 0 ? 0 : value;
  }
}

template <int kRows, class T>
void multiply_in_groups(const GemmBlock& block) {
  for (std::int64_t i = 0; i < block.m;) {
    const bool is_whole = i + kRows <= block.m;
    for (std::int64_t j = 0; j < block.n; ++j) {
      is_whole ? multiply_rows_by_column<kRows, T>(block, i, j)
               : multiply_rows_by_column<1, T>(block, i, j);
    }
    i += is_whole ? kRows : 1;
  }
}

/// One column waits for memory, which few rows at a time read fastest. More wait for their sums.
template <class T>
void multiply_by_dots(const GemmBlock& block) {
  block.n == 1 ? multiply_in_groups<kRowsOfOneColumn, T>(block) : multiply_in_groups<8, T>(block);
}

constexpr std::int64_t kTinySide = 8;

/// A product that is over before a slab would be set up. Its sums have a tile's order.
void multiply_tiny(const GemmBlock& block) {
  HWY_ALIGN float rows_of_b[kTinySide * kLanes];
  if (block.b.column_stride == 1) {
    for (std::int64_t k = 0; k < block.k; ++k) {
      hn::Store(load_first(block.b.from(k, 0).data, block.n), kFloats, rows_of_b + k * kLanes);
    }
  } else {
    const auto places = hn::Mul(
        hn::Iota(hn::RebindToSigned<Floats>(), 0),
        hn::Set(hn::RebindToSigned<Floats>(), static_cast<std::int32_t>(block.b.column_stride)));
    const auto used = hn::IfThenElseZero(hn::FirstN(hn::RebindToSigned<Floats>(), block.n), places);
    for (std::int64_t k = 0; k < block.k; ++k) {
      hn::Store(hn::GatherIndex(kFloats, block.b.from(k, 0).data, used), kFloats,
                rows_of_b + k * kLanes);
    }
  }
  for (std::int64_t i = 0; i < block.m; ++i) {
    Vector sum = hn::Zero(kFloats);
    for (std::int64_t k = 0; k < block.k; ++k) {
      sum = hn::MulAdd(splat(*block.a.from(i, k).data), hn::Load(kFloats, rows_of_b + k * kLanes),
                       sum);
    }
    store_first(sum, block.c + i * block.c_stride, block.n);
  }
}

bool is_tiny(const GemmBlock& block) {
  constexpr std::int64_t kWidestStride = 1 << 20;  // Its multiples are int32.
  return block.n <= kLanes && block.m <= kTinySide && block.k <= kTinySide &&
         block.b.column_stride < kWidestStride && block.bias == nullptr &&
         block.row_bias == nullptr && !block.relu && !block.accumulates && !block.in_pairs &&
         !block.a.is_bf16 && !block.b.is_bf16;
}

void multiply_block(const GemmBlock& block) {
  if (block.method == GemmMethod::dots || is_tiny(block)) {
    const auto by_dots = block.a.is_bf16 ? multiply_by_dots<BFloat16> : multiply_by_dots<float>;
    block.method == GemmMethod::dots ? by_dots(block) : multiply_tiny(block);
    if (block.epilogue != nullptr) block.epilogue->apply(block.c, block.m, block.n);
    return;
  }
  if (block.method == GemmMethod::in_strips) {
    return multiply_in_tiles<kWideRows, kWideVectors>(block);
  }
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
