// The derivatives of the curved element-wise functions, in plain ops, for `create_graph`.
#include <numbers>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise::detail {

Tensor derivative(int function, const Tensor& saved, std::initializer_list<Scalar> constants) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const Tensor x = without_bf16(saved);
  const Tensor& y = x;  // For the functions that save their result.
  const double constant = constants.size() > 0 ? constants.begin()->as<double>() : 0;
  switch (function) {
    case fn::id<fn::Square>: return 2 * x;
    case fn::id<fn::Cube>: return 3 * square(x);
    case fn::id<fn::Sqrt>: return 0.5 / y;
    case fn::id<fn::Root>: return where(y == 0, 0, 0.5 / where(y == 0, 1, y));
    case fn::id<fn::Rsqrt>: return -0.5 * pow(y, 3);
    case fn::id<fn::Exp>: return y;
    case fn::id<fn::Expm1>: return y + 1;
    case fn::id<fn::Log>: return 1 / x;
    case fn::id<fn::Log1p>: return 1 / (x + 1);
    case fn::id<fn::Sin>: return cos(x);
    case fn::id<fn::Cos>: return -sin(x);
    case fn::id<fn::Tanh>: return 1 - square(y);
    case fn::id<fn::Sigmoid>: return y * (1 - y);
    case fn::id<fn::Erf>: return 2 * inv_sqrtpi * exp(-square(x));
    case fn::id<fn::Elu>: return where(x > 0, 1, constant * exp(clamp_max(x, 0)));
    case fn::id<fn::Softplus>: return sigmoid(x);
    case fn::id<fn::Silu>: {
      const Tensor gate = sigmoid(x);
      return gate * (1 + x * (1 - gate));
    }
    case fn::id<fn::Gelu>:
      return 0.5 + 0.5 * erf(x / sqrt2) + inv_sqrtpi / sqrt2 * x * exp(-0.5 * square(x));
    case fn::id<fn::GeluTanh>: {
      const Tensor cubic = fn::GeluTanh::kCubic * clamp_max(square(x), fn::GeluTanh::kMostSquare);
      const Tensor gate = sigmoid(x * (fn::GeluTanh::kLinear + cubic));
      return gate + x * gate * (1 - gate) * (fn::GeluTanh::kLinear + 3 * cubic);
    }
    case fn::id<fn::SmoothL1>:
      return constant > 0 ? where(abs(x) < constant, x / constant, sign(x)) : Tensor();
    case fn::id<fn::Abs>:
    case fn::id<fn::Relu>:
    case fn::id<fn::LeakyRelu>:
    case fn::id<fn::Clamp>: return {};
    default: fail("backward: the element-wise function {} has no second derivative.", function);
  }
}

}  // namespace reprise::detail
