// Element-wise functions of several operands: broadcasting, numbers and type promotion.
#include <algorithm>
#include <cmath>

#include "core/ops/op_case.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise::test {
namespace {

enum class Gives : std::uint8_t { promoted, float32, boolean };

struct Binary {
  std::string name;
  Tensor (*op)(const Operand&, const Operand&);
  double (*reference)(double, double);
  Gives gives = Gives::promoted;
  double low = -1;  ///< Of the inputs for gradient checks.

  DType result(DType promoted) const {
    if (gives == Gives::boolean) return DType::boolean;
    return gives == Gives::float32 && !is_floating(promoted) ? DType::float32 : promoted;
  }
};

double truth(bool holds) { return holds ? 1 : 0; }

std::vector<Binary> binary_ops() {
  using X = const Operand&;
  using enum Gives;
  return {
      {"add", [](X a, X b) { return a + b; }, [](double a, double b) { return a + b; }},
      {"subtract", [](X a, X b) { return a - b; }, [](double a, double b) { return a - b; }},
      {"multiply", [](X a, X b) { return a * b; }, [](double a, double b) { return a * b; }},
      {"divide", [](X a, X b) { return a / b; }, [](double a, double b) { return a / b; }, float32,
       0.3},
      {"pow", pow, [](double a, double b) { return std::pow(a, b); }, float32, 0.3},
      {"maximum", maximum, [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }},
      {"minimum", minimum, [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }},
      {"equal", [](X a, X b) { return a == b; }, [](double a, double b) { return truth(a == b); },
       boolean},
      {"not_equal", [](X a, X b) { return a != b; },
       [](double a, double b) { return truth(a != b); }, boolean},
      {"less", [](X a, X b) { return a < b; }, [](double a, double b) { return truth(a < b); },
       boolean},
      {"less_equal", [](X a, X b) { return a <= b; },
       [](double a, double b) { return truth(a <= b); }, boolean},
      {"greater", [](X a, X b) { return a > b; }, [](double a, double b) { return truth(a > b); },
       boolean},
      {"greater_equal", [](X a, X b) { return a >= b; },
       [](double a, double b) { return truth(a >= b); }, boolean},
  };
}

void add_tensors(OpTable& table, const Binary& binary, const std::string& suffix, const Input& a,
                 const Input& b, DType promoted = DType::float32) {
  table.push_back({
      .name = binary.name + suffix,
      .inputs = {a, b},
      .op = [op = binary.op](const Tensors& x) { return op(x[0], x[1]); },
      .reference =
          [function = binary.reference](const Arrays& x) {
            return reference::map(x, [&](const Lane& v) { return function(v[0], v[1]); });
          },
      .result = binary.result(promoted),
  });
}

enum class Side : std::uint8_t { left, right };

void add_number(OpTable& table, const Binary& binary, const std::string& suffix, const Input& input,
                Side side, Scalar number, DType promoted = DType::float32) {
  const bool left = side == Side::left;
  table.push_back({
      .name = binary.name + suffix,
      .inputs = {input},
      .op = [=, op = binary.op](
                const Tensors& x) { return left ? op(number, x[0]) : op(x[0], number); },
      .reference =
          [left, function = binary.reference, n = number.as<double>()](const Arrays& x) {
            return reference::map(
                x, [&](const Lane& v) { return left ? function(n, v[0]) : function(v[0], n); });
          },
      .result = binary.result(promoted),
  });
}

void add_shapes(OpTable& table, const Binary& binary) {
  const auto real = [&](const Shape& shape) { return reals(shape, binary.low, 2); };
  add_tensors(table, binary, "", real({kBatch, 7}), real({kBatch, 7}));
  add_tensors(table, binary, "_both_broadcast", real({3, 1, 4}), real({2, 1}));
  add_number(table, binary, "_number_on_the_right", real({3, 7}), Side::right, 1.25);
  add_number(table, binary, "_number_on_the_left", real({3, 7}), Side::left, 1.25);
  if (binary.gives == Gives::boolean) return;
  add_tensors(table, binary, "_row", real({kBatch, 7}), real({7}));
  add_tensors(table, binary, "_column", real({kBatch, 1}), real({kBatch, 7}));
  add_tensors(table, binary, "_column_of_long_rows", real({3, 53}), real({3, 1}));
  add_tensors(table, binary, "_outer_of_long_rows", real({kBatch, 1}), real({53}));
  add_tensors(table, binary, "_scalar_tensor", real({3, 7}), real({}));
}

void add_types(OpTable& table, const Binary& binary) {
  using enum DType;
  const struct {
    DType a, b, promoted;
  } promotions[] = {{uint8, uint8, uint8},       {int32, int32, int32},
                    {int64, int64, int64},       {uint8, int32, int32},
                    {int32, int64, int64},       {int64, float32, float32},
                    {float32, boolean, float32}, {bfloat16, bfloat16, bfloat16},
                    {int64, bfloat16, bfloat16}, {bfloat16, float32, float32}};
  for (const auto& [a, b, promoted] : promotions) {
    const auto operand = [&](DType dtype) {
      if (is_floating(dtype))
        return Input{.shape = {37}, .dtype = dtype, .low = binary.low, .high = 2};
      return dtype == boolean ? bools({37}) : integers({37}, dtype, 1, 7);
    };
    // Dividing by false would leave no gradient to check.
    if (binary.name == "divide" && b == boolean) continue;
    add_tensors(table, binary, '_' + to_string(a) + '_' + to_string(b), operand(a), operand(b),
                promoted);
  }
  add_number(table, binary, "_bfloat16_and_a_number",
             {.shape = {kBatch, 7}, .dtype = bfloat16, .low = binary.low, .high = 2}, Side::right,
             1.25, bfloat16);
  add_number(table, binary, "_int32_and_3", typed({37}, int32), Side::right, 3, int32);
  add_number(table, binary, "_int64_and_a_half", typed({37}, int64), Side::right, 0.5, float32);
}

void add_where(OpTable& table) {
  const auto choose = [](const Arrays& x) {
    return reference::map(x, [](const Lane& v) { return v[0] != 0 ? v[1] : v[2]; });
  };
  const auto add = [&](const std::string& name, const std::vector<Input>& inputs) {
    table.push_back({name, inputs, [](const Tensors& x) { return where(x[0], x[1], x[2]); }, choose,
                     inputs[2].dtype});
  };
  add("where", {bools({kBatch, 7}), reals({kBatch, 7}), reals({kBatch, 7})});
  add("where_broadcast", {bools({3, 1, 4}), reals({2, 1}), reals({4})});
  add("where_promotes", {bools({37}), typed({37}, DType::int32), reals({37})});
  add("where_ignores_the_other_side",
      {exactly({2}, {1, 0}, DType::boolean), exactly({2}, {1, kNan}), exactly({2}, {kInf, 2})});
  for (const DType dtype : kDTypes) {
    add("where_" + to_string(dtype), {bools({37}), typed({37}, dtype), typed({37}, dtype)});
  }
  table.push_back({"where_with_a_number",
                   {bools({kBatch, 7}), reals({kBatch, 7})},
                   [](const Tensors& x) { return where(x[0], x[1], -3); },
                   [=](const Arrays& x) { return choose({x[0], x[1], {{}, {-3}}}); }});
  table.push_back({"where_with_two_numbers",
                   {bools({37})},
                   [](const Tensors& x) { return where(x[0], 4, -3); },
                   [=](const Arrays& x) { return choose({x[0], {{}, {4}}, {{}, {-3}}}); },
                   DType::int64});
}

void add_logic(OpTable& table) {
  using X = const Operand&;
  const Binary connectives[] = {
      {"and", [](X a, X b) { return a.tensor() & b.tensor(); },
       [](double a, double b) { return a * b; }},
      {"or", [](X a, X b) { return a.tensor() | b.tensor(); },
       [](double a, double b) { return a + b; }},
      {"add_bools", [](X a, X b) { return a + b; }, [](double a, double b) { return a + b; }},
      {"multiply_bools", [](X a, X b) { return a * b; }, [](double a, double b) { return a * b; }},
      {"equal_bools", [](X a, X b) { return a == b; },
       [](double a, double b) { return truth(a == b); }},
  };
  for (const Binary& connective : connectives) {
    add_tensors(table, connective, "", bools({kBatch, 7}), bools({7}), DType::boolean);
  }
}

}  // namespace

void add_binary_cases(OpTable& table) {
  const Lane extremes{kNan, -kInf, -3e38, -2, -0.5, -0.0, 0, 1, 3, 3e38, kInf};
  for (const Binary& binary : binary_ops()) {
    add_shapes(table, binary);
    add_types(table, binary);
    add_tensors(table, binary, "_extremes", exactly({extremes.size(), 1}, extremes),
                exactly({extremes.size()}, extremes));
    if (binary.name != "pow") continue;
    // Exponents that an implementation is likely to treat specially.
    add_number(table, binary, "_squared", reals({3, 7}), Side::right, 2);
    add_number(table, binary, "_cubed", reals({3, 7}), Side::right, 3);
    add_number(table, binary, "_to_zero", reals({3, 7}), Side::right, 0);
    add_number(table, binary, "_to_a_half", reals({3, 7}, 0.3, 2), Side::right, 0.5);
  }
  add_where(table);
  add_logic(table);
}

}  // namespace reprise::test
