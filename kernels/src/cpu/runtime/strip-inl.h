// Evenly spaced vectors of a tensor, and sums over them. Compiled once for each target.
#if defined(REPRISE_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_STRIP_INL_H
#undef REPRISE_STRIP_INL_H
#else
#define REPRISE_STRIP_INL_H
#endif

#include "cpu/runtime/simd-inl.h"
#include "reprise/kernels/detail/kernel_support.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// `load_first`, for a count that is usually the whole vector.
HWY_INLINE Vector load_up_to(const float* from, std::int64_t count) {
  return count == kLanes ? hn::LoadU(kFloats, from) : load_first(from, count);
}

/// Two sums that are taken in one pass.
struct TwoSums {
  Vector first, second;

  // Spelled out, since GCC compiles an implicit constructor for the baseline.
  HWY_INLINE TwoSums() : TwoSums(hn::Zero(kFloats)) {}
  HWY_INLINE explicit TwoSums(Vector only) : TwoSums(only, hn::Zero(kFloats)) {}
  HWY_INLINE TwoSums(Vector one, Vector other) : first(one), second(other) {}

  HWY_INLINE void add(const TwoSums& terms) {
    first = hn::Add(first, terms.first);
    second = hn::Add(second, terms.second);
  }
  HWY_INLINE TwoSums over_lanes() const {
    return {hn::SumOfLanes(kFloats, first), hn::SumOfLanes(kFloats, second)};
  }
};

struct Strip {
  std::int64_t start, vectors, step;
  std::int64_t width, last_width;  ///< The lanes in use.

  /// Consecutive elements.
  static HWY_INLINE Strip along(std::int64_t start, std::int64_t length) {
    return {start, ceil_div(length, kLanes), kLanes, kLanes, (length + kLanes - 1) % kLanes + 1};
  }
  /// A few columns of a matrix, a lane for each.
  static HWY_INLINE Strip down(std::int64_t start, std::int64_t rows, std::int64_t pitch,
                               std::int64_t columns) {
    return {start, rows, pitch, columns, columns};
  }

  /// Calls `visit(offset, lanes)` for each vector.
  template <class Visit>
  HWY_INLINE void for_each(Visit visit) const {
    if (vectors == 0) return;
    for (std::int64_t i = 0; i < vectors - 1; ++i) visit(start + i * step, width);
    visit(start + (vectors - 1) * step, last_width);
  }

  /// Adds up the `TwoSums` that `terms(offset, lanes)` returns, lane by lane.
  template <class Terms>
  HWY_INLINE TwoSums sum(Terms terms) const {
    constexpr std::int64_t kBlock = 128;  // Adding in two levels keeps a long sum accurate.
    TwoSums total;
    if (vectors == 0) return total;
    for (std::int64_t begin = 0; begin < vectors - 1; begin += kBlock) {
      const std::int64_t end = std::min(begin + kBlock, vectors - 1);
      TwoSums block;
      for (std::int64_t i = begin; i < end; ++i) block.add(terms(start + i * step, width));
      total.add(block);
    }
    const TwoSums last = terms(start + (vectors - 1) * step, last_width);
    const auto in_use = hn::FirstN(kFloats, last_width);
    total.add({hn::IfThenElseZero(in_use, last.first), hn::IfThenElseZero(in_use, last.second)});
    return total;
  }

  HWY_INLINE Vector total(const float* x) const {
    const auto terms = [=](std::int64_t at, std::int64_t lanes)
                           REPRISE_INLINED { return TwoSums{load_up_to(x + at, lanes)}; };
    return sum(terms).first;
  }

  /// The sums of x - centre and of its square.
  HWY_INLINE TwoSums deviations(const float* x, Vector centre) const {
    return sum([=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      const Vector distance = hn::Sub(load_up_to(x + at, lanes), centre);
      return TwoSums{distance, hn::Mul(distance, distance)};
    });
  }
};

struct Moments {
  Vector mean, variance;

  /// The moments, from the `deviations` of `count` values.
  static HWY_INLINE Moments of(const TwoSums& deviations, Vector centre, std::int64_t count) {
    const Vector share = splat(1 / static_cast<float>(std::max<std::int64_t>(count, 1)));
    const Vector miss = hn::Mul(deviations.first, share);
    return {hn::Add(centre, miss),
            relu(hn::NegMulAdd(miss, miss, hn::Mul(deviations.second, share)))};
  }

  HWY_INLINE Vector scale(float eps) const {
    return hn::Div(splat(1), hn::Sqrt(hn::Add(variance, splat(eps))));
  }
};

/// The entries of a short list, such as a layer's weights, that go with the lanes of a strip.
struct Entries {
  std::int64_t first;
  std::int64_t count = 1;  ///< One serves all lanes.

  HWY_INLINE Vector load(const float* list) const {
    return count == 1 ? splat(list[first]) : load_up_to(list + first, count);
  }
  HWY_INLINE Vector load_or(const View& list, float otherwise) const {
    return list.defined() ? load(static_cast<const float*>(list.address)) : splat(otherwise);
  }
  HWY_INLINE void store(Vector values, float* list) const {
    if (count == 1) {
      list[first] = hn::GetLane(values);
    } else {
      store_first(values, list + first, count);
    }
  }
  HWY_INLINE void store_if_wanted(Vector values, const Out& list) const {
    if (list.defined()) store(values, list.data());
  }
};

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
