// Training under `compile`, and what may happen to a model between two replays.
#include "nn/classifier.h"

namespace reprise::test {
namespace {

TEST(CompiledTraining, FiftyStepsEqualFiftyEagerOnesBitForBit) {
  set_deterministic(true);
  const TensorMap eager = train_classifier(1, 50, {.enabled = false});
  expect_same_bits(train_classifier(1, 50, {}), eager);
  expect_same_bits(train_classifier(1, 50, {.assume_static = true}), eager);

  const Tensor& losses = eager.at("losses");
  EXPECT_LT(mean(slice(losses, 0, -10)).item(), 0.6 * losses[0].item());
}

TEST(CompiledTraining, OnTheGpuFollowsTheCpu) {
  REPRISE_SKIP_WITHOUT_GPU();
  const auto losses_on = [](Device device) {
    manual_seed(1);
    Classifier run;
    nn::move_to(run.model, device);
    auto step = compile([&](const Tensor& x) { return run.step(x); });
    std::vector<Tensor> losses(8);
    for (Tensor& loss : losses) loss = step(Classifier::batch().to(device));
    return stack(losses);
  };
  EXPECT_TRUE(is_close(losses_on(test_device()), losses_on(Device::cpu()), {.relative = 1e-4}));
}

struct TwoWeights {
  Parameter a{floats({0})};
  Parameter b{floats({0})};
  REPRISE_FIELDS(a, b)
};

/// Two weights whose gradients are always 1, under plain SGD with a rate of 1.
class BetweenReplays : public testing::TestWithParam<bool> {
 protected:
  BetweenReplays() { take_steps(4); }

  void take_steps(int count) {
    for (int i = 0; i < count; ++i) step();
  }

