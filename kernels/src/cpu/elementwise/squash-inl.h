// Sigmoid and tanh of several vectors at once. This file is compiled once for each target.
//
// Each is one long chain of dependent instructions. A processor does not look far enough ahead to
// overlap those of a plain loop, so here four chains advance in step.
#if defined(REPRISE_SQUASH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_SQUASH_INL_H
#undef REPRISE_SQUASH_INL_H
#else
#define REPRISE_SQUASH_INL_H
#endif

#include <numbers>

#include "cpu/runtime/simd-inl.h"
#include "reprise/kernels/detail/math.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

enum class Squash : std::uint8_t { sigmoid, tanh };

inline constexpr int kChains = 4;

/// Keeps a NaN on every target.
HWY_INLINE Vector clamp(Vector x, float low, float high) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) {
    return hn::Min(splat(high), hn::Max(splat(low), x));  // For a NaN, they give the second.
  } else {
    return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low),
                          hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x));
  }
}

/// e^x - 1 by the method of `math::split_exp`, for x no further out than float can follow.
HWY_INLINE void expm1_each(Vector (&x)[kChains]) {
  constexpr float kFarthest = 87;
  constexpr float kRounder = 12582912.f + 127;  // Adding it leaves a float's biased exponent.
  constexpr float kTaylor[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1};
  constexpr hn::RebindToUnsigned<Floats> kBits;
  Vector scale[kChains], series[kChains];
  REPRISE_UNROLL
  for (int i = 0; i < kChains; ++i) {
    x[i] = clamp(x[i], -kFarthest, kFarthest);
    scale[i] = hn::MulAdd(x[i], splat(std::numbers::log2e_v<float>), splat(kRounder));
  }
  REPRISE_UNROLL
  for (int i = 0; i < kChains; ++i) {
    const Vector n = hn::Sub(scale[i], splat(kRounder));
    x[i] = hn::NegMulAdd(n, splat(math::kLn2Low), hn::NegMulAdd(n, splat(math::kLn2High), x[i]));
    scale[i] = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kBits, scale[i])));
    series[i] = splat(1.f / 5040);
  }
  REPRISE_UNROLL
  for (const float coefficient : kTaylor) {
    REPRISE_UNROLL
    for (int i = 0; i < kChains; ++i) series[i] = hn::MulAdd(series[i], x[i], splat(coefficient));
  }
  REPRISE_UNROLL
  for (int i = 0; i < kChains; ++i) {
    x[i] = hn::MulAdd(series[i], hn::Mul(x[i], scale[i]), hn::Sub(scale[i], splat(1)));
  }
}

/// Applies the i-th function to the i-th vector.
template <Squash... kFunctions>
HWY_INLINE void squash(Vector (&x)[kChains]) {
  constexpr bool kIsTanh[kChains] = {(kFunctions == Squash::tanh)...};
  REPRISE_UNROLL
  for (int i = 0; i < kChains; ++i) x[i] = kIsTanh[i] ? hn::Add(x[i], x[i]) : hn::Neg(x[i]);
  expm1_each(x);
  REPRISE_UNROLL
  for (int i = 0; i < kChains; ++i) {
    x[i] = hn::Div(kIsTanh[i] ? x[i] : splat(1), hn::Add(x[i], splat(2)));
  }
}

/// `count` is a multiple of the lanes, and `to` may be `from`.
HWY_INLINE void tanh_of(const float* from, std::int64_t count, float* to) {
  for (std::int64_t first = 0; first < count; first += kChains * kLanes) {
    const auto place = [=](int i) { return std::min(first + i * kLanes, count - kLanes); };
    Vector x[kChains];
    REPRISE_UNROLL
    for (int i = 0; i < kChains; ++i) x[i] = hn::Load(kFloats, from + place(i));
    squash<Squash::tanh, Squash::tanh, Squash::tanh, Squash::tanh>(x);
    REPRISE_UNROLL
    for (int i = 0; i < kChains; ++i) hn::Store(x[i], kFloats, to + place(i));
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
