// Transposition in registers. This file is compiled once for each target.
//
// Dealing the even and the odd lanes of neighbouring vectors apart moves one bit of an element's
// column into its row. Done once for each bit, it has swapped the two.
#if defined(REPRISE_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_TRANSPOSE_INL_H
#undef REPRISE_TRANSPOSE_INL_H
#else
#define REPRISE_TRANSPOSE_INL_H
#endif

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

HWY_INLINE void transpose_square([[maybe_unused]] Vector (&rows)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  REPRISE_UNROLL
  for (int bit = 1; bit < kLanes; bit *= 2) {
    REPRISE_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if ((i & bit) != 0) continue;
      const Vector even = hn::ConcatEven(kFloats, rows[i + bit], rows[i]);
      rows[i + bit] = hn::ConcatOdd(kFloats, rows[i + bit], rows[i]);
      rows[i] = even;
    }
  }
#endif
}

/// to[j, i] = from[i, j], for `rows` by `columns` elements of `from`.
HWY_INLINE void transpose_matrix(const float* from, std::int64_t from_stride, float* to,
                                 std::int64_t to_stride, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t i = 0; i < rows; i += kLanes) {
    const std::int64_t height = std::min(kLanes, rows - i);
    for (std::int64_t j = 0; j < columns; j += kLanes) {
      const std::int64_t width = std::min(kLanes, columns - j);
      const float* source = from + i * from_stride + j;
      float* target = to + j * to_stride + i;
      Vector square[kLanes];
      if (height == kLanes && width == kLanes) {
        REPRISE_UNROLL
        for (int k = 0; k < kLanes; ++k) square[k] = hn::LoadU(kFloats, source + k * from_stride);
        transpose_square(square);
        REPRISE_UNROLL
        for (int k = 0; k < kLanes; ++k) hn::StoreU(square[k], kFloats, target + k * to_stride);
        continue;
      }
      REPRISE_UNROLL
      for (int k = 0; k < kLanes; ++k) {
        square[k] = k < height ? load_first(source + k * from_stride, width) : hn::Zero(kFloats);
      }
      transpose_square(square);
      REPRISE_UNROLL
      for (int k = 0; k < kLanes; ++k) {
        if (k < width) store_first(square[k], target + k * to_stride, height);
      }
    }
  }
}

/// Lane i of the result is the sum of the i-th vector from `vectors`.
template <std::int64_t kCount = kLanes>
HWY_INLINE Vector sum_each(const float* vectors) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const Vector low = sum_each<kCount / 2>(vectors);
    const Vector high = sum_each<kCount / 2>(vectors + kCount / 2 * kLanes);
    return hn::Add(hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low));
  }
#endif
  return hn::Load(kFloats, vectors);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
