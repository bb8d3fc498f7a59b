// Sums, extrema and prefix sums along an axis, on the CPU.
//
// Sums add whole rows into a strip of accumulators. Narrow rows are first taken several at a time
// as one wide row, so that a bias gradient or a plain total vectorises as well as a wide matrix. A
// long axis with few results is cut into pieces by its shape alone, never by the thread count.
// Along a last axis of floats, vectors run along that axis.
#include "reprise/kernels/detail/reduce.h"

#include "cpu/elementwise/chain_parts.h"
#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"
#include "reprise/kernels/detail/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/reduce.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

template <class T>
HWY_INLINE void add_rows(T* HWY_RESTRICT totals, const T* HWY_RESTRICT x, std::int64_t rows,
                         std::int64_t width, std::int64_t stride) {
  for (; rows >= 4; rows -= 4, x += 4 * stride) {
    for (std::int64_t i = 0; i < width; ++i) {
      totals[i] += (x[i] + x[stride + i]) + (x[2 * stride + i] + x[3 * stride + i]);
    }
  }
  for (; rows > 0; --rows, x += stride) {
    for (std::int64_t i = 0; i < width; ++i) totals[i] += x[i];
  }
}

/// y[i] = sum over r of x[r * stride + i], for i < width <= cpu::kStrip.
template <class T>
void sum_columns(T* y, const T* x, std::int64_t rows, std::int64_t width, std::int64_t stride) {
  alignas(64) T totals[cpu::kStrip];
  const std::int64_t most = width == stride ? std::min(cpu::kStrip / width, rows / 4) : 0;
  std::int64_t group = cpu::power_of_two_below(most);
  std::fill_n(totals, group * width, T{});
  add_rows(totals, x, rows / group, group * width, group * stride);
  add_rows(totals, x + (rows - rows % group) * stride, 1, rows % group * width, 0);
  for (group /= 2; group > 0; group /= 2) {
    add_rows(totals, totals + group * width, 1, group * width, 0);
  }
  std::copy_n(totals, width, y);
}

void sum_rows(float* y, const float* x, std::int64_t rows, std::int64_t length) {
  constexpr std::int64_t kChains = 4;  // Independent sums, for an addition's latency.
  for (std::int64_t row = 0; row < rows; ++row, x += length) {
    Vector sums[kChains];
    REPRISE_UNROLL
    for (Vector& sum : sums) sum = hn::Zero(kFloats);
    std::int64_t at = 0;
    for (; at + kChains * kLanes <= length; at += kChains * kLanes) {
      REPRISE_UNROLL
      for (int i = 0; i < kChains; ++i) {
        sums[i] = hn::Add(sums[i], hn::LoadU(kFloats, x + at + i * kLanes));
      }
    }
    Vector total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    for (; at < length; at += kLanes) {
      total = hn::Add(total, load_up_to(x + at, std::min(kLanes, length - at)));
    }
    y[row] = sum_of_lanes(total);
  }
}

/// The place of the first extremum in a row of at least one vector, or -1 if it holds a NaN.
std::int64_t first_extremum(const float* x, std::int64_t length, bool largest) {
  // The last vector overlaps the one before, which changes no extremum.
  const auto vector_at = [=](std::int64_t at) REPRISE_INLINED {
    return hn::LoadU(kFloats, x + std::min(at, length - kLanes));
  };
  const Vector sign = splat(largest ? 1 : -1);
  Vector best = hn::Mul(vector_at(0), sign);
  auto is_nan = hn::IsNaN(best);
  for (std::int64_t at = kLanes; at < length; at += kLanes) {
    const Vector values = hn::Mul(vector_at(at), sign);
    is_nan = hn::Or(is_nan, hn::IsNaN(values));
    best = hn::Max(best, values);
  }
  if (!hn::AllFalse(kFloats, is_nan)) return -1;
  best = hn::Mul(hn::MaxOfLanes(kFloats, best), sign);
  for (std::int64_t at = 0; at < length; at += kLanes) {
    const std::int64_t lane = hn::FindFirstTrue(kFloats, hn::Eq(vector_at(at), best));
    if (lane >= 0) return std::min(at, length - kLanes) + lane;
  }
  return -1;
}

