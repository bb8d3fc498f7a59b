// Reversing an axis, triangles, products and sums of squares.
#include "reprise/kernels/detail/one_pass.h"

#include <functional>
#include <numeric>

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/index/one_pass.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// Takes `count` runs of `inner` floats, backwards from `end`.
void reverse_runs(float* y, const float* end, std::int64_t count, std::int64_t inner) {
  for (; inner == 1 && count >= kLanes; count -= kLanes, y += kLanes) {
    hn::StoreU(hn::Reverse(kFloats, load_whole(end -= kLanes)), kFloats, y);
  }
  if (inner == 1) {
    std::reverse_copy(end - count, end, y);
    return;
  }
  for (; count > 0; --count) y = std::copy_n(end -= inner, inner, y);
}

void triangle_rows(const Triangle& kernel, std::int64_t begin, std::int64_t end) {
  const std::int64_t rows = kernel.x.shape[1], columns = kernel.x.shape[2];
  for (std::int64_t row = begin % rows; begin < end; ++begin, row = row + 1 < rows ? row + 1 : 0) {
    const std::int64_t cut =
        std::clamp<std::int64_t>(row + kernel.diagonal + (kernel.is_lower ? 1 : 0), 0, columns);
    const std::int64_t first = kernel.is_lower ? 0 : cut, last = kernel.is_lower ? cut : columns;
    const float* x = kernel.x.data() + begin * columns;
    float* y = kernel.y.data() + begin * columns;
    std::fill(y, y + first, 0.f);
    std::fill(std::copy(x + first, x + last, y + first), y + columns, 0.f);
  }
}

/// Takes x into each of `width` totals. Rows are `stride` apart.
template <bool kMultiplies>
HWY_INLINE void take_rows(float* HWY_RESTRICT totals, const float* HWY_RESTRICT x,
                          std::int64_t rows, std::int64_t width, std::int64_t stride) {
  for (; rows > 0; --rows, x += stride) {
    for (std::int64_t i = 0; i < width; ++i) {
      totals[i] = kMultiplies ? totals[i] * x[i] : totals[i] + x[i] * x[i];
    }
  }
}

template <bool kMultiplies>
void accumulate_strip(float* y, const float* x, std::int64_t length, std::int64_t width,
                      std::int64_t inner) {
  if (inner > 1) {
    alignas(64) float totals[cpu::kStrip];
    std::fill_n(totals, width, kMultiplies ? 1.f : 0.f);
    take_rows<kMultiplies>(totals, x, length, width, inner);
    std::copy_n(totals, width, y);
    return;
  }
  const auto take = [](Vector total, Vector values) REPRISE_INLINED {
    return kMultiplies ? hn::Mul(total, values) : hn::MulAdd(values, values, total);
  };
  const Vector neutral = splat(kMultiplies ? 1 : 0);
  Vector even = neutral, odd = neutral;
  for (; length >= 2 * kLanes; length -= 2 * kLanes, x += 2 * kLanes) {
    even = take(even, load_whole(x));
    odd = take(odd, load_whole(x + kLanes));
  }
  for (; length > 0; length -= kLanes, x += kLanes) {
    const std::int64_t count = std::min(length, kLanes);
    even = take(even, hn::IfThenElse(hn::FirstN(kFloats, count), load_up_to(x, count), neutral));
  }
  if constexpr (kMultiplies) {
    float lanes[kLanes];
    hn::StoreU(hn::Mul(even, odd), kFloats, lanes);
    *y = std::reduce(lanes, lanes + kLanes, 1.f, std::multiplies());
  } else {
    *y = sum_of_lanes(hn::Add(even, odd));
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

void run(const Reverse& kernel, CpuStream&) {
  const std::int64_t length = kernel.x.shape[1], inner = kernel.x.shape[2];
  const auto reverse = REPRISE_DISPATCH(reverse_runs);
  kernels::parallel_for(
      kernel.x.shape[0] * length, cpu::items_per_task(inner) * 4, [&](auto begin, auto end) {
        for (std::int64_t done = begin % length; begin < end; begin += length - done, done = 0) {
          reverse(kernel.y.data() + begin * inner,
                  kernel.x.data() + (begin + length - 2 * done) * inner,
                  std::min(length - done, end - begin), inner);
        }
      });
}

void run(const Triangle& kernel, CpuStream&) {
  const auto rows = REPRISE_DISPATCH(triangle_rows);
  kernels::parallel_for(kernel.x.shape[0] * kernel.x.shape[1],
                        cpu::items_per_task(kernel.x.shape[2]) * 4,
                        [&](auto begin, auto end) { rows(kernel, begin, end); });
}

void run(const Accumulate& kernel, CpuStream&) {
  constexpr std::int64_t kWidth = cpu::kStrip / 4;  // Narrow, so that threads share one matrix.
  const std::int64_t length = kernel.x.shape[1], inner = kernel.x.shape[2];
  const auto accumulate = kernel.multiplies ? REPRISE_DISPATCH(accumulate_strip<true>)
                                            : REPRISE_DISPATCH(accumulate_strip<false>);
  const std::int64_t strips = ceil_div(inner, kWidth);
  kernels::parallel_for(
      kernel.x.shape[0] * strips, cpu::items_per_task(length * std::min(inner, kWidth)),
      [&](auto begin, auto end) {
        for (; begin < end; ++begin) {
          const std::int64_t outer = begin / strips, column = begin % strips * kWidth;
          accumulate(kernel.y.data() + outer * inner + column,
                     kernel.x.data() + outer * length * inner + column, length,
                     std::min(kWidth, inner - column), inner);
        }
      });
}

}  // namespace reprise::detail
#endif
