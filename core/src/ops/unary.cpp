// Element-wise ops of one tensor.
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise {
namespace {

namespace fn = detail::fn;
using detail::differentiable_map;
using detail::math::kInfinity;

bool is_float(const char* op, const Tensor& x) {
  detail::require_defined(op, x);
  return is_floating(x.dtype());
}

/// Maps a function that is flat wherever it has a gradient. So the sign of a gradient is a
/// constant, which a loss may use.
template <class F>
Tensor staircase(const char* op, const Tensor& x) {
  Tensor y = with_differentiable_gradient(
      op, detail::map(op, fn::id<F>, x.dtype(), {x}), {x},
      [](const Tensor& dy, InputGradients& dx) { dx[0] = zeros_like(dy); });
  detail::TensorAccess::set_from_gradient(y, false);
  return y;
}

template <class F>
Tensor rounded(const char* op, const Tensor& x) {
  return is_float(op, x) ? staircase<F>(op, x) : clone(x);
}

bool clamps_as_float(const Tensor& x, Scalar bound) {
  return is_float("clamp", x) || bound.dtype() == DType::float32;
}

}  // namespace

Tensor operator-(const Tensor& x) {
  if (x.dtype() == DType::boolean) detail::fail("negate: the tensor is bool. Use ! to invert it.");
  if (!is_float("negate", x)) return 0 - x;
  return with_differentiable_gradient(
      "negate", detail::map("negate", fn::id<fn::Negate>, x.dtype(), {x}), {x},
      [](const Tensor& dy, InputGradients& dx) { dx[0] = -dy; });
}

Tensor clamp(const Tensor& x, Scalar low, Scalar high) {
  if (!(low.as<double>() <= high.as<double>())) {
    detail::fail("clamp: the lower bound {} is not at or below the upper bound {}.", low, high);
  }
  if (!clamps_as_float(x, low) && !clamps_as_float(x, high)) return minimum(maximum(x, low), high);
  return differentiable_map<fn::Clamp>("clamp", x, low, high);
}

Tensor clamp_min(const Tensor& x, Scalar low) {
  return clamps_as_float(x, low) ? clamp(x, low, kInfinity) : maximum(x, low);
}

Tensor clamp_max(const Tensor& x, Scalar high) {
  return clamps_as_float(x, high) ? clamp(x, -kInfinity, high) : minimum(x, high);
}

Tensor isnan(const Tensor& x) { return x != x; }  // NOLINT(misc-redundant-expression)
Tensor isfinite(const Tensor& x) { return abs(x.detach().to(DType::float32)) < kInfinity; }

Tensor abs(const Tensor& x) {
  return is_float("abs", x) ? differentiable_map<fn::Abs>("abs", x) : x * sign(x);
}
Tensor square(const Tensor& x) {
  return is_float("square", x) ? differentiable_map<fn::Square>("square", x) : x * x;
}
Tensor relu(const Tensor& x) {
  return is_float("relu", x) ? differentiable_map<fn::Relu>("relu", x)
                             : maximum(x, 0).to(x.dtype());
}
Tensor sign(const Tensor& x) {
  return is_float("sign", x) ? staircase<fn::Sign>("sign", x) : clamp(x, -1, 1).to(x.dtype());
}
Tensor floor(const Tensor& x) { return rounded<fn::Floor>("floor", x); }
Tensor ceil(const Tensor& x) { return rounded<fn::Ceil>("ceil", x); }
Tensor round(const Tensor& x) { return rounded<fn::Round>("round", x); }

Tensor sqrt(const Tensor& x) { return differentiable_map<fn::Sqrt>("sqrt", x); }
Tensor rsqrt(const Tensor& x) { return differentiable_map<fn::Rsqrt>("rsqrt", x); }
Tensor exp(const Tensor& x) { return differentiable_map<fn::Exp>("exp", x); }
Tensor expm1(const Tensor& x) { return differentiable_map<fn::Expm1>("expm1", x); }
Tensor log(const Tensor& x) { return differentiable_map<fn::Log>("log", x); }
Tensor log1p(const Tensor& x) { return differentiable_map<fn::Log1p>("log1p", x); }
Tensor sin(const Tensor& x) { return differentiable_map<fn::Sin>("sin", x); }
Tensor cos(const Tensor& x) { return differentiable_map<fn::Cos>("cos", x); }
Tensor tanh(const Tensor& x) { return differentiable_map<fn::Tanh>("tanh", x); }
Tensor erf(const Tensor& x) { return differentiable_map<fn::Erf>("erf", x); }
Tensor sigmoid(const Tensor& x) { return differentiable_map<fn::Sigmoid>("sigmoid", x); }
Tensor softplus(const Tensor& x) { return differentiable_map<fn::Softplus>("softplus", x); }
Tensor silu(const Tensor& x) { return differentiable_map<fn::Silu>("silu", x); }
Tensor gelu(const Tensor& x) { return differentiable_map<fn::Gelu>("gelu", x); }
Tensor elu(const Tensor& x, double alpha) { return differentiable_map<fn::Elu>("elu", x, alpha); }
Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return differentiable_map<fn::LeakyRelu>("leaky_relu", x, negative_slope);
}

Tensor detail::activate(const Tensor& x, Activation activation) {
  return activation == Activation::relu ? relu(x) : x;
}

}  // namespace reprise