template <class T>
void extrema_of_columns(T* values, std::int64_t* indices, const T* x, std::int64_t rows,
                        std::int64_t width, std::int64_t stride, bool largest) {
  if constexpr (std::is_same_v<T, float>) {
    const std::int64_t found =
        stride == 1 && rows >= kLanes ? first_extremum(x, rows, largest) : -1;
    if (found >= 0) {
      *values = x[found];
      *indices = found;
      return;
    }
  }
  if (width == 1) {  // The best so far stays in a register.
    T best = *x;
    std::int64_t place = 0;
    for (std::int64_t n = 1; n < rows; ++n) {
      const bool wins = beats(x[n * stride], best, largest);
      best = wins ? x[n * stride] : best;
      place = wins ? n : place;
    }
    *values = best;
    *indices = place;
    return;
  }
  std::copy_n(x, width, values);
  std::fill_n(indices, width, 0);
  for (std::int64_t n = 1; n < rows; ++n) {
    x += stride;
    REPRISE_VECTORIZE
    for (std::int64_t i = 0; i < width; ++i) {
      const bool wins = beats(x[i], values[i], largest);
      values[i] = wins ? x[i] : values[i];
      indices[i] = wins ? n : indices[i];
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

struct Extents {
  explicit Extents(const View& x) : outer(x.shape[0]), length(x.shape[1]), inner(x.shape[2]) {}
  std::int64_t outer, length, inner;
};

std::int64_t piece_count(const Sum& kernel) {
  constexpr std::int64_t kEnoughTasks = 64;
  constexpr std::int64_t kMaxPieces = 256;
  constexpr std::int64_t kMinPieceRows = 32;
  const auto [outer, length, inner] = Extents(kernel.x);
  if (outer * ceil_div(inner, cpu::kStrip) >= kEnoughTasks) return 1;
  const std::int64_t worthwhile =
      std::min(length * std::min(inner, cpu::kStrip) / (2 * cpu::kGrain), length / kMinPieceRows);
  return cpu::power_of_two_below(std::min(worthwhile, kMaxPieces));
}

/// Sums each of `pieces` parts of the middle axis of x into y[outer, pieces, inner]. `x(first,
/// count)` gives the address of some whole rows' elements.
template <class T, class Source>
void sum_pieces(T* y, const Source& x, std::int64_t outer, std::int64_t length, std::int64_t inner,
                std::int64_t pieces) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr std::int64_t kLongestRow = 4096;  // Beyond it, more accumulators round less.
    if (inner == 1 && pieces == 1 && length <= kLongestRow) {
      const auto sum = REPRISE_DISPATCH(sum_rows);
      return kernels::parallel_for(outer, cpu::items_per_task(length), [&](auto begin, auto end) {
        sum(y + begin, x(begin * length, (end - begin) * length), end - begin, length);
      });
    }
  }
  const auto sum_strip = REPRISE_DISPATCH(sum_columns<T>);
  const std::int64_t strips = ceil_div(inner, cpu::kStrip);
  const std::int64_t grain = cpu::items_per_task(length / pieces * std::min(inner, cpu::kStrip));
  kernels::parallel_for(outer * pieces * strips, grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t part = item / strips;
      const std::int64_t column = item % strips * cpu::kStrip;
      const std::int64_t first = length * (part % pieces) / pieces;
      const std::int64_t last = length * (part % pieces + 1) / pieces;
      sum_strip(y + part * inner + column,
                x((part / pieces * length + first) * inner, (last - first) * inner) + column,
                last - first, std::min(cpu::kStrip, inner - column), inner);
    }
  });
}

template <class T>
auto in_memory(const T* x) {
  return [x](std::int64_t first, std::int64_t) { return x + first; };
}

template <class T, class Source>
void sum_all(const Sum& kernel, const Source& x, void* scratch) {
  const auto [outer, length, inner] = Extents(kernel.x);
  const std::int64_t pieces = piece_count(kernel);
  T* y = kernel.y.data<T>();
  T* partial = pieces == 1 ? y : static_cast<T*>(scratch);
  sum_pieces(partial, x, outer, length, inner, pieces);
  if (pieces > 1) sum_pieces(y, in_memory(partial), outer, pieces, inner, 1);
  if constexpr (std::is_same_v<T, float>) {
    if (kernel.divisor == 1) return;
    std::transform(y, y + kernel.y.numel(), y, [&](float sum) { return sum / kernel.divisor; });
  }
}

