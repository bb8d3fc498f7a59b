// Strided copies. Elements of four bytes move as whole vectors wherever the source runs along
// either axis, or is broadcast.
#include "cpu/elementwise/block_copy.h"

#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/block_copy.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

void transpose_floats(const float* from, std::int64_t from_stride, float* to,
                      std::int64_t to_stride, std::int64_t rows, std::int64_t columns) {
  transpose_matrix(from, from_stride, to, to_stride, rows, columns);
}

template <class T>
void copy_elements(cpu::StridedBlock to, cpu::StridedBlock from, std::int64_t rows,
                   std::int64_t columns) {
  for (std::int64_t i = 0; i < rows; ++i) {
    T* target = reinterpret_cast<T*>(to.data) + i * to.row_stride;
    const T* source = reinterpret_cast<const T*>(from.data) + i * from.row_stride;
    if (to.column_stride == 1 && from.column_stride == 0) {
      std::fill_n(target, columns, *source);
    } else if (to.column_stride == 1 && from.column_stride == 1) {
      std::copy_n(source, columns, target);
    } else {
      for (std::int64_t j = 0; j < columns; ++j) {
        target[j * to.column_stride] = source[j * from.column_stride];
      }
    }
  }
}

void copy_words(cpu::StridedBlock to, cpu::StridedBlock from, std::int64_t rows,
                std::int64_t columns) {
  constexpr std::int64_t kLeastSide = 3;
  auto* target = reinterpret_cast<float*>(to.data);
  const auto* source = reinterpret_cast<const float*>(from.data);
  if (from.row_stride == 0 && rows > kLanes && columns < kLanes && to.column_stride == 1 &&
      to.row_stride == columns) {
    // So many short rows fill whole vectors, which can then be repeated.
    copy_elements<std::uint32_t>(to, from, kLanes, columns);
    const std::int64_t period = kLanes * columns;
    for (std::int64_t at = period; at < rows * columns; at += period) {
      std::copy_n(target, std::min(period, rows * columns - at), target + at);
    }
    return;
  }
  if (to.column_stride != 1 || from.column_stride > 1) {
    if (to.column_stride == 1 && from.row_stride == 1 && std::min(rows, columns) >= kLeastSide) {
      return transpose_floats(source, from.column_stride, target, to.row_stride, columns, rows);
    }
    return copy_elements<std::uint32_t>(to, from, rows, columns);
  }
  const bool repeats = from.column_stride == 0;
  for (; rows > 0; --rows, target += to.row_stride, source += from.row_stride) {
    if (columns < kLanes) {
      store_first(repeats ? splat(*source) : load_first(source, columns), target, columns);
      continue;
    }
    // The last vector overlaps the one before.
    for (std::int64_t j = 0; j < columns; j += kLanes) {
      const std::int64_t at = std::min(j, columns - kLanes);
      hn::StoreU(repeats ? splat(*source) : hn::LoadU(kFloats, source + at), kFloats, target + at);
    }
  }
}

void widen_run(const BFloat16* from, float* to, std::int64_t count) {
  REPRISE_VECTORIZE
  for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

void narrow_run(const float* from, BFloat16* to, std::int64_t count) {
  REPRISE_VECTORIZE
  for (std::int64_t i = 0; i < count; ++i) to[i].bits = BFloat16(from[i]).bits;
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

void copy_block(StridedBlock to, StridedBlock from, std::int64_t rows, std::int64_t columns,
                std::size_t size) {
  const auto copy = size == 4   ? REPRISE_DISPATCH(copy_words)
                    : size == 2 ? REPRISE_DISPATCH(copy_elements<std::uint16_t>)
                    : size == 1 ? REPRISE_DISPATCH(copy_elements<std::uint8_t>)
                                : REPRISE_DISPATCH(copy_elements<std::uint64_t>);
  copy(to, from, rows, columns);
}

void transpose(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns) {
  REPRISE_DISPATCH(transpose_floats)(from, from_stride, to, to_stride, rows, columns);
}

void widen(const BFloat16* from, float* to, std::int64_t count) {
  REPRISE_DISPATCH(widen_run)(from, to, count);
}

void narrow(const float* from, BFloat16* to, std::int64_t count) {
  REPRISE_DISPATCH(narrow_run)(from, to, count);
}

}  // namespace reprise::detail::cpu
#endif
