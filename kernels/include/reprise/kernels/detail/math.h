// Transcendental functions for both devices. They are branch-free, so that a compiler vectorises a
// loop over them; they are right at NaN and infinity; and every multiply-add is spelled out, so
// that the CPU and the GPU compute the same bits. Errors are within 4 units in the last place.
// `pow`, `sin` and `cos` need float64 for that, which most GPUs are slow at, so there they are
// CUDA's.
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
template <class Real, class... Rest>
REPRISE_HOST_DEVICE Real polynomial([[maybe_unused]] Real x, Real lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return lowest;
  } else {
    return std::fma(polynomial(x, rest...), x, lowest);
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

/// A positive, finite x as 2^n * m, with m in [sqrt(1/2), sqrt(2)).
struct SplitLog {
  float n, m;
};

REPRISE_HOST_DEVICE SplitLog split_log(float x) {
  const bool denormal = x < 0x1p-126f;
  constexpr std::uint32_t kSqrtHalf = 0x3f3504f3;
  const std::uint32_t offset = to_bits(denormal ? x * 0x1p23f : x) - kSqrtHalf;
  return {static_cast<float>(static_cast<std::int32_t>(offset) >> 23) - (denormal ? 23.f : 0.f),
          from_bits((offset & 0x7fffff) + kSqrtHalf)};
}

REPRISE_HOST_DEVICE float log(float x) {
  const auto [n, m] = split_log(x);
  // log m = 2 atanh((m - 1) / (m + 1))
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

/// The normal distribution's CDF, within 1e-7. Its lower tail is 2 to the power of a fitted
/// polynomial.
REPRISE_HOST_DEVICE float normal_cdf(float x) {
  constexpr float kRounder = 12582912.0f;
  const float power =
      at_least(polynomial(at_most(fabsf(x), 12.f), -1.f, -1.15110886f, -0.459167096f,
                          -0.0526437325f, 0.00730203789f, -0.000334144507f, -0.000100197626f,
                          2.06662433e-05f, -1.24292345e-06f),
               -127.f);  // Where `power_of_two` gives 0.
  const float shifted = power + kRounder;
  const float tail = polynomial(power - (shifted - kRounder), 1.f, 0.693147199f, 0.240226488f,
                                0.0555034218f, 0.00961836556f, 0.00133947496f, 0.000153633305f) *
                     power_of_two(static_cast<std::int32_t>(to_bits(shifted) - to_bits(kRounder)));
  return x < 0 ? tail : 1 - tail;
}

REPRISE_HOST_DEVICE float atan2(float y, float x) {
  constexpr float kPi = 3.14159265f;
  const bool is_steep = fabsf(y) > fabsf(x);
  const float low = fabsf(is_steep ? x : y);
  const float high = fabsf(is_steep ? y : x);
  const float equal = high == 0 ? 0.f : 1.f;
  const float slope = low == high ? equal : low / high;
  // Beyond tan(pi / 8), the angle is measured from the diagonal, so that the series is short.
  const bool is_far = slope > 0.41421356f;
  const float t = is_far ? (slope - 1) / (slope + 1) : slope;
  const float series = polynomial(t * t, 1.f, -1.f / 3, 1.f / 5, -1.f / 7, 1.f / 9, -1.f / 11,
                                  1.f / 13, -1.f / 15, 1.f / 17);
  const float flat = fmaf(t, series, is_far ? kPi / 4 : 0.f);
  const float angle = is_steep ? kPi / 2 - flat : flat;
  return copysignf((to_bits(x) >> 31) != 0 ? kPi - angle : angle, y);
}

#ifdef __CUDA_ARCH__
REPRISE_HOST_DEVICE float residue(float x, float y) { return fmodf(x, y); }
REPRISE_HOST_DEVICE float pow(float x, float y) { return powf(x, y); }
REPRISE_HOST_DEVICE float sin(float x) { return sinf(x); }
REPRISE_HOST_DEVICE float cos(float x) { return cosf(x); }
#else
/// x less a whole multiple of y, exactly, and smaller than y.
REPRISE_HOST_DEVICE float residue(float x, float y) {
  // A round takes 51 bits off the quotient, and float32 spans 277.
  const auto reduced = [divisor = double{y}, inverse = 1 / double{y}](double rest) {
    return std::fma(-std::rint(rest * inverse), divisor, rest);
  };
  const auto rest = static_cast<float>(reduced(reduced(reduced(reduced(reduced(reduced(x)))))));
  return fabsf(x) < fabsf(y) ? x : rest;
}

/// 2^(y log2 |x|), with C's rules for signs, zeros and infinities. In float64 its error is so small
/// that a power which float32 can hold is exact.
REPRISE_HOST_DEVICE float pow(float x, float y) {
  constexpr double kRounder = 0x1.8p52;
  constexpr double kLn2 = 0.6931471805599453;
  const float size = fabsf(x);
  const auto [n, m] = split_log(size);
  const double s = (double{m} - 1) / (double{m} + 1);
  const float whole = size == 0 ? -kInfinity : size < kInfinity ? n : size;
  const double log2 =
      std::fma(s * (2 / kLn2), polynomial(s * s, 1., 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11),
               double{whole});
  const double unbounded = y * log2;
  const double low = unbounded < -200 ? -200 : unbounded;
  const double power = low > 200 ? 200 : low;
  const double shifted = power + kRounder;
  const double scale =
      __builtin_bit_cast(double, (__builtin_bit_cast(std::uint64_t, shifted) + 1023) << 52);
  const auto magnitude = static_cast<float>(
      scale * polynomial((power - (shifted - kRounder)) * kLn2, 1., 1., 1. / 2, 1. / 6, 1. / 24,
                         1. / 120, 1. / 720, 1. / 5040, 1. / 40320));

  const bool is_integer = rintf(y) == y;
  const bool is_odd = is_integer & (rintf(y / 2) != y / 2);
  const float result = is_odd ? copysignf(magnitude, x) : magnitude;
  const float checked = (x < 0) & (x > -kInfinity) & !is_integer ? kNan : result;
  return (y == 0) | (x == 1) | ((x == -1) & (fabsf(y) == kInfinity)) ? 1 : checked;
}

/// sin(x + 2 pi turns). This is Payne and Hanek's reduction: each piece of 1 / (2 pi) is short
/// enough to be multiplied exactly, so whole turns drop out of any float32 without rounding.
REPRISE_HOST_DEVICE float shifted_sine(float x, double turns) {
  const auto part = [x](double piece) { return x * piece - std::rint(x * piece); };
  const double high = part(0x1.45f306dp-3) + part(0x1.9391054p-32) + part(0x1.4fe13abp-61);
  const double low = part(0x1.d1f534dp-90) + part(0x1.b81b6c5p-119) + x * 0x1.5993c439041fep-150;
  const double half_turns = 2 * (high + turns + low);
  const double whole = std::rint(half_turns);
  const auto r = static_cast<float>((half_turns - whole) * 3.141592653589793);
  const float tail = polynomial(r * r, -0.166666666f, 0.00833333167f, -0.000198409416f,
                                2.75291498e-06f, -2.39551334e-08f);
  const float sine = at_most(at_least(fmaf(r * r * r, tail, r), -1), 1);
  const auto half = static_cast<float>(whole) / 2;
  return rintf(half) == half ? sine : -sine;
}

REPRISE_HOST_DEVICE float sin(float x) { return x == 0 ? x : shifted_sine(x, 0); }
REPRISE_HOST_DEVICE float cos(float x) { return fabsf(x) < 0x1p-12f ? 1 : shifted_sine(x, 0.25); }
#endif

}  // namespace reprise::detail::math
// NOLINTEND(modernize-use-std-numbers)