/// Calls `body(outer index, first column, column count)` for strips that cover x.
template <class Body>
void for_each_strip(const View& x, const Body& body) {
  const Extents extents(x);
  const std::int64_t strips = ceil_div(extents.inner, cpu::kStrip);
  const std::int64_t grain =
      cpu::items_per_task(extents.length * std::min(extents.inner, cpu::kStrip));
  kernels::parallel_for(extents.outer * strips, grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t column = item % strips * cpu::kStrip;
      body(item / strips, column, std::min(cpu::kStrip, extents.inner - column));
    }
  });
}

template <class T>
void find_extrema(const Extremum& kernel) {
  const Extents extents(kernel.x);
  const auto find = REPRISE_DISPATCH(extrema_of_columns<T>);
  for_each_strip(kernel.x, [&](std::int64_t outer, std::int64_t column, std::int64_t width) {
    const std::int64_t result = outer * extents.inner + column;
    find(kernel.values.data<T>() + result, kernel.indices.data<std::int64_t>() + result,
         kernel.x.data<T>() + outer * extents.length * extents.inner + column, extents.length,
         width, extents.inner, kernel.largest);
  });
}

template <class T>
void scan(const Scan& kernel) {
  // A running total loses most where it is longest, so it is kept in double, as PyTorch's is.
  using Total = std::conditional_t<std::is_same_v<T, float>, double, std::uint64_t>;
  const Extents extents(kernel.x);
  const T* x = kernel.x.data<T>();
  T* y = kernel.y.data<T>();
  const auto scan_strip = [=, reverse = kernel.reverse](std::int64_t outer, std::int64_t column,
                                                        auto width) {
    Total totals[cpu::kStrip];
    for (std::int64_t i = 0; i < width; ++i) totals[i] = 0;
    for (std::int64_t step = 0; step < extents.length; ++step) {
      const std::int64_t n = reverse ? extents.length - 1 - step : step;
      const std::int64_t row = (outer * extents.length + n) * extents.inner + column;
      for (std::int64_t i = 0; i < width; ++i) {
        totals[i] += x[row + i];
        y[row + i] = static_cast<T>(totals[i]);
      }
    }
  };
  for_each_strip(kernel.x, [&](std::int64_t outer, std::int64_t column, std::int64_t width) {
    // Along a last axis, a constant width keeps the one total in a register.
    width == 1 ? scan_strip(outer, column, std::integral_constant<std::int64_t, 1>())
               : scan_strip(outer, column, width);
  });
}

}  // namespace

Prepared prepare(const Sum& kernel, CpuStream&) {
  const std::int64_t pieces = piece_count(kernel);
  return {.scratch_bytes = pieces == 1 ? 0 : static_cast<std::size_t>(pieces * kernel.y.bytes())};
}

void run(const Sum& kernel, CpuStream& stream) {
  with_wide_type(kernel.x.dtype, [&]<class Stored>(Stored) {
    using T = fn::Wrapping<Stored>;
    sum_all<T>(kernel, in_memory(kernel.x.data<T>()), stream.scratch);
  });
}

bool can_end_a_chain(const Sum& sum) {
  constexpr std::int64_t kFewestElements = 8 * cpu::kGrain;
  constexpr std::int64_t kFewestParts = 4;
  const auto [outer, length, inner] = Extents(sum.x);
  const std::int64_t pieces = piece_count(sum);
  return sum.x.dtype == DType::float32 && sum.x.numel() >= kFewestElements &&
         inner <= cpu::kStrip && outer * pieces >= kFewestParts &&
         ceil_div(length, pieces) * inner <= cpu::kThreadBufferFloats;
}

Prepared prepare(const FusedSum& kernel, CpuStream& stream) {
  Prepared prepared = prepare(kernel.sum, stream);
  prepared.state = prepare(kernel.chain, stream).state;
  return prepared;
}

void run(const FusedSum& kernel, CpuStream& stream) {
  const auto computed = [&](std::int64_t first, std::int64_t count) -> const float* {
    float* summed = kernel.is_x_stored ? nullptr : cpu::thread_buffer();
    cpu::run_part(kernel.chain, stream.state, {.first = first, .columns = count, .summed = summed});
    return kernel.is_x_stored ? kernel.sum.x.data() + first : summed;
  };
  sum_all<float>(kernel.sum, computed, stream.scratch);
}

void run(const Extremum& kernel, CpuStream&) {
  with_wide_type(kernel.x.dtype, [&]<class T>(T) { find_extrema<T>(kernel); });
}

void run(const Scan& kernel, CpuStream&) {
  with_wide_type(kernel.x.dtype, [&]<class T>(T) { scan<T>(kernel); });
}

}  // namespace reprise::detail
#endif
