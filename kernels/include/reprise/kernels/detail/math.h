// Transcendental functions for both devices. They are branch-free, so that a compiler vectorises a
// loop over them; they are right at NaN and infinity; and every multiply-add is spelled out, so
// that the CPU and the GPU compute the same bits. Errors are within 4 units in the last place.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "reprise/kernels/detail/host_device.h"

// NOLINTBEGIN(modernize-use-std-numbers): coefficients read best side by side.
namespace reprise::detail::math {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

REPRISE_HOST_DEVICE std::uint32_t to_bits(float x) {
#ifdef __CUDA_ARCH__
  return __float_as_uint(x);
#else
  return __builtin_bit_cast(std::uint32_t, x);
#endif
}

REPRISE_HOST_DEVICE float from_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __uint_as_float(bits);
#else
  return __builtin_bit_cast(float, bits);
#endif
}

/// The polynomial with these coefficients, lowest power first, at x.
template <class... Rest>
REPRISE_HOST_DEVICE float polynomial([[maybe_unused]] float x, float lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return lowest;
  } else {
    return fmaf(polynomial(x, rest...), x, lowest);
  }
}

// Unlike fminf and fmaxf, these keep a NaN in x.
REPRISE_HOST_DEVICE float at_least(float x, float low) { return x < low ? low : x; }
REPRISE_HOST_DEVICE float at_most(float x, float high) { return x > high ? high : x; }

// ln 2 in two parts, the first short enough to be multiplied exactly.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;

/// e^x as 2^exponent * (1 + fraction).
struct SplitExp {
  std::int32_t exponent;
  float fraction;
};

REPRISE_HOST_DEVICE SplitExp split_exp(float x) {
  constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23: adding it leaves an integer.
  const float shifted = fmaf(x, 1.44269504f, kRounder);
  const float n = shifted - kRounder;
  const float r = fmaf(n, -kLn2Low, fmaf(n, -kLn2High, x));
  const float tail =
      polynomial(r, 1.f / 2, 1.f / 6, 1.f / 24, 1.f / 120, 1.f / 720, 1.f / 5040);  // Taylor.
  return {static_cast<std::int32_t>(to_bits(shifted) - to_bits(kRounder)), fmaf(r * r, tail, r)};
}

REPRISE_HOST_DEVICE float power_of_two(std::int32_t exponent) {
  return from_bits((static_cast<std::uint32_t>(exponent) + 127) << 23);
}

REPRISE_HOST_DEVICE float exp(float x) {
  const SplitExp split = split_exp(at_most(at_least(x, -104.f), 89.f));
  // Scaling in two halves overflows to infinity and underflows to zero by itself.
  const std::int32_t half = split.exponent >> 1;
  const float scale = power_of_two(half);
  return fmaf(split.fraction, scale, scale) * power_of_two(split.exponent - half);
}

/// e^x - 1, for |x| <= 20.
REPRISE_HOST_DEVICE float small_expm1(float x) {
  const SplitExp split = split_exp(x);
  const float scale = power_of_two(split.exponent);
  return fmaf(split.fraction, scale, scale - 1);
}

REPRISE_HOST_DEVICE float expm1(float x) { return fabsf(x) <= 20 ? small_expm1(x) : exp(x) - 1; }

REPRISE_HOST_DEVICE float log(float x) {
  const bool denormal = x < 0x1p-126f;
  // x = 2^n * m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
  constexpr std::uint32_t kSqrtHalf = 0x3f3504f3;
  const std::uint32_t offset = to_bits(denormal ? x * 0x1p23f : x) - kSqrtHalf;
  const float n =
      static_cast<float>(static_cast<std::int32_t>(offset) >> 23) - (denormal ? 23.f : 0.f);
  const float m = from_bits((offset & 0x7fffff) + kSqrtHalf);
  const float s = (m - 1) / (m + 1);
  const float log_m = s * polynomial(s * s, 2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9);
  const float finite = fmaf(n, kLn2High, fmaf(n, kLn2Low, log_m));
  const float positive = x < kInfinity ? finite : x;
  const float otherwise = x == 0 ? -kInfinity : kNan;
  return x > 0 ? positive : otherwise;
}

REPRISE_HOST_DEVICE float log1p(float x) {
  const float rounded = 1 + x;
  // The quotient undoes the rounding of the sum.
  const float corrected = log(rounded) * (x / (rounded - 1));
  return (rounded == 1) | (x == kInfinity) ? x : corrected;
}

REPRISE_HOST_DEVICE float tanh(float x) {
  const float e = small_expm1(2 * at_most(fabsf(x), 10.f));
  return copysignf(e / (e + 2), x);
}

REPRISE_HOST_DEVICE float sigmoid(float x) { return 1 / (1 + exp(-x)); }

/// log(1 + e^x)
REPRISE_HOST_DEVICE float softplus(float x) { return at_least(x, 0) + log1p(exp(-fabsf(x))); }

REPRISE_HOST_DEVICE float erf(float x) {
  const float a = at_most(fabsf(x), 4.f);
  // Below 1, the Taylor series. Above, a least-squares fit of erfc(a) e^(a^2) in 1 / a.
  const float near = 1.12837917f * a *
                     polynomial(a * a, 1.f, -1.f / 3, 1.f / 10, -1.f / 42, 1.f / 216, -1.f / 1320,
                                1.f / 9360, -1.f / 75600, 1.f / 685440, -1.f / 6894720);
  const float fit = polynomial(1 / a, -8.02302093e-4f, 0.570465326f, -7.77042657e-3f, -0.358475983f,
                               0.358460188f, -0.165641233f, 0.0313480496f);
  return copysignf(a < 1 ? near : fmaf(-exp(-a * a), fit, 1), x);
}

}  // namespace reprise::detail::math
// NOLINTEND(modernize-use-std-numbers)
