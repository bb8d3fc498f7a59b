// Gradients where finite differences cannot judge: at ties, kinks and the ends of the range.
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

/// Of the result's sum.
Tensor gradient_of(Tensor (*op)(const Tensor&), std::initializer_list<float> at) {
  const Tensor x = track(floats(at));
  return backward(sum(op(x)))[x];
}

using X = const Tensor&;

TEST(Kink, HasTheGradientThatPyTorchGivesIt) {
  EXPECT_TRUE(holds(gradient_of(relu, {0}), {0}));
  EXPECT_TRUE(holds(gradient_of(abs, {0}), {0}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return leaky_relu(x, 0.25); }, {0}), {0.25}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return clamp(x, 1, 2); }, {0, 1, 2, 3}), {0, 1, 1, 0}));
}

TEST(Tie, SharesTheGradientWhereNoIndexIsReturned) {
  EXPECT_TRUE(holds(gradient_of([](X x) { return maximum(x, 1); }, {0, 1, 2}), {0, 0.5, 1}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return minimum(1, x); }, {0, 1, 2}), {1, 0.5, 0}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return max(x); }, {3, 1, 3}), {0.5, 0, 0.5}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return amin(x, 0); }, {1, 1, 3}), {0.5, 0.5, 0}));
  EXPECT_TRUE(
      holds(gradient_of([](X x) { return scatter(x, 0, int64s({0, 0, 1}), 3, Aggregate::max); },
                        {0, 0, 0}),
            {0.5, 0.5, 1}));
}

TEST(Tie, GivesTheGradientToTheIndexThatIsReturned) {
  EXPECT_TRUE(holds(gradient_of([](X x) { return max(x, 0).values; }, {1, 3, 3}), {0, 1, 0}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return topk(x, 2).values; }, {3, 3, 3}), {1, 1, 0}));
}

TEST(Sigmoid, SaturatesWithoutNan) {
  const Tensor x = track(floats({-90, 0, 90}));
  for (const auto& [y, dx] : values_and_gradients(x, [&] { return sigmoid(x); })) {
    EXPECT_TRUE(is_close(y, {0, 0.5, 1}));
    EXPECT_TRUE(is_close(dx, {0, 0.25, 0}));
  }
}

TEST(Activation, HasAFiniteGradientFarFromZero) {
  EXPECT_TRUE(is_close(gradient_of(tanh, {-200, 200}), {0, 0}));
  EXPECT_TRUE(is_close(gradient_of(softplus, {-200, 200}), {0, 1}));
  EXPECT_TRUE(is_close(gradient_of(silu, {-200, 200}), {0, 1}));
  EXPECT_TRUE(is_close(gradient_of(gelu, {-200, 200}), {0, 1}));
  EXPECT_TRUE(is_close(gradient_of([](X x) { return elu(x); }, {-200, 200}), {0, 1}));
}

TEST(Pow, HasNoNanGradientAtABaseOfZero) {
  EXPECT_TRUE(holds(gradient_of([](X x) { return pow(x, 0); }, {0}), {0}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return pow(x, floats({0, 1, 2})); }, {0}), {1}));
  EXPECT_TRUE(holds(gradient_of([](X x) { return pow(floats({0}), x); }, {0, 2}), {0, 0}));
}

TEST(Stddev, HasAZeroGradientWhereAllValuesAreEqual) {
  EXPECT_TRUE(holds(gradient_of([](X x) { return stddev(x); }, {5, 5, 5}), {0, 0, 0}));
}

TEST(Softmax, SendsNoGradientToAMaskedClass) {
  EXPECT_TRUE(
      is_close(gradient_of([](X x) { return softmax(x)[0]; }, {0, -kInf, 0}), {0.25, 0, -0.25}));
}

TEST(Gather, AddsTheGradientsOfARepeatedIndex) {
  const Tensor x = track(floats({0.1f}));
  const Tensor index = int64s({0, 0});
  const Tensor dy = floats({0.2f, 0.3f});
  const auto gradient = [&] { return backward(gather(x, 0, index), {.gradient = dy})[x]; };
  for (const Tensor& dx : eager_and_replayed(gradient)) EXPECT_TRUE(is_close(dx, {0.5}));
}

TEST(Scatter, FindsTheLargestOfNegativeValues) {
  const Tensor x = track(floats({-0.1f, -0.2f, -0.3f}));
  const Tensor index = int64s({0, 1, 0});
  const auto largest = [&] { return scatter(x, 0, index, 2, Aggregate::max); };
  for (const auto& [y, dx] : values_and_gradients(x, largest)) {
    EXPECT_TRUE(is_close(y, {-0.1, -0.2}));
    EXPECT_TRUE(holds(dx, {1, 1, 0}));
  }
}

}  // namespace
}  // namespace reprise::test
