// The element-wise functions, each written once for both devices.
//
// A function is a struct with a static `apply` of up to four arguments. If it is differentiable it
// nests its `Gradient`, which takes dy and then the result (`kNeedsResult`) or else the arguments.
// To add one, write it here and name it in `Functions` below.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "reprise/kernels/detail/host_device.h"
#include "reprise/kernels/detail/math.h"
#include "reprise/kernels/detail/saturating_cast.h"

// NOLINTBEGIN(modernize-use-std-numbers,misc-redundant-expression)
namespace reprise::detail::fn {

#define REPRISE_APPLY REPRISE_HOST_DEVICE static

struct NeedsResult {
  static constexpr bool kNeedsResult = true;
};
struct NeedsArguments {
  static constexpr bool kNeedsResult = false;
};

/// For an activation, whose gradient hardly changes if its argument is rounded to bfloat16.
struct NeedsRoughArguments : NeedsArguments {};

/// Integer arithmetic is done unsigned, so that overflow wraps around as it does in PyTorch.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

// Conversion. With equal types it is the copy, and from a constant the fill.

template <class From, class To>
struct Cast {
  REPRISE_APPLY To apply(From x) { return saturating_cast<To>(x); }
};

// Arithmetic and comparison, for float, int32 and int64.

template <class T>
struct Add {
  REPRISE_APPLY T apply(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
};
template <class T>
struct Subtract {
  REPRISE_APPLY T apply(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
};
template <class T>
struct Multiply {
  REPRISE_APPLY T apply(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
};
template <class T>
struct Maximum {
  REPRISE_APPLY T apply(T a, T b) { return (a > b) | (a != a) ? a : b; }
};
template <class T>
struct Minimum {
  REPRISE_APPLY T apply(T a, T b) { return (a < b) | (a != a) ? a : b; }
};
/// With the sign of b. For integers, a remainder by 0 is 0.
template <class T>
struct Remainder {
  REPRISE_APPLY T apply(T a, T b) {
    T rest = 0;
    if constexpr (std::is_integral_v<T>) {
      if (b != 0 && b != -1) rest = a % b;  // The lowest integer by -1 would trap.
    } else {
      rest = math::residue(a, b);
    }
    return (rest != 0) & ((rest < 0) != (b < 0)) ? rest + b : rest;
  }
};
template <class T>
struct Equal {
  REPRISE_APPLY bool apply(T a, T b) { return a == b; }
};
template <class T>
struct NotEqual {
  REPRISE_APPLY bool apply(T a, T b) { return a != b; }
};
template <class T>
struct Less {
  REPRISE_APPLY bool apply(T a, T b) { return a < b; }
};
template <class T>
struct LessEqual {
  REPRISE_APPLY bool apply(T a, T b) { return a <= b; }
};
template <class T>
struct Where {
  REPRISE_APPLY T apply(bool condition, T a, T b) { return condition ? a : b; }
};

struct Divide {
  REPRISE_APPLY float apply(float a, float b) { return a / b; }
};
/// The gradient of a / b with respect to b.
struct DivisorGradient {
  REPRISE_APPLY float apply(float dy, float a, float b) { return -dy * (a / b / b); }
};
/// The gradient of maximum(a, b) with respect to a. A tie shares it.
struct MaximumGradient {
  REPRISE_APPLY float apply(float dy, float a, float b) { return a < b ? 0 : a == b ? dy / 2 : dy; }
};
struct Power {
  REPRISE_APPLY float apply(float base, float exponent) { return math::pow(base, exponent); }
  // Both gradients of a power are 0 where the formula would give 0 times infinity.
  struct BaseGradient {
    REPRISE_APPLY float apply(float dy, float base, float exponent) {
      return exponent == 0 ? 0 : dy * exponent * math::pow(base, exponent - 1);
    }
  };
  struct ExponentGradient {
    REPRISE_APPLY float apply(float dy, float base, float exponent) {
      return base == 0 && exponent >= 0 ? 0 : dy * math::pow(base, exponent) * math::log(base);
    }
  };
};

struct Atan2 {
  REPRISE_APPLY float apply(float y, float x) { return math::atan2(y, x); }
};

struct And {
  REPRISE_APPLY bool apply(bool a, bool b) { return a & b; }
};
struct Or {
  REPRISE_APPLY bool apply(bool a, bool b) { return a | b; }
};
struct Not {
  REPRISE_APPLY bool apply(bool a) { return !a; }
};

// Functions of one float, and of constants after it.

struct Negate {
  REPRISE_APPLY float apply(float x) { return -x; }
};
struct Floor {
  REPRISE_APPLY float apply(float x) { return floorf(x); }
};
struct Ceil {
  REPRISE_APPLY float apply(float x) { return ceilf(x); }
};
struct Round {
  REPRISE_APPLY float apply(float x) { return rintf(x); }
};
struct Sign {
  REPRISE_APPLY float apply(float x) { return x > 0 ? 1.f : x < 0 ? -1.f : 0.f; }
};

struct Abs : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return fabsf(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return dy * Sign::apply(x); }
  };
};
struct Square : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return x * x; }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return dy * 2 * x; }
  };
};
struct Cube : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return x * x * x; }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return dy * 3 * (x * x); }
  };
};
struct Sqrt : NeedsResult {
  REPRISE_APPLY float apply(float x) { return sqrtf(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float y) { return dy / (2 * y); }
  };
};
/// The square root of a sum of squares, which rounding may have taken below 0. As in PyTorch's
/// norms, the gradient at 0 is 0.
struct Root : NeedsResult {
  REPRISE_APPLY float apply(float x) { return sqrtf(math::at_least(x, 0)); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float y) { return y == 0 ? 0 : dy / (2 * y); }
  };
};
struct Rsqrt : NeedsResult {
  REPRISE_APPLY float apply(float x) { return 1 / sqrtf(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float y) { return -0.5f * dy * y * y * y; }
  };
};
struct Exp : NeedsResult {
  REPRISE_APPLY float apply(float x) { return math::exp(x); }
  using Gradient = Multiply<float>;
};
struct Expm1 : NeedsResult {
  REPRISE_APPLY float apply(float x) { return math::expm1(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float y) { return dy * (y + 1); }
  };
};
struct Log : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return math::log(x); }
  using Gradient = Divide;
};
struct Log1p : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return math::log1p(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return dy / (x + 1); }
  };
};
struct Sin : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return math::sin(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return dy * math::cos(x); }
  };
};
struct Cos : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return math::cos(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return -dy * math::sin(x); }
  };
};
struct Tanh : NeedsResult {
  REPRISE_APPLY float apply(float x) { return math::tanh(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float y) { return dy * fmaf(-y, y, 1); }
  };
};
struct Sigmoid : NeedsResult {
  REPRISE_APPLY float apply(float x) { return math::sigmoid(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float y) { return dy * y * (1 - y); }
  };
};
struct Erf : NeedsArguments {
  REPRISE_APPLY float apply(float x) { return math::erf(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return dy * 1.12837917f * math::exp(-x * x); }
  };
};
struct Relu : NeedsResult {
  REPRISE_APPLY float apply(float x) { return math::at_least(x, 0); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float y) { return y <= 0 ? 0 : dy; }
  };
};
/// The gradient of dropout(relu(x)). Its result is positive just where both let x through, so the
/// mask need not be drawn again.
struct ReluDropoutGradient {
  REPRISE_APPLY float apply(float dy, float y, float scale) { return y <= 0 ? 0 : dy * scale; }
};
struct LeakyRelu : NeedsRoughArguments {
  REPRISE_APPLY float apply(float x, float slope) { return x > 0 ? x : x * slope; }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x, float slope) { return x > 0 ? dy : dy * slope; }
  };
};
struct Elu : NeedsRoughArguments {
  REPRISE_APPLY float apply(float x, float alpha) { return x > 0 ? x : alpha * math::expm1(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x, float alpha) {
      return x > 0 ? dy : dy * alpha * math::exp(x);
    }
  };
};
struct Softplus : NeedsRoughArguments {
  REPRISE_APPLY float apply(float x) { return math::softplus(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) { return dy * math::sigmoid(x); }
  };
};
struct Silu : NeedsRoughArguments {
  REPRISE_APPLY float apply(float x) { return x * math::sigmoid(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) {
      const float s = math::sigmoid(x);
      return dy * s * fmaf(x, 1 - s, 1);
    }
  };
};
struct Gelu : NeedsRoughArguments {
  REPRISE_APPLY float apply(float x) { return x * math::normal_cdf(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) {
      return dy * fmaf(x * 0.398942280f, math::exp(-0.5f * x * x), math::normal_cdf(x));
    }
  };
};
/// (1 + tanh(u)) / 2 is sigmoid(2 u), for u = sqrt(2 / pi) (x + 0.044715 x^3).
struct GeluTanh : NeedsRoughArguments {
  static constexpr float kLinear = 1.59576912f;
  static constexpr float kCubic = 0.044715f * kLinear;
  /// The gate is saturated by here, and a square beyond it could overflow.
  static constexpr float kMostSquare = 400;
  REPRISE_APPLY float square_of(float x) { return math::at_most(x * x, kMostSquare); }
  REPRISE_APPLY float gate_of(float x) {
    return math::sigmoid(x * fmaf(kCubic, square_of(x), kLinear));
  }
  REPRISE_APPLY float apply(float x) { return x * gate_of(x); }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x) {
      const float gate = gate_of(x);
      return dy * fmaf(x * gate * (1 - gate), fmaf(3 * kCubic, square_of(x), kLinear), gate);
    }
  };
};
struct Clamp : NeedsArguments {
  REPRISE_APPLY float apply(float x, float low, float high) {
    return math::at_most(math::at_least(x, low), high);
  }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float x, float low, float high) {
      return (x >= low) & (x <= high) ? dy : 0;
    }
  };
};

