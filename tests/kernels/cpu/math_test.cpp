// The arithmetic that both devices share: transcendental functions and the random bits.
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "reprise/kernels/detail/philox.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

struct Function {
  const char* name;
  Tensor (*op)(const Tensor&);
  double (*exact)(double);
};

constexpr Function kFunctions[] = {
    {"exp", exp, [](double x) { return std::exp(x); }},
    {"expm1", expm1, [](double x) { return std::expm1(x); }},
    {"log", log, [](double x) { return std::log(x); }},
    {"log1p", log1p, [](double x) { return std::log1p(x); }},
    {"sin", sin, [](double x) { return std::sin(x); }},
    {"cos", cos, [](double x) { return std::cos(x); }},
    {"tanh", tanh, [](double x) { return std::tanh(x); }},
    {"erf", erf, [](double x) { return std::erf(x); }},
    {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"softplus", softplus,
     [](double x) { return std::max(x, 0.) + std::log1p(std::exp(-std::abs(x))); }},
};

/// Normal floats of both signs, evenly spread over the bit patterns, and the three that are none.
std::vector<float> every_magnitude() {
  constexpr std::uint32_t kPrimeStep = 40'009;
  std::vector<float> values = {kInf, -kInf, kNan, 0};
  for (std::uint32_t bits = 0x0080'0000; bits < 0x7f80'0000; bits += kPrimeStep) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  return values;
}

/// In units of the last place. Kernels flush denormals, so near those any small result is right.
double error_of(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) == std::isnan(actual) ? 0 : HUGE_VAL;
  }
  if (std::isinf(rounded)) return actual == rounded ? 0 : HUGE_VAL;
  constexpr float kTiny = 4 * std::numeric_limits<float>::min();
  if (std::abs(exact) < kTiny) return std::abs(actual) < kTiny ? 0 : HUGE_VAL;
  return std::abs(actual - exact) / std::ldexp(1., std::ilogb(exact) - 23);
}

TEST(Math, IsWithinFourUnitsInTheLastPlace) {
  const std::vector<float> x = every_magnitude();
  for (const Function& function : kFunctions) {
    const std::vector<float> y = function.op(tensor(x)).to_vector();
    std::pair<double, float> worst;
    for (std::size_t i = 0; i < x.size(); ++i) {
      worst = std::max(worst, {error_of(y[i], function.exact(x[i])), x[i]});
    }
    EXPECT_LE(worst.first, 4) << function.name << " at " << worst.second;
  }
}

TEST(Math, GivesTheSameBitsOnEveryInstructionSet) {
  const Tensor x = tensor(every_magnitude());
  for (const Function& function : kFunctions) {
    const Tensor expected = function.op(x);
    for (const InstructionSet set : supported_instruction_sets()) {
      set_instruction_set(set);
      EXPECT_TRUE(same_bits(function.op(x), expected)) << function.name << ' ' << to_string(set);
    }
  }
}

TEST(Math, PowerHasTheRulesOfCAndIsWithinOneUnit) {
  std::vector<float> x = every_magnitude();
  x.insert(x.end(), {1, -1, -0.f, 2, -2, 3, 10, 1.0000001f});
  for (const float exponent :
       {0.f, 1.f, 2.f, 3.f, -3.f, 0.37f, -7.5f, 100.f, 16777215.f, 1e30f, kInf, -kInf, kNan}) {
    const std::vector<float> y = pow(tensor(x), tensor(exponent)).to_vector();
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(error_of(y[i], std::pow(double{x[i]}, double{exponent})), 1)
          << x[i] << " ^ " << exponent;
    }
  }
  EXPECT_EQ(pow(tensor({10.f, 3.f, -7.f, 49.f}), tensor({7.f, 15.f, 5.f, 1.5f})).to_vector(),
            (std::vector<float>{1e7, 14'348'907, -16'807, 343}));
}

TEST(Math, GeluIsRightToTheRoundingOfItsGate) {
  std::vector<float> x = every_magnitude();
  std::erase_if(x, [](float value) { return !std::isfinite(value) || std::abs(value) < 1e-30f; });
  const std::vector<float> y = gelu(tensor(x)).to_vector();
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double gate = std::erfc(-x[i] / std::numbers::sqrt2) / 2;
    ASSERT_NEAR(y[i] / x[i], gate, x[i] < -20 ? 1e-60 : 2e-7) << x[i];
  }
}

// The known answers that its authors publish with Random123.
TEST(Philox, IsPhilox4x32WithTenRounds) {
  using Words = std::vector<std::uint32_t>;
  const auto words = [](detail::philox::Draw draw, std::uint64_t index) {
    const detail::philox::Block block = detail::philox::block(draw, index);
    return Words(std::begin(block.word), std::end(block.word));
  };
  constexpr std::uint64_t kOnes = ~std::uint64_t{0};
  EXPECT_EQ(words({0, 0}, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(words({kOnes, kOnes}, kOnes), (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(words({0x299f31d0'a4093822, 0x03707344'13198a2e}, 0x85a308d3'243f6a88),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Philox, VectorisedIsTheScalarOne) {
  constexpr std::int64_t kCount = 20'001;
  const detail::philox::Draw draw{.seed = 0x1234'5678'9abc'def0, .number = 0x1'0000'0007};
  std::vector<float> expected(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) {
    expected[i] = detail::philox::unit(detail::philox::block(draw, i / 4).word[i % 4]);
  }
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    default_generator().set_state({draw.seed, draw.number});
    EXPECT_TRUE(same_bits(rand(kCount), tensor(expected))) << to_string(set);
  }
}

}  // namespace
}  // namespace reprise::test
