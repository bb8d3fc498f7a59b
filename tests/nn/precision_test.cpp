// Precision::bf16. Operands that bfloat16 holds exactly must give float32's results, and others
// those of their rounded values.
#include <thread>

#include "reprise/kernels/detail/precision_support.h"
#include "reprise/reprise.h"
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

enum class Rounding : std::uint8_t { by_the_device, by_plain_loops };

Tensor rounded(const Tensor& x) { return x.to(DType::bfloat16).to(DType::float32); }

/// The norm of the difference, as a share of the expected one's.
double error_of(const Tensor& actual, const Tensor& expected) {
  return sqrt(sum(square(actual - expected)) / sum(square(expected))).item();
}

/// The result, and the gradient of each input.
Tensors evaluate(Precision precision, const Function& function, Tensors inputs,
                 bool rounds_dy = false) {
  const PrecisionScope scope(precision);
  for (Tensor& x : inputs) x = track(x);
  Tensors results{function(inputs)};
  Generator generator(1);
  const Tensor dy = on_device(randn(results[0].shape(), {.generator = &generator}));
  const Gradients gradients = backward(results[0], {.gradient = rounds_dy ? rounded(dy) : dy});
  for (const Tensor& x : inputs) results.push_back(gradients[x]);
  return results;
}

class InBf16 : public testing::TestWithParam<Rounding> {
 protected:
  void SetUp() override {
    const bool is_plain = GetParam() == Rounding::by_plain_loops;
    if (is_plain && test_device().is_cuda()) GTEST_SKIP() << "The plain loops are the CPU's.";
    detail::cpu::emulate_bf16(is_plain);
    if (!machine(test_device()).has_bf16) GTEST_SKIP() << "This device has no bfloat16.";
    set_deterministic(true);
  }
  void TearDown() override { detail::cpu::emulate_bf16(false); }

  static std::int64_t large(std::int64_t size, std::int64_t emulated) {
    return is_emulated() ? emulated : size;
  }

  /// For a function that is linear in each of its two inputs.
  static void expect_that_of_rounded_operands(const Function& function, const Tensors& inputs) {
    const Tensors actual = evaluate(Precision::bf16, function, inputs);
    const Tensors expected =
        evaluate(Precision::fp32, function, {rounded(inputs[0]), rounded(inputs[1])}, true);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_LT(error_of(actual[i], expected[i]), 2e-6) << "result " << i;
    }
  }

  static void expect_near_float32(const Function& function, const Tensors& inputs) {
    const Tensors actual = evaluate(Precision::bf16, function, inputs);
    const Tensors expected = evaluate(Precision::fp32, function, inputs);
    EXPECT_GT(error_of(actual[0], expected[0]), 2e-5) << "nothing was rounded";
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_LT(error_of(actual[i], expected[i]), 1e-2) << "result " << i;
    }
    set_num_threads(num_threads() == 1 ? 3 : 1);
    const Tensors again = evaluate(Precision::bf16, function, inputs);
    for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same_bits(again[i], actual[i]));
  }
};

TEST_P(InBf16, ProductsRoundBothOperandsInEveryLayout) {
  // A GPU leaves smaller products to TF32.
  const auto sizes = test_device().is_cuda()
                         ? std::vector<Shape>{{33, 1031, 37}}
                         : std::vector<Shape>{{33, 35, 37}, {101, 1031, 70}, {29, 33, 601}};
  for (const Shape& size : sizes) {
    const auto [m, k, n] = std::tuple(size[0], size[1], size[2]);
    for (const int transposed : {0, 1, 2, 3}) {
      SCOPED_TRACE(to_string(size) + ", layout " + std::to_string(transposed));
      const auto operand = [](std::int64_t rows, std::int64_t columns, bool flips) {
        return flips ? transpose(noise({columns, rows})) : noise({rows, columns});
      };
      const Tensors inputs{operand(m, k, transposed % 2 == 1), operand(k, n, transposed > 1)};
      expect_that_of_rounded_operands([](const Tensors& x) { return matmul(x[0], x[1]); }, inputs);
    }
  }
}

TEST_P(InBf16, ConvolutionsRoundBothOperands) {
  if (test_device().is_cuda()) GTEST_SKIP() << "A GPU rounds the results too: see Narrowing.";
  const Conv2dOptions strided{.stride = 2, .padding = 1};
  expect_that_of_rounded_operands([&](const Tensors& x) { return conv2d(x[0], x[1], {}, strided); },
                                  {noise({3, 35, 9, 21}), noise({17, 35, 3, 3})});
  expect_that_of_rounded_operands([](const Tensors& x) { return conv2d(x[0], x[1]); },
                                  {noise({3, 19, 5, 17}), noise({21, 19, 1, 1})});
}

TEST_P(InBf16, TheBiasAndTheSumsStayFloat32) {
  const PrecisionScope scope(Precision::bf16);
  const Tensor y = linear(filled({40, 301}, 1), filled({40, 301}, 1), filled({40}, 0.001f));
  EXPECT_TRUE(same_bits(y, filled({40, 40}, 301.001f)));
}