// Losses. Their gradients are with respect to the first argument.

struct SmoothL1 : NeedsArguments {
  REPRISE_APPLY float apply(float error, float beta) {
    const float size = fabsf(error);
    return size < beta ? 0.5f * size * size / beta : size - 0.5f * beta;
  }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float error, float beta) {
      return dy * (fabsf(error) >= beta ? Sign::apply(error) : error / beta);
    }
  };
};
struct BinaryCrossEntropy {
  REPRISE_APPLY float apply(float logit, float target) {
    return fmaf(-logit, target, math::at_least(logit, 0)) + math::log1p(math::exp(-fabsf(logit)));
  }
  struct Gradient {
    REPRISE_APPLY float apply(float dy, float logit, float target) {
      return dy * (math::sigmoid(logit) - target);
    }
  };
};

#undef REPRISE_APPLY

// The list from which each back end generates its loops. A launch names a function by its place.

template <class... F>
struct List {
  static constexpr int kSize = sizeof...(F);
};

template <class... A, class... B>
constexpr List<A..., B...> operator+(List<A...>, List<B...>) {
  return {};
}

template <class From>
inline constexpr List<Cast<From, bool>, Cast<From, std::uint8_t>, Cast<From, std::int32_t>,
                      Cast<From, std::int64_t>, Cast<From, float>>
    kCastsFrom;

