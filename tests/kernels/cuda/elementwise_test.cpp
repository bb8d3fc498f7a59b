// The kernels that treat each element by itself: functions, random numbers and optimizer updates.
#include "reprise/kernels/detail/elementwise.h"

#include <gtest/gtest.h>

#include <vector>

#include "operands.h"
#include "reprise/core/creation.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/functions.h"
#include "reprise/kernels/detail/random.h"
#include "reprise/kernels/detail/update.h"

namespace reprise::test {
namespace {

namespace fn = detail::fn;
using detail::Elementwise;

struct Signature {
  DType result;
  std::vector<DType> arguments;
};

template <class Result, class... Arguments>
Signature signature_of(Result (*)(Arguments...)) {
  return {dtype_of<Result>, {dtype_of<Arguments>...}};
}

template <class... F>
std::vector<Signature> signatures_of(fn::List<F...>) {
  return {signature_of(F::apply)...};
}

/// These come from each device's own library; the others are shared to the bit.
bool uses_a_math_library(int function) {
  return function == fn::id<fn::Power> || function == fn::id<fn::Power::BaseGradient> ||
         function == fn::id<fn::Power::ExponentGradient> || function == fn::id<fn::Sin> ||
         function == fn::id<fn::Cos> || function == fn::id<fn::Sin::Gradient> ||
         function == fn::id<fn::Cos::Gradient>;
}

TEST(Elementwise, EveryFunctionGivesTheCpusBitsInQuadsAndInTheTail) {
  const Shape shape{39};
  int function = 0;
  for (const Signature& signature : signatures_of(fn::Functions{})) {
    const Tensor y = zeros(shape, {.dtype = signature.result});
    Elementwise kernel{.function = function, .y = y};
    std::vector<Tensor> arguments;
    for (const DType dtype : signature.arguments) {
      arguments.push_back(dtype == DType::float32 ? uniform(shape, -3, 3)
                                                  : small_integers(shape, dtype));
      kernel.x[arguments.size() - 1] = arguments.back();
    }
    EXPECT_TRUE(agrees_with_cpu(kernel, uses_a_math_library(function) ? Tolerance{} : kExact))
        << "function " << function;
    ++function;
  }
}

testing::AssertionResult subtracts(const Tensor& y, const Tensor& a, const Tensor& b) {
  return agrees_with_cpu(Elementwise{.function = fn::id<fn::Subtract<float>>,
                                     .y = y,
                                     .x = {expand(a, y.shape()), expand(b, y.shape())}});
}

TEST(Elementwise, FollowsBroadcastTransposedSlicedAndMisalignedOperands) {
  for (const int width : {12, 7}) {
    const Tensor y = zeros({30, width});
    const Tensor x = randn(y.shape());
    EXPECT_TRUE(subtracts(y, x, randn({width})));
    EXPECT_TRUE(subtracts(y, randn({30, 1}), x));
    EXPECT_TRUE(subtracts(y, x, randn({})));
    EXPECT_TRUE(subtracts(y, x, transpose(randn({width, 30}))));
    EXPECT_TRUE(subtracts(y, x, slice(randn({30, width + 1}), 1, 0, width)));
    EXPECT_TRUE(subtracts(y, x, slice(randn({30, width + 8}), 1, 4, width + 4)));
    EXPECT_TRUE(subtracts(y, x, misaligned(x)));
    EXPECT_TRUE(subtracts(misaligned(y), x, x));
    EXPECT_TRUE(subtracts(transpose(y), transpose(x), randn({30})));
  }
}

TEST(Elementwise, FollowsTheMostAxes) {
  const Tensor x = permute(randn({2, 3, 2, 2, 3, 2, 2, 3}), {7, 5, 3, 1, 6, 4, 2, 0});
  EXPECT_TRUE(subtracts(zeros(x.shape()), x, randn({2})));
}

TEST(Elementwise, CopiesTransposedMatricesAndBatchesOfThem) {
  for (const Shape& shape : {Shape{8, 9}, Shape{70, 33}, Shape{3, 40, 65}, Shape{3, 50},
                             Shape{2, 9, 300}, Shape{2, 300, 9}, Shape{1100, 2}, Shape{2, 1100}}) {
    const Tensor x = transpose(randn(shape));
    EXPECT_TRUE(agrees_with_cpu(
        Elementwise{.function = fn::id<fn::Cast<float, float>>, .y = zeros(x.shape()), .x = {x}}))
        << shape;
  }
}

TEST(Elementwise, TakesConstantsOfEveryWidth) {
  const Tensor y = zeros({9}, {.dtype = DType::int64});
  const Tensor condition = small_integers({9}, DType::boolean);
  EXPECT_TRUE(agrees_with_cpu(Elementwise{.function = fn::id<fn::Where<std::int64_t>>,
                                          .y = y,
                                          .x = {condition},
                                          .constant = {0, -(std::int64_t{1} << 40), 7}}));
  EXPECT_TRUE(agrees_with_cpu(
      Elementwise{.function = fn::id<fn::Cast<bool, bool>>, .y = condition, .constant = {true}}));
}

Tensor some_draw() { return tensor<std::int64_t>({0x123456789abcdef, 42}); }

TEST(Random, DrawsTheCpusBits) {
  using detail::Distribution;
  const Tensor draw = some_draw();
  for (const Distribution distribution :
       {Distribution::uniform, Distribution::normal, Distribution::integer}) {
    const DType dtype = distribution == Distribution::integer ? DType::int64 : DType::float32;
    const Tensor y = zeros({1031}, {.dtype = dtype});
    EXPECT_TRUE(agrees_with_cpu(detail::Random{y, draw, distribution, -3, 1000}));
    EXPECT_TRUE(agrees_with_cpu(detail::Random{misaligned(y), draw, distribution, -3, 1000}));
  }
}

TEST(Dropout, DropsWhatTheCpuDrops) {
  const Tensor draw = some_draw();
  const Tensor x = randn({1031});
  const Tensor y = zeros({1031});
  for (const int threshold : {0, 20000, 65536}) {
    EXPECT_TRUE(agrees_with_cpu(detail::Dropout{y, x, {draw, threshold, 1.5f}, Activation::none}));
  }
  EXPECT_TRUE(
      agrees_with_cpu(detail::Dropout{y, misaligned(x), {draw, 32768, 2}, Activation::relu}));
}

TEST(Update, GivesTheCpusBitsForMoreTensorsThanOneLaunchTakes) {
  using detail::UpdateFormula;
  constexpr int kSlots = 70;
  constexpr int kSizes[] = {0, 5, 1030, 0, 0, 1, 64};
  for (const UpdateFormula rule : {UpdateFormula::sgd, UpdateFormula::momentum,
                                   UpdateFormula::nesterov, UpdateFormula::adam}) {
    const Tensor rates = rand({kSlots, 4});
    detail::Update kernel{
        .rates = rates, .rule = rule, .constants = {0.9f, 0.99f, 0.1f, 0.01f, 1e-8f}};
    std::vector<Tensor> kept;
    for (int i = 0; i < kSlots; ++i) {
      const auto operand = [&] {
        const Tensor x = rand({kSizes[i % std::size(kSizes)]});
        return kept.emplace_back(i % 3 == 0 ? misaligned(x) : x);
      };
      detail::UpdateSlot& slot = kernel.slots.emplace_back(operand(), operand());
      if (rule != UpdateFormula::sgd) slot.first = operand();
      if (rule == UpdateFormula::adam) slot.second = operand();
    }
    EXPECT_TRUE(agrees_with_cpu(kernel));
  }
}

}  // namespace
}  // namespace reprise::test