  TwoWeights model;
  nn::Sgd sgd{model, {.lr = 1}};
  Compiled<std::function<void()>> step{[this] { sgd.update(backward(model.a + model.b)); },
                                       {.assume_static = GetParam()}};
};

INSTANTIATE_TEST_SUITE_P(, BetweenReplays, testing::Bool(),
                         [](const auto& named) { return named.param ? "Static" : "Traced"; });

TEST_P(BetweenReplays, TheOptimizerCountsEachStepOnce) {
  take_steps(16);
  EXPECT_EQ(sgd.steps(), 20);
  EXPECT_TRUE(holds(model.a, {-20}));
  EXPECT_EQ(step.stats().replays, 18);
}

TEST_P(BetweenReplays, ANewRateTakesEffectAtOnce) {
  sgd.set_lr(10);
  take_steps(1);
  EXPECT_TRUE(holds(model.a, {-14}));
  EXPECT_EQ(step.stats().why_eager, "");
}

TEST_P(BetweenReplays, FreezingAndThawingTakeEffectAtOnce) {
  nn::freeze(model.b);
  take_steps(5);
  EXPECT_TRUE(holds(model.b, {-4}));
  nn::unfreeze(model);
  take_steps(5);
  EXPECT_TRUE(holds(model.a, {-14}));
  EXPECT_TRUE(holds(model.b, {-9}));
  EXPECT_EQ(step.stats().why_eager, "");
}

TEST_P(BetweenReplays, LoadedWeightsAreTheOnesTrained) {
  nn::load_state_dict(model, {{"a", tensor({100.f})}, {"b", tensor({200.f})}});
  take_steps(5);
  EXPECT_TRUE(holds(model.a, {95}));
  EXPECT_TRUE(holds(model.b, {195}));
  EXPECT_EQ(step.stats().why_eager, "");
}

TEST_P(BetweenReplays, AMovedModelIsTheOneTrained) {
  REPRISE_SKIP_WITHOUT_GPU();
  nn::move_to(model, Device::cpu());
  take_steps(5);
  EXPECT_TRUE(holds(model.a, {-9}));
  nn::move_to(model, test_device());
  take_steps(5);
  EXPECT_TRUE(holds(model.a, {-14}));
  EXPECT_EQ(step.stats().why_eager, "");
}

TEST_P(BetweenReplays, EagerStepsCanBeMixedIn) {
  sgd.update(backward(model.a * 10));
  take_steps(1);
  EXPECT_TRUE(holds(model.a, {-15}));
  EXPECT_EQ(sgd.steps(), 6);
}

TEST(CompiledAdam, TakesEachReplaysOwnRate) {
  const Parameter w(floats({1}));
  nn::Adam adam(w, {.lr = nn::piecewise_constant({{0, 0}, {2, 0.1}, {3, 0.01}, {4, 0}})});
  auto step = compile([&] { adam.update(backward(sum(w))); });
  for (const double expected : {1.0, 1.0, 0.9, 0.89, 0.89}) {
    step();
    EXPECT_TRUE(is_close(w, {expected}));
  }
  EXPECT_EQ(step.stats().replays, 3);
}

TEST(CompiledTraining, SeesTheOptimizersCountAndMaySetItsRate) {
  const Parameter w(floats({0}));
  nn::Sgd sgd(w, {.lr = 1});
  auto step = compile([&] {
    sgd.update(backward(sum(w)));
    if (sgd.steps() % 10 == 0) sgd.set_lr(sgd.lr() / 2);
  });
  for (int i = 0; i < 30; ++i) step();
  EXPECT_TRUE(holds(w, {-17.5}));
  EXPECT_EQ(step.stats().replays, 28);
}

TEST(CompiledTraining, GoesOnAfterABadLabelAsEagerTrainingDoes) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "A GPU reports a bad label after the step.";
  const auto train = [](const CompileOptions& options) {
    manual_seed(0);
    const Parameter w(randn({2, 3}));
    nn::Adam adam(w, {.lr = 0.1});
    int call = 0;
    auto step = compile(
        [&](const Tensor& labels) {
          const Tensor loss = cross_entropy(dropout(w, 0.2), labels);
          adam.update(backward(loss + sum(w * rand_like(w))));
          if (!options.assume_static && call == 8) assign(w, 0);  // So it fails while catching up.
        },
        options);
    for (call = 1; call <= 12; ++call) {
      if (call % 4 != 0) {
        step(int64s({0, 1}));
      } else {
        EXPECT_TRUE(throws([&] { step(int64s({0, 3})); }, {"the index 3"}));
      }
    }
    EXPECT_EQ(adam.steps(), 9);
    return w.value();
  };
  for (const bool is_static : {false, true}) {
    EXPECT_TRUE(same_bits(train({.assume_static = is_static}),
                          train({.enabled = false, .assume_static = is_static})));
  }
}

TEST(CompiledTraining, AKeptTensorThatAFailedReplayNeverComputedThrowsWhenUsed) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "A GPU reports a bad label after the step.";
  const Tensor logits = counting({1, 3});
  Tensor loss;
  auto step = compile([&](const Tensor& label) { loss = cross_entropy(logits, label); });
  for (int i = 0; i < 3; ++i) step(int64s({0}));
  EXPECT_TRUE(throws([&] { step(int64s({3})); }, {"the index 3"}));
  EXPECT_TRUE(throws([&] { loss.item(); }, {"item: this tensor has no values"}));
  EXPECT_TRUE(throws([&] { return loss + 1; }, {"add: this tensor has no values"}));
}

TEST(CompiledTraining, UsesALayerThatHasReplacedOneThatStillLives) {
  const NoGrad no_grad;
  nn::Linear head(4, 3);
  nn::move_to(head, test_device());
  const nn::Adam adam(head);
  const Tensor x = counting({2, 4});
  auto predict = compile([&] { return head(x); });
  for (const std::int64_t outputs : {3, 7}) {
    for (int i = 0; i < 4; ++i) predict();
    head = nn::Linear(4, outputs);
    nn::move_to(head, test_device());
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(same_bits(predict(), head(x)));
  }
}

TEST(CompiledTraining, AccumulatesGradientsWithinAStep) {
  const Parameter w(floats({0}));
  nn::Sgd sgd(w, {.lr = 1});
  auto step = compile([&](const Tensor& batch) {
    Gradients total;
    for (const Tensor& part : split(batch, 1)) total += backward(w * part);
    total *= 0.5;
    sgd.update(total);
  });
  for (int i = 0; i < 5; ++i) step(floats({1, 3}));
  EXPECT_TRUE(holds(w, {-10}));
  EXPECT_EQ(step.stats().replays, 3);
}

}  // namespace
}  // namespace reprise::test
