// Element-wise functions of one tensor, and casts.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ops/op_case.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/random.h"

namespace reprise::test {
namespace {

enum class UnaryType : std::uint8_t { float32, same_type, boolean };

struct Unary {
  std::string name;
  Tensor (*op)(const Tensor&);
  double (*reference)(double);
  UnaryType gives = UnaryType::float32;
  double low = -4;  ///< Of the inputs for gradient checks.
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<Unary> unary_ops() {
  using Arg = const Tensor&;
  using enum UnaryType;
  return {
      {"negate", [](Arg x) { return -x; }, [](double x) { return -x; }, same_type},
      {"abs", abs, [](double x) { return std::abs(x); }, same_type},
      {"square", square, [](double x) { return x * x; }, same_type},
      {"relu", relu, [](double x) { return x < 0 ? 0 : x; }, same_type},
      {"sign", sign, [](double x) { return (x > 0 ? 1. : 0.) - (x < 0 ? 1. : 0.); }, same_type},
      {"floor", floor, [](double x) { return std::floor(x); }, same_type},
      {"ceil", ceil, [](double x) { return std::ceil(x); }, same_type},
      {"round", round, [](double x) { return std::nearbyint(x); }, same_type},
      {"clamp", [](Arg x) { return clamp(x, 1, 3); },
       [](double x) { return std::clamp(x, 1., 3.); }, same_type},
      {"clamp_to_fractions", [](Arg x) { return clamp(x, -0.5, 2.5); },
       [](double x) { return std::clamp(x, -0.5, 2.5); }},
      {"clamp_min", [](Arg x) { return clamp_min(x, 2); }, [](double x) { return x < 2 ? 2 : x; },
       same_type},
      {"clamp_max", [](Arg x) { return clamp_max(x, 2); }, [](double x) { return x > 2 ? 2 : x; },
       same_type},
      {"sqrt", sqrt, [](double x) { return std::sqrt(x); }, float32, 0.1},
      {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, float32, 0.1},
      {"exp", exp, [](double x) { return std::exp(x); }},
      {"expm1", expm1, [](double x) { return std::expm1(x); }},
      {"log", log, [](double x) { return std::log(x); }, float32, 0.1},
      {"log1p", log1p, [](double x) { return std::log1p(x); }, float32, -0.9},
      {"sin", sin, [](double x) { return std::sin(x); }},
      {"cos", cos, [](double x) { return std::cos(x); }},
      {"tanh", tanh, [](double x) { return std::tanh(x); }},
      {"erf", erf, [](double x) { return std::erf(x); }},
      {"sigmoid", sigmoid, logistic},
      {"softplus", softplus, [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); }},
      {"silu", silu, [](double x) { return x * logistic(x); }},
      {"gelu", gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {"leaky_relu", [](Arg x) { return leaky_relu(x, 0.2); },
       [](double x) { return x > 0 ? x : 0.2 * x; }},
      {"elu", [](Arg x) { return elu(x, 1.5); },
       [](double x) { return x > 0 ? x : 1.5 * std::expm1(x); }},
      {"isnan", isnan, [](double x) { return std::isnan(x) ? 1. : 0.; }, boolean},
      {"isfinite", isfinite, [](double x) { return std::isfinite(x) ? 1. : 0.; }, boolean},
  };
}

/// Both signs of what approximations get wrong: tiny, huge, halves, and where exp leaves float32.
Input extremes() {
  Lane values{kNan};
  for (const double size : Lane{0., 1e-30, 1e-6, 1e-3, 0.3, 0.5, 1., 1.5, 2.5, 20., 80., 88.7, 88.8,
                                200., 8388609., 1e10, 3e38, kInf}) {
    values.insert(values.end(), {size, -size});
  }
  return exactly({values.size()}, values);
}

void add(OpTable& table, const Unary& unary, const std::string& suffix, const Input& input) {
  table.push_back({
      .name = unary.name + suffix,
      .inputs = {input},
      .op = [op = unary.op](const Tensors& x) { return op(x[0]); },
      .reference =
          [function = unary.reference](const Arrays& x) {
            Array y = x[0];
            for (double& value : y.values) value = function(value);
            return y;
          },
      .result = unary.gives == UnaryType::same_type ? input.dtype
                : unary.gives == UnaryType::boolean ? DType::boolean
                : is_floating(input.dtype)          ? input.dtype
                                                    : DType::float32,
  });
}

void add_casts(OpTable& table) {
  for (const DType to : kDTypes) {
    const auto add_cast = [&](const std::string& from, const Input& input) {
      const bool saturates = is_floating(input.dtype) && to == DType::uint8;
      table.push_back({.name = "cast_" + from + "_to_" + to_string(to),
                       .inputs = {input},
                       .op = [to](const Tensors& x) { return x[0].to(to); },
                       .reference =
                           [=](const Arrays& x) {
                             Array y = x[0];
                             if (saturates) {
                               for (double& value : y.values) value = std::clamp(value, 0.0, 255.0);
                             }
                             return y;
                           },
                       .result = to});
    };
    add_cast("bool", bools({3, 37}));
    add_cast("uint8", integers({3, 37}, DType::uint8, 0, 256));
    add_cast("int32", integers({3, 37}, DType::int32, -300, 300));
    add_cast("int64", integers({3, 37}, DType::int64, -0x1p40, 0x1p40));
    add_cast("float32", reals({kBatch, 7}, -300, 300));
    add_cast("bfloat16",
             {.shape = {kBatch, 7}, .dtype = DType::bfloat16, .low = -300, .high = 300});
  }
}

/// What needs no mask. The masks are the business of random_test.cpp.
void add_certain_dropouts(OpTable& table) {
  using Arg = const Tensor&;
  const auto evaluating = [](Arg x) {
    const EvalMode evaluation;
    return dropout(x, 0.5, {.activation = Activation::relu});
  };
  const Unary dropouts[] = {
      {"nothing", [](Arg x) { return dropout(x, 0); }, [](double x) { return x; }},
      {"everything", [](Arg x) { return dropout(x, 1); }, [](double) { return 0.; }},
      {"in_evaluation", evaluating, [](double x) { return std::max(x, 0.); }},
  };
  for (Unary unary : dropouts) {
    unary.name.insert(0, "dropout_");
    add(table, unary, "", reals({kBatch, 7}));
  }
}

}  // namespace

void add_unary_cases(OpTable& table) {
  for (const Unary& unary : unary_ops()) {
    add(table, unary, "", reals({kBatch, 7}, unary.low, 4));
    add(table, unary, "_extremes", extremes());
    add(table, unary, "_bfloat16",
        {.shape = {37}, .dtype = DType::bfloat16, .low = unary.low, .high = 4});
    add(table, unary, "_int32", typed({37}, DType::int32));
    if (unary.gives != UnaryType::same_type) continue;
    add(table, unary, "_int64", typed({37}, DType::int64));
    add(table, unary, "_uint8", typed({37}, DType::uint8));
  }
  add(table,
      {"not", [](const Tensor& x) { return !x; }, [](double x) { return 1 - x; },
       UnaryType::boolean},
      "", bools({kBatch, 7}));
  add_casts(table);
  add_certain_dropouts(table);
}

}  // namespace reprise::test
