// Element-wise ops of two or more operands, and the rules by which their types are promoted.
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise {
namespace {

namespace fn = detail::fn;
using detail::map;

int kind_of(DType dtype) { return dtype == DType::boolean ? 0 : is_floating(dtype) ? 2 : 1; }

DType type_of(const Operand& x) { return x.is_tensor() ? x.tensor().dtype() : x.number().dtype(); }

DType result_type(const Operand& a, const Operand& b) {
  const DType widest = promoted(type_of(a), type_of(b));
  if (a.is_tensor() == b.is_tensor()) return widest;
  const DType of_tensor = type_of(a.is_tensor() ? a : b);
  return kind_of(widest) > kind_of(of_tensor) ? widest : of_tensor;
}

/// Arithmetic exists for three types. Narrower types pass through int32, or through int64 beside a
/// number that needs it.
DType working_type(const Operand& a, const Operand& b) {
  const auto needs_int64 = [](const Operand& x) {
    return !x.is_tensor() && x.number().as<double>() != x.number().as<std::int32_t>();
  };
  const DType result = result_type(a, b);
  if (is_floating(result)) return DType::float32;
  if (result == DType::int64) return result;
  return needs_int64(a) || needs_int64(b) ? DType::int64 : DType::int32;
}

Operand converted(const char* op, const Operand& x, DType dtype) {
  if (!x.is_tensor()) return x;
  detail::require_defined(op, x.tensor());
  if (x.tensor().dtype() == dtype || detail::is_bf16(x.tensor())) return x;
  return x.tensor().to(dtype);
}

template <template <class> class F>
int for_type(DType dtype) {
  return dtype == DType::float32 ? fn::id<F<float>>
         : dtype == DType::int64 ? fn::id<F<std::int64_t>>
                                 : fn::id<F<std::int32_t>>;
}

/// The two operands of an op, in the type that it works in.
struct Pair {
  Pair(const char* name, const Operand& first, const Operand& second, DType dtype)
      : op(name),
        working(dtype),
        result(result_type(first, second)),
        a(converted(op, first, dtype)),
        b(converted(op, second, dtype)) {}
  Pair(const char* name, const Operand& first, const Operand& second)
      : Pair(name, first, second, working_type(first, second)) {}

  /// The type in which the kernel stores what it computed.
  DType stored() const { return result == DType::bfloat16 ? result : working; }

  template <template <class> class F>
  Tensor combine() const {
    Tensor y = map(op, for_type<F>(working), stored(), {a, b});
    if (result != stored()) y = y.to(result);
    return y;
  }

  template <template <class> class F>
  Tensor compare() const {
    return map(op, for_type<F>(working), DType::boolean, {a, b});
  }

  /// Attaches the gradients `da(dy)` and `db(dy)` to y.
  template <class First, class Second>
  Tensor differentiate(Tensor y, First da, Second db) const {
    return with_differentiable_gradient(
        op, std::move(y), {a.tensor(), b.tensor()},
        [da = std::move(da), db = std::move(db)](const Tensor& dy, InputGradients& dx) {
          if (dx.wanted(0)) dx[0] = da(dy);
          if (dx.wanted(1)) dx[1] = db(dy);
        });
  }

  /// What the gradient of one operand needs, kept only if that gradient can be asked for.
  Operand for_a(const Operand& x) const { return a.tensor().requires_grad() ? x : Operand(0); }
  Operand for_b(const Operand& x) const { return b.tensor().requires_grad() ? x : Operand(0); }

  const char* op;
  DType working, result;
  Operand a, b;
};

Tensor as_tensor(const Operand& x, const Tensor& beside) {
  return x.is_tensor() ? detail::without_bf16(x.tensor())
                       : full({}, x.number(), {.device = beside.device()});
}

Tensor unchanged(const Tensor& dy) { return dy; }

/// The gradient of whichever of two operands is larger, given in that order.
auto share_of_larger(const char* op, const Operand& larger, const Operand& smaller) {
  return [=](const Tensor& dy) {
    return is_grad_enabled() ? dy * map<fn::MaximumGradient>(op, 1, larger, smaller)
                             : map<fn::MaximumGradient>(op, dy, larger, smaller);
  };
}

template <class F>
Tensor logical(const char* op, const Tensor& a, const Tensor& b) {
  detail::require_type(op, a, DType::boolean);
  detail::require_type(op, b, DType::boolean);
  return map<F>(op, a, b);
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) {
  const Pair x("add", a, b);
  return x.differentiate(x.combine<fn::Add>(), unchanged, unchanged);
}

Tensor operator-(const Operand& a, const Operand& b) {
  const Pair x("subtract", a, b);
  if (x.result == DType::boolean) detail::fail("subtract: both operands are bool. Use != or &.");
  return x.differentiate(x.combine<fn::Subtract>(), unchanged,
                         [](const Tensor& dy) { return -dy; });
}

Tensor operator*(const Operand& a, const Operand& b) {
  const Pair x("multiply", a, b);
  return x.differentiate(
      x.combine<fn::Multiply>(), [other = x.for_a(x.b)](const Tensor& dy) { return dy * other; },
      [other = x.for_b(x.a)](const Tensor& dy) { return dy * other; });
}

Tensor operator/(const Operand& a, const Operand& b) {
  const Pair x("divide", a, b, DType::float32);
  return x.differentiate(
      map(x.op, fn::id<fn::Divide>, x.stored(), {x.a, x.b}),
      [divisor = x.b](const Tensor& dy) { return dy / divisor; },
      [dividend = x.for_b(x.a), divisor = x.b](const Tensor& dy) {
        if (is_grad_enabled()) return -dy * (dividend / divisor / divisor);
        return map<fn::DivisorGradient>("divide", dy, dividend, divisor);
      });
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const Pair x("pow", base, exponent, DType::float32);
  if (base.is_tensor() && !exponent.is_tensor()) {
    const auto power = exponent.number().as<double>();
    const Tensor& floats = x.a.tensor();
    if (power == 2) return square(floats);
    if (power == 3) return detail::differentiable_map<fn::Cube>("pow", floats);
    if (power == 0.5) return sqrt(floats);
    if (power == -0.5) return rsqrt(floats);
    if (power == -1) return 1 / floats;
  }
  return x.differentiate(
      map(x.op, fn::id<fn::Power>, x.stored(), {x.a, x.b}),
      [x](const Tensor& dy) {
        if (!is_grad_enabled()) return map<fn::Power::BaseGradient>(x.op, dy, x.a, x.b);
        const Tensor power = as_tensor(x.b, dy);
        return dy * power * pow(as_tensor(x.a, dy), where(power == 0, 0, power - 1));
      },
      [x](const Tensor& dy) {
        if (!is_grad_enabled()) return map<fn::Power::ExponentGradient>(x.op, dy, x.a, x.b);
        const Tensor number = as_tensor(x.a, dy);
        return dy * pow(number, x.b) * log(where((number == 0) & (x.b >= 0), 1, number));
      });
}

Tensor remainder(const Operand& a, const Operand& b) {
  const Pair x("remainder", a, b);
  if (!is_floating(x.result) && !b.is_tensor() && b.number().as<double>() == 0) {
    detail::fail("remainder: cannot divide integers by 0.");
  }
  const Tensor y = x.combine<fn::Remainder>();
  return x.differentiate(y, unchanged,
                         [dividend = x.for_b(x.a), divisor = x.for_b(x.b), rest = x.for_b(y)](
                             const Tensor& dy) { return dy * round((rest - dividend) / divisor); });
}

Tensor atan2(const Operand& y, const Operand& x) {
  const Pair point("atan2", y, x, DType::float32);
  // At the origin the gradient is 0, as in PyTorch.
  const auto over_square = [point](const Tensor& dy) {
    const Tensor squares = square(as_tensor(point.a, dy)) + square(as_tensor(point.b, dy));
    return dy / where(squares == 0, 1, squares);
  };
  return point.differentiate(
      map(point.op, fn::id<fn::Atan2>, point.stored(), {point.a, point.b}),
      [=](const Tensor& dy) { return over_square(dy) * point.b; },
      [=](const Tensor& dy) { return over_square(-dy) * point.a; });
}

Tensor maximum(const Operand& a, const Operand& b) {
  const Pair x("maximum", a, b);
  return x.differentiate(x.combine<fn::Maximum>(), share_of_larger(x.op, x.a, x.b),
                         share_of_larger(x.op, x.b, x.a));
}

Tensor minimum(const Operand& a, const Operand& b) {
  const Pair x("minimum", a, b);
  return x.differentiate(x.combine<fn::Minimum>(), share_of_larger(x.op, x.b, x.a),
                         share_of_larger(x.op, x.a, x.b));
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  detail::require_type("where", condition, DType::boolean, "the condition");
  const Pair x("where", a, b);
  return x.differentiate(
      map(x.op, for_type<fn::Where>(x.working), x.stored(), {condition, x.a, x.b}).to(x.result),
      [condition](const Tensor& dy) { return where(condition, dy, 0); },
      [condition](const Tensor& dy) { return where(condition, 0, dy); });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  constexpr const char* kOp = "masked_fill";
  detail::require_defined(kOp, x, "the input");
  detail::require_type(kOp, mask, DType::boolean, "the mask");
  if (!detail::broadcasts_to(mask.shape(), x.shape())) {
    detail::fail("{}: cannot broadcast the mask {} to the input {}.", kOp, mask.shape(), x.shape());
  }
  if (value.is_tensor()) {
    detail::require_shape(kOp, value.tensor(), {}, "the value");
    return where(mask, value.tensor().to(x.dtype()), x);
  }
  if (is_floating(x.dtype())) return where(mask, value, x);
  return where(mask, full({}, value.number(), {.dtype = x.dtype(), .device = x.device()}), x);
}

Tensor operator==(const Operand& a, const Operand& b) {
  return Pair("equal", a, b).compare<fn::Equal>();
}
Tensor operator!=(const Operand& a, const Operand& b) {
  return Pair("not_equal", a, b).compare<fn::NotEqual>();
}
Tensor operator<(const Operand& a, const Operand& b) {
  return Pair("less", a, b).compare<fn::Less>();
}
Tensor operator<=(const Operand& a, const Operand& b) {
  return Pair("less_equal", a, b).compare<fn::LessEqual>();
}
Tensor operator>(const Operand& a, const Operand& b) {
  return Pair("greater", b, a).compare<fn::Less>();
}
Tensor operator>=(const Operand& a, const Operand& b) {
  return Pair("greater_equal", b, a).compare<fn::LessEqual>();
}

Tensor operator&(const Tensor& a, const Tensor& b) { return logical<fn::And>("logical_and", a, b); }
Tensor operator|(const Tensor& a, const Tensor& b) { return logical<fn::Or>("logical_or", a, b); }

Tensor operator!(const Tensor& x) {
  detail::require_type("logical_not", x, DType::boolean);
  return map<fn::Not>("logical_not", x);
}

}  // namespace reprise