TEST_P(InBf16, AnLstmIsNearFloat32) {
  // One group of rows and several, an odd number of inputs, constants, and ragged lengths.
  for (const std::int64_t batch : {std::int64_t{3}, large(51, 5)}) {
    SCOPED_TRACE(batch);
    const std::int64_t steps = large(23, 3);
    nn::Lstm lstm(7 + 3, 21, {.bidirectional = !is_emulated()});
    nn::move_to(lstm, test_device());
    const Tensor lengths = on_device(randint({batch}, 2, steps + 1));
    const auto run = [&](const Tensors& x) {
      return lstm(x[0], {.lengths = lengths, .constant = x[1]}).output;
    };
    const Tensors inputs{noise({steps, batch, 7}), noise({batch, 3})};
    expect_near_float32(run, inputs);

    const auto gradients_in = [&](Precision precision) {
      const PrecisionScope scope(precision);
      return backward(sum(square(run(inputs)))).values();
    };
    const Tensors actual = gradients_in(Precision::bf16), expected = gradients_in(Precision::fp32);
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_LT(error_of(actual[i], expected[i]), 1e-2);
  }
}

TEST_P(InBf16, AttentionIsNearFloat32) {
  const std::int64_t length = large(83, 19);
  expect_near_float32(
      [](const Tensors& x) {
        return attention(x[0], x[1], x[2], 2, {.mask = {.is_causal = true}});
      },
      {noise({2, length, 38}), noise({2, length, 38}), noise({2, length, 38})});
}

TEST_P(InBf16, AScopeCoversItsOpsGradientsAndNothingElse) {
  const Tensor x = track(noise({40, 40})), w = noise({40, 40}), dy = noise({40, 40});
  const auto gradient_in = [&](Precision precision) {
    const PrecisionScope scope(precision);
    return Tensor(backward(matmul(x, w), {.gradient = dy})[x]);
  };
  Tensor inside;
  const Tensor outside = matmul(x, w);
  {
    const PrecisionScope scope(Precision::bf16);
    inside = matmul(x, w);
    std::thread([] { EXPECT_EQ(precision(), Precision::fp32); }).join();
    EXPECT_TRUE(same_bits(backward(outside, {.gradient = dy})[x], gradient_in(Precision::fp32)));
  }
  EXPECT_EQ(precision(), Precision::fp32);
  EXPECT_TRUE(same_bits(backward(inside, {.gradient = dy})[x], gradient_in(Precision::bf16)));
  EXPECT_GT(error_of(inside, outside), 1e-4);
}

TEST_P(InBf16, AReplayEqualsEagerWithPackedWeightsAndAScopeInside) {
  nn::Linear first(35, 70), second(70, 33);
  nn::Lstm lstm(33, 5);
  for (const ModelRef part : {ModelRef(first), ModelRef(second), ModelRef(lstm)}) {
    nn::move_to(part, test_device());
  }
  const Tensor x = noise({2, 40, 35});
  const auto forward = [&] {
    const Tensor hidden = gelu(first(x));
    const PrecisionScope scope(Precision::bf16);
    return lstm(second(hidden)).output;
  };
  const NoGrad serving;
  auto step = compile(forward);
  for (int call = 0; call < 6; ++call) {
    if (call == 3) set_precision(Precision::bf16);
    for (int again = 0; again < 3; ++again) EXPECT_TRUE(same_bits(step(), forward())) << call;
  }
  EXPECT_GE(step.stats().replays, 14) << step.stats().why_eager;
}

TEST_P(InBf16, LargeSavedActivationsTakeHalfTheMemory) {
  if (is_emulated()) GTEST_SKIP() << "The tensors must be large.";
  nn::Linear up(32, 256), down(256, 32);
  for (const ModelRef part : {ModelRef(up), ModelRef(down)}) nn::move_to(part, test_device());
  const Tensor x = noise({512, 32});
  const auto loss = [&] { return sum(square(down(gelu(up(x))))); };
  const auto held_in = [&](Precision precision) {
    const PrecisionScope scope(precision);
    const std::size_t before = memory_stats(test_device()).in_use_bytes;
    const Tensor kept = loss();
    return static_cast<double>(memory_stats(test_device()).in_use_bytes - before);
  };
  held_in(Precision::bf16);  // On a GPU, the first products allocate their scratch.
  held_in(Precision::fp32);
  EXPECT_LT(held_in(Precision::bf16), 0.6 * held_in(Precision::fp32));

  const auto gradient = [&] { return Tensor(backward(loss())[up.weight]); };
  const Tensor exact = gradient();
  set_precision(Precision::bf16);
  const auto [eager, replayed] = eager_and_replayed(gradient);
  EXPECT_TRUE(same_bits(replayed, eager));
  EXPECT_LT(error_of(eager, exact), 1e-2);
}

INSTANTIATE_TEST_SUITE_P(, InBf16,
                         testing::Values(Rounding::by_the_device, Rounding::by_plain_loops),
                         [](const testing::TestParamInfo<Rounding>& given) {
                           return given.param == Rounding::by_the_device ? "Device" : "Plain";
                         });

TEST(Bf16, AProcessorWithoutItGivesFloat32sBitsAndSaysSo) {
  set_instruction_set(supported_instruction_sets().back());
  const Tensor a = randn({40, 40});
  const Tensor expected = matmul(a, a);
  set_precision(Precision::bf16);
  EXPECT_TRUE(same_bits(matmul(a, a), expected));
  EXPECT_TRUE(contains(banner(Device::cpu()), {"fp32 (this device has no bf16)"}));
}

TEST(Bf16, PrecisionsAreKnownByName) {
  EXPECT_EQ(parse_precision("bf16"), Precision::bf16);
  EXPECT_TRUE(throws([] { parse_precision("fp16"); }, {"\"fp16\"", "fp32, tf32 or bf16"}));
}

}  // namespace
}  // namespace reprise::test
