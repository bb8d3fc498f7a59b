// Element-wise ops. Some are wrapped so as to stay in their domain: NaN would spread through a
// program and hide every difference.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "properties/rules.h"

namespace reprise::test::rules {
namespace {

enum class Gives { promoted, floats, bools };

DType result_type(Gives gives, DType promoted) {
  if (gives == Gives::bools) return DType::boolean;
  return gives == Gives::promoted || is_floating(promoted) ? promoted : kFloat;
}

struct Unary {
  const char* text;
  Gives gives;
  Tensor (*run)(const Tensor&);
  double (*reference)(double);
  int roundings = 0;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

constexpr Unary kUnary[] = {
    {"abs($0)", Gives::promoted, abs, [](double x) { return std::abs(x); }},
    {"relu($0)", Gives::promoted, relu, [](double x) { return std::max(x, 0.0); }},
    {"square($0)", Gives::promoted, square, [](double x) { return x * x; }},
    {"sign($0)", Gives::promoted, sign, [](double x) -> double { return (x > 0) - (x < 0); }},
    {"floor($0)", Gives::promoted, floor, [](double x) { return std::floor(x); }},
    {"round($0)", Gives::promoted, round, [](double x) { return std::nearbyint(x); }},
    {"clone($0)", Gives::promoted, clone, [](double x) { return x; }},
    {"tanh($0)", Gives::floats, tanh, [](double x) { return std::tanh(x); }},
    {"sigmoid($0)", Gives::floats, sigmoid, logistic},
    {"silu($0)", Gives::floats, silu, [](double x) { return x * logistic(x); }},
    {"softplus($0)", Gives::floats, softplus, [](double x) { return std::log1p(std::exp(x)); }},
    {"sin($0)", Gives::floats, sin, [](double x) { return std::sin(x); }, 1},
    {"gelu($0)", Gives::floats, gelu,
     [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"clamp($0, -0.5, 1.5)", Gives::floats, [](const Tensor& x) { return clamp(x, -0.5, 1.5); },
     [](double x) { return std::clamp(x, -0.5, 1.5); }},
    {"exp(clamp_max($0, 2.0))", Gives::floats,
     [](const Tensor& x) { return exp(clamp_max(x, 2.0)); },
     [](double x) { return std::exp(std::min(x, 2.0)); }},
    {"log1p(abs($0))", Gives::floats, [](const Tensor& x) { return log1p(abs(x)); },
     [](double x) { return std::log1p(std::abs(x)); }},
    {"rsqrt(abs($0) + 0.5)", Gives::floats, [](const Tensor& x) { return rsqrt(abs(x) + 0.5); },
     [](double x) { return 1 / std::sqrt(std::abs(x) + 0.5); }}};

struct Binary {
  const char* text;
  Gives gives;
  Tensor (*run)(const Operand&, const Operand&);
  double (*reference)(double, double);
};

constexpr Binary kBinary[] = {
    {"{} + {}", Gives::promoted, operator+, [](double x, double y) { return x + y; }},
    {"{} * {}", Gives::promoted, operator*, [](double x, double y) { return x * y; }},
    {"{} - {}", Gives::promoted, operator-, [](double x, double y) { return x - y; }},
    {"maximum({}, {})", Gives::promoted, maximum,
     [](double x, double y) { return std::max(x, y); }},
    {"minimum({}, {})", Gives::promoted, minimum,
     [](double x, double y) { return std::min(x, y); }},
    {"{} / maximum({}, 0.5)", Gives::floats,
     [](const Operand& x, const Operand& y) {
       return y.is_tensor() ? x / maximum(y, 0.5) : x / y;  // The numbers are larger already.
     },
     [](double x, double y) { return x / std::max(y, 0.5); }},
    {"{} < {}", Gives::bools, operator<, [](double x, double y) -> double { return x < y; }},
    {"{} == {}", Gives::bools, operator==, [](double x, double y) -> double { return x == y; }}};

Binary binary_op(Builder& b) { return b.one_in(2) ? b.among(kBinary) : kBinary[b.below(3)]; }

}  // namespace

void unary(Builder& b) {
  const Unary op = b.among(kUnary);
  const int x = b.any();
  b.add({op.text,
         {x},
         result_type(op.gives, b.dtype(x)),
         [=](const Tensors& t) { return op.run(t[0]); },
         [=](const Arrays& a) {
           return reference::map(a, [&](const Lane& e) { return op.reference(e[0]); });
         },
         op.roundings});
}

void binary(Builder& b) {
  Binary op = binary_op(b);
  const int x = b.any();
  const int y = b.partner(b.shape(x));
  const DType widest = promoted(b.dtype(x), b.dtype(y));
  if (widest == DType::boolean && op.run == kBinary[2].run) op = kBinary[0];  // No bool - bool.
  const bool divides_by_float = op.gives == Gives::floats && !is_floating(b.dtype(y));
  b.add({fmt::format(fmt::runtime(op.text), "$0", "$1"),
         {x, y},
         divides_by_float ? kFloat : result_type(op.gives, widest),
         [=](const Tensors& t) { return op.run(t[0], t[1]); },
         [=](const Arrays& a) {
           return reference::map(a, [&](const Lane& e) { return op.reference(e[0], e[1]); });
         }});
}

void binary_with_number(Builder& b) {
  const Binary op = binary_op(b);
  const auto number = b.among<Scalar>({2, 0.75, 1.5});
  const bool is_first = b.one_in(2);
  const int x = b.any();
  const bool is_of_higher_kind =
      !is_floating(b.dtype(x)) && (number.dtype() == kFloat || b.dtype(x) == DType::boolean);
  const Operand n = number;
  const auto value = number.as<double>();
  const std::string shown = to_string(number);
  b.add({fmt::format(fmt::runtime(op.text), is_first ? shown : "$0", is_first ? "$0" : shown),
         {x},
         result_type(op.gives, is_of_higher_kind ? number.dtype() : b.dtype(x)),
         [=](const Tensors& t) { return is_first ? op.run(n, t[0]) : op.run(t[0], n); },
         [=](const Arrays& a) {
           return reference::map(a, [&](const Lane& e) {
             return is_first ? op.reference(value, e[0]) : op.reference(e[0], value);
           });
         }});
}

void selection(Builder& b) {
  const int x = b.any();
  const int condition = b.partner(b.shape(x), DType::boolean);
  const int y = b.shaped(b.narrowed(b.shape(x)));
  b.add({"where($0, $1, $2)",
         {condition, x, y},
         promoted(b.dtype(x), b.dtype(y)),
         [](const Tensors& t) { return where(t[0], t[1], t[2]); },
         [](const Arrays& a) {
           return reference::map(a, [](const Lane& e) { return e[0] != 0 ? e[1] : e[2]; });
         }});
}

/// Within the range of every type, since the reference does not know the type that it converts
/// from.
void conversion(Builder& b) {
  const DType dtype = b.among(kTypes);
  b.add({fmt::format("within_0_to_9($0).to({})", to_string(dtype)),
         {b.any()},
         dtype,
         [=](const Tensors& t) { return where(t[0] > 0, clamp_max(t[0], 9), 0).to(dtype); },
         [](const Arrays& a) {
           return reference::map(a, [](const Lane& e) { return std::clamp(e[0], 0.0, 9.0); });
         }});
}

}  // namespace reprise::test::rules
