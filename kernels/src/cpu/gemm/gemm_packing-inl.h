// BLIS-style packing and prefetching of a GEMM's operands. This file is compiled once for each
// target.
#if defined(REPRISE_GEMM_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_GEMM_PACKING_INL_H
#undef REPRISE_GEMM_PACKING_INL_H
#else
#define REPRISE_GEMM_PACKING_INL_H
#endif

#include "cpu/elementwise/transpose-inl.h"
#include "cpu/gemm/gemm_tile-inl.h"
#include "cpu/runtime/support.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using cpu::Matrix;

inline constexpr std::int64_t kPackedDepth = 256;
/// Rows of a that are packed together. Each tile's rows take kTallRows floats at each k.
inline constexpr std::int64_t kPackedRows = 96;

/// From one packed panel to the next: an odd number of cache lines, since packing writes to all of
/// them in turn, and they would otherwise share a set of the cache.
constexpr std::int64_t panel_floats(std::int64_t width, std::int64_t depth) {
  return (ceil_div(width * depth, kLineFloats) | 1) * kLineFloats;
}

/// Rows of an operand that will be wanted next. They are too short for the hardware prefetcher, so
/// each tile fetches a share of them into L2 behind its arithmetic.
class Lookahead {
 public:
  Lookahead() = default;
  /// `first` is row-major.
  Lookahead(Matrix first, std::int64_t rows, std::int64_t columns, std::int64_t tiles)
      : row_(first.data),
        row_stride_(cpu::words_of(first.row_stride, first.is_bf16)),
        rows_(rows),
        columns_(cpu::words_of(columns, first.is_bf16)),
        share_(ceil_div(rows * ceil_div(columns_, kLineFloats), tiles) * kLineFloats) {}

  void fetch_share() {
    for (std::int64_t wanted = share_; wanted > 0 && rows_ > 0;) {
      const std::int64_t end = std::min(columns_, column_ + wanted);
      wanted -= end - column_;
      for (; column_ < end; column_ += kLineFloats) __builtin_prefetch(row_ + column_, 0, 2);
      if (column_ < columns_) return;
      column_ = 0;
      if (--rows_ > 0) row_ += row_stride_;
    }
  }

 private:
  const float* row_ = nullptr;
  std::int64_t row_stride_ = 0, rows_ = 0, columns_ = 0, share_ = 0, column_ = 0;
};

/// Packing reads a short run from each of many rows, and asks for those this far ahead. It must be
/// inlined: GCC drops a call to a function that only prefetches.
HWY_INLINE void fetch_ahead_of(const float* run, std::int64_t floats, std::int64_t stride,
                               std::int64_t runs_left) {
  constexpr std::int64_t kRunsAhead = 6;
  if (runs_left <= kRunsAhead) return;
  for (std::int64_t i = 0; i < floats; i += kLineFloats) {
    __builtin_prefetch(run + kRunsAhead * stride + i);
  }
}

/// Packs b[depth, columns] into row-major panels of `width` columns, padded with zeros. Only a
/// single panel may be narrower than kWidth.
template <std::int64_t kWidth>
void pack_b(float* panels, std::int64_t width, Matrix b, std::int64_t depth, std::int64_t columns) {
  const std::int64_t panel = panel_floats(width, depth);
  if (b.column_stride != 1) {
    for (std::int64_t j = 0; j < columns; j += width, panels += panel) {
      if (j + width > columns) std::fill_n(panels, width * depth, 0.f);
      transpose_matrix(b.from(0, j).data, b.column_stride, panels, width,
                       std::min(width, columns - j), depth);
    }
    return;
  }
  for (std::int64_t k = 0; k < depth; ++k) {
    const float* row = b.data + k * b.row_stride;
    fetch_ahead_of(row, columns, b.row_stride, depth - k);
    float* to = panels + k * width;
    std::int64_t j = 0;
    for (; j + kWidth <= columns; j += kWidth, to += panel) {
      REPRISE_UNROLL
      for (int i = 0; i < kWidth; i += kLanes) {
        hn::Store(hn::LoadU(kFloats, row + j + i), kFloats, to + i);
      }
    }
    for (; j < columns; j += kLanes, to += kLanes) {
      hn::Store(load_first(row + j, std::min(kLanes, columns - j)), kFloats, to);
    }
  }
}

/// As `pack_b`, for words that are not b's own elements. The last panel is not padded.
template <std::int64_t kWidth>
void convert_b(float* panels, std::int64_t width, Matrix b, std::int64_t depth,
               std::int64_t columns, bool in_pairs) {
  const std::int64_t panel = panel_floats(width, cpu::words_of(depth, in_pairs));
  // Rows are read a few at a time, each from end to end.
  const std::int64_t step = b.column_stride == 1 && columns > kWidth ? 16 : depth;
  for (std::int64_t k = 0; k < depth; k += step) {
    float* to = panels + cpu::words_of(k, in_pairs) * width;
    for (std::int64_t j = 0; j < columns; j += width, to += panel) {
      cpu::convert_panel(b.from(k, j), std::min(step, depth - k), std::min(width, columns - j),
                         in_pairs, to, width);
    }
  }
}

/// Packs a column-major a[rows, depth], so that each tile's rows lie together.
template <int kRows>
void pack_a(float* panels, Matrix a, std::int64_t rows, std::int64_t depth) {
  constexpr hn::CappedTag<float, kTallRows> kPart;
  constexpr std::int64_t kPartLanes = hn::MaxLanes(kPart);
  const std::int64_t panel = panel_floats(kTallRows, depth);
  for (std::int64_t k = 0; k < depth; ++k) {
    const float* column = a.data + k * a.column_stride;
    fetch_ahead_of(column, rows, a.column_stride, depth - k);
    float* to = panels + k * kTallRows;
    std::int64_t i = 0;
    for (; i + kTallRows <= rows; i += kRows, to += panel) {
      REPRISE_UNROLL
      for (int j = 0; j < kRows; j += kPartLanes) {
        hn::Store(hn::LoadU(kPart, column + i + j), kPart, to + j);
      }
    }
    for (; i < rows; i += kRows, to += panel) {
      for (std::int64_t j = 0; j < kRows && i + j < rows; j += kPartLanes) {
        hn::Store(load_first(kPart, column + i + j, std::min(kPartLanes, rows - i - j)), kPart,
                  to + j);
      }
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