template <class T>
inline constexpr List<Add<T>, Subtract<T>, Multiply<T>, Maximum<T>, Minimum<T>, Remainder<T>,
                      Equal<T>, NotEqual<T>, Less<T>, LessEqual<T>, Where<T>>
    kArithmetic;

template <class... F>
inline constexpr List<F..., typename F::Gradient...> kWithGradients;

using Functions =
    decltype(kCastsFrom<bool> + kCastsFrom<std::uint8_t> + kCastsFrom<std::int32_t> +
             kCastsFrom<std::int64_t> + kCastsFrom<float> + kArithmetic<float> +
             kArithmetic<std::int32_t> + kArithmetic<std::int64_t> +
             List<Divide, DivisorGradient, MaximumGradient, Power, Power::BaseGradient,
                  Power::ExponentGradient, Atan2, And, Or, Not, Negate, Floor, Ceil, Round, Sign,
                  Exp, Log, ReluDropoutGradient>{} +
             kWithGradients<Abs, Square, Cube, Sqrt, Root, Rsqrt, Expm1, Log1p, Sin, Cos, Tanh,
                            Sigmoid, Erf, Relu, LeakyRelu, Elu, Softplus, Silu, Gelu, GeluTanh,
                            Clamp, SmoothL1, BinaryCrossEntropy>);

template <class F, class... All>
constexpr int place_in(List<All...>) {
  static_assert((std::is_same_v<F, All> + ...) == 1, "Name the function once in fn::Functions.");
  int place = 0;
  static_cast<void>(((std::is_same_v<F, All> || (++place, false)) || ...));
  return place;
}

template <class F>
inline constexpr int id = place_in<F>(Functions{});

}  // namespace reprise::detail::fn
// NOLINTEND(modernize-use-std-numbers,misc-redundant-expression)
