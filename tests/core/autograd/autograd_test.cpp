// The engine behind `backward`. The gradients of single ops are in the op table.
#include <thread>

#include "support/testing.h"

namespace reprise::test {
namespace {

class Autograd : public testing::Test {
 protected:
  const Tensor x = track(floats({1, 2}));
};

TEST_F(Autograd, AddsUpEveryPathToALeaf) {
  const Tensor shared = x * x;
  EXPECT_TRUE(holds(backward(sum(shared * x + shared + x)) [x], { 6, 17 }));
}

TEST_F(Autograd, KeepsGradientsApartThatStartedAsOneTensor) {
  // Addition hands the same dy to both sides, so adding to one in place would spoil the other.
  const Tensor other = track(floats({3, 4}));
  const Tensor early = x * 5;
  const Gradients gradients = backward(sum(early + (x + other) * 2));
  EXPECT_TRUE(holds(gradients[x], {7, 7}));
  EXPECT_TRUE(holds(gradients[other], {2, 2}));
}

TEST_F(Autograd, GivesGradientsOnlyToLeavesThatItReaches) {
  const Tensor unused = track(floats({3}));
  const Tensor constant = floats({3, 4});
  const Gradients gradients = backward(sum(x * constant));
  EXPECT_EQ(gradients.size(), 1U);
  EXPECT_TRUE(gradients.contains(x));
  EXPECT_FALSE(gradients.contains(unused));
  EXPECT_FALSE(gradients.contains(constant));
  EXPECT_FALSE(gradients[x].requires_grad());
  EXPECT_TRUE(throws([&] { gradients[unused]; }, {"[1]: the loss does not depend on it"}));
}

TEST_F(Autograd, StopsAtDetachComparisonsAndIntegers) {
  EXPECT_TRUE(holds(backward(sum(x * x.detach())) [x], { 1, 2 }));
  EXPECT_FALSE((x > 1).requires_grad());
  EXPECT_FALSE(x.to(DType::int64).requires_grad());
  EXPECT_FALSE(max(x, 0).indices.requires_grad());
}

TEST_F(Autograd, NeedsTheGradientOfAResultWithSeveralElements) {
  EXPECT_TRUE(holds(backward(x * x, {.gradient = floats({10, 100})})[x], {20, 400}));
  EXPECT_TRUE(
      throws([&] { return backward(x * x); }, {"backward: the loss has shape [2]", ".gradient"}));
  EXPECT_TRUE(throws([&] { return backward(x * x, {.gradient = counting({3})}); },
                     {"backward", "[2]", "[3]"}));
}

TEST_F(Autograd, RefusesALossThatDependsOnNoLeaf) {
  EXPECT_TRUE(throws([&] { return backward(sum(x.detach())); },
                     {"backward: the loss depends on no parameter"}));
}

TEST_F(Autograd, PassesThroughAnOpAgainOnlyIfTheGraphWasRetained) {
  const Tensor loss = sum(x * x);
  EXPECT_TRUE(holds(backward(loss, {.retain_graph = true})[x], {2, 4}));
  EXPECT_TRUE(holds(backward(loss)[x], {2, 4}));
  EXPECT_TRUE(throws([&] { return backward(loss); }, {"backward", "retain_graph"}));
}

TEST_F(Autograd, ThrowsIfASavedTensorWasOverwritten) {
  const Tensor factor = floats({3, 4});
  const Tensor loss = sum(x * factor);
  assign(factor, 0);
  EXPECT_TRUE(throws([&] { return backward(loss); }, {"multiply", "overwritten"}));
}

TEST_F(Autograd, ThrowsIfASliceOfASavedResultWasOverwritten) {
  const Tensor y = exp(x);
  assign(slice(y, 0, 1), 0);
  EXPECT_TRUE(throws([&] { return backward(sum(y)); }, {"exp", "overwritten"}));
}

TEST_F(Autograd, ThrowsIfACompiledStepOverwritesWhatItSaved) {
  auto step = compile([&] {
    const Tensor y = exp(x);
    assign(slice(y, 0, 1), 0);
    return backward(sum(y))[x];
  });
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(throws([&] { step(); }, {"exp", "overwritten"}));
}

TEST_F(Autograd, ThrowsIfASavedTensorWasLentForWriting) {
  const Tensor on_cpu = track(tensor({1.f}));
  const Tensor loss = square(on_cpu);
  EXPECT_EQ(on_cpu.span<const float>()[0], 1);
  EXPECT_TRUE(holds(backward(loss, {.retain_graph = true})[on_cpu], {2}));
  on_cpu.span<float>()[0] = 5;
  EXPECT_TRUE(throws([&] { return backward(loss); }, {"square", "overwritten"}));
}

TEST_F(Autograd, AllowsOverwritingWhatNoGradientReads) {
  const Tensor term = floats({3, 4});
  const Tensor loss = sum(x + term);
  assign(term, 0);
  EXPECT_TRUE(holds(backward(loss)[x], {1, 1}));
}

TEST_F(Autograd, WorksOnAnotherThreadThanTheForwardPass) {
  const Tensor loss = sum(x * x);
  Tensor gradient;
  std::thread([&] { gradient = backward(loss)[x]; }).join();
  EXPECT_TRUE(holds(gradient, {2, 4}));
}

/// The depth is the engine's business and not a device's, so the emulator is spared it.
Tensor tracked_one() { return track(is_emulated() ? tensor(1.f) : floats({1}, {})); }

Tensor add_one_200000_times(Tensor y) {
  for (int i = 0; i < 200'000; ++i) y = y + 1;
  return y;
}

TEST(LongChain, IsDifferentiatedWithoutRecursion) {
  const Tensor x = tracked_one();
  const Tensor y = add_one_200000_times(x);
  EXPECT_EQ(y.item(), 200'001);
  EXPECT_EQ(backward(y)[x].item(), 1);
}

TEST(LongChain, IsDroppedWithoutRecursion) {
  EXPECT_EQ(add_one_200000_times(tracked_one()).item(), 200'001);
}

TEST(LongChain, IsDroppedWithoutRecursionThoughEachOpSavedItsInput) {
  Tensor y = tracked_one();
  for (int i = 0; i < 200'000; ++i) y = y * y;
  EXPECT_EQ(y.item(), 1);
}

TEST_F(Autograd, GradientsAccumulateAndScale) {
  const Tensor other = track(floats({3}));
  Gradients total = backward(sum(x * x));
  const Gradients more = backward(sum(x * other));
  total += more;
  total *= 0.5;
  total *= floats({4}, {});
  EXPECT_TRUE(holds(total[x], {10, 14}));
  EXPECT_TRUE(holds(total[other], {6}));
  EXPECT_TRUE(holds(more[other], {3}));
  EXPECT_EQ(total.values().size(), 2U);
}

TEST_F(Autograd, GradientsCanBeReplacedByOnesOfTheSameShape) {
  Gradients gradients = backward(sum(x));
  gradients.set(x, floats({8, 9}));
  EXPECT_TRUE(holds(gradients[x], {8, 9}));
  EXPECT_TRUE(throws([&] { gradients.set(x, counting({3})); }, {"[2]", "[3]"}));
}

TEST_F(Autograd, RecordsNothingUnderNoGrad) {
  {
    const NoGrad off;
    EXPECT_FALSE(is_grad_enabled());
    {
      const NoGrad on_again(false);
      EXPECT_TRUE((x * 2).requires_grad());
    }
    EXPECT_FALSE((x * 2).requires_grad());
    EXPECT_FALSE(reshape(x, {2, 1}).requires_grad());
  }
  EXPECT_TRUE((x * 2).requires_grad());
}

TEST_F(Autograd, StillRecordsInEvaluationMode) {
  const EvalMode evaluation;
  EXPECT_FALSE(is_training());
  EXPECT_TRUE(holds(backward(sum(dropout(x, 0.5))) [x], { 1, 1 }));
  const EvalMode training_again(false);
  EXPECT_TRUE(is_training());
}

TEST(Modes, AreLocalToTheThread) {
  const NoGrad no_grad;
  const EvalMode evaluation;
  std::thread([] {
    const TrainMode training;
    EXPECT_TRUE(is_grad_enabled() && is_training());
  }).join();
  EXPECT_FALSE(is_grad_enabled() || is_training());
}

}  // namespace
}  // namespace reprise::test
