// Optimizers, schedules and clipping.
#include <cmath>

#include "reprise/nn/nn.h"
#include "support/pytorch_fixture.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using MakeOptimizer = nn::Optimizer (*)(const nn::Sequential&);
using Mlp = const nn::Sequential&;

void expect_pytorchs_training(const char* run, MakeOptimizer make_optimizer,
                              double max_norm = HUGE_VAL) {
  const PyTorchFixture fixture("mlp");
  for (const Mode mode : {Mode::eager, Mode::compiled}) {
    nn::Sequential model{nn::Linear(5, 8), nn::Tanh{}, nn::Linear(8, 3)};
    fixture.initialize(model);
    nn::Optimizer optimizer = make_optimizer(model);
    fixture.expect_training(run, model, mode, [&](Gradients& gradients) {
      Tensor loss = mse_loss(model(fixture["x"]), fixture["target"]);
      gradients = backward(loss);
      if (std::isfinite(max_norm)) nn::clip_grad_norm(gradients, max_norm);
      optimizer.update(gradients);
      return loss;
    });
  }
}

TEST(Sgd, MatchesPyTorch) {
  expect_pytorchs_training("sgd", [](Mlp model) -> nn::Optimizer {
    return nn::Sgd(model, {.lr = 0.1, .weight_decay = 0.01});
  });
}

TEST(Sgd, MatchesPyTorchWithMomentum) {
  expect_pytorchs_training("momentum", [](Mlp model) -> nn::Optimizer {
    return nn::Sgd(model, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01});
  });
}

TEST(Sgd, MatchesPyTorchWithNesterovsMomentum) {
  expect_pytorchs_training("nesterov", [](Mlp model) -> nn::Optimizer {
    return nn::Sgd(model, {.lr = 0.1, .momentum = 0.9, .nesterov = true, .weight_decay = 0.01});
  });
}

TEST(Sgd, MatchesPyTorchWithDampening) {
  expect_pytorchs_training("dampening", [](Mlp model) -> nn::Optimizer {
    return nn::Sgd(model, {.lr = 0.1, .momentum = 0.9, .dampening = 0.3});
  });
}

TEST(Adam, MatchesPyTorch) {
  expect_pytorchs_training("adam", [](Mlp model) -> nn::Optimizer {
    return nn::Adam(model,
                    {.lr = 0.05, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-3, .weight_decay = 0.1});
  });
}

TEST(AdamW, MatchesPyTorch) {
  expect_pytorchs_training(
      "adamw", [](Mlp model) -> nn::Optimizer { return nn::AdamW(model, {.lr = 0.05}); });
}

TEST(Clipping, MatchesPyTorch) {
  expect_pytorchs_training(
      "clipping", [](Mlp model) -> nn::Optimizer { return nn::Sgd(model, {.lr = 0.1}); }, 0.25);
}

class Optimizing : public testing::Test {
 protected:
  struct {
    Parameter a{floats({1})};
    Parameter b{floats({1})};
    REPRISE_FIELDS(a, b)
  } model;
  const Parameter outsider{floats({1, 1, 1})};

  /// Both are 1.
  Gradients gradients() const { return backward(model.a + model.b); }
};

TEST_F(Optimizing, GivesAGroupItsOwnRateOrDecayAndTheRestOfTheDefaults) {
  nn::Sgd sgd(model, {.lr = 0.5,
                      .weight_decay = 2,
                      .groups = {{.parameters = model.a, .lr = 0.25},
                                 {.parameters = model.b, .weight_decay = 0}}});
  sgd.update(gradients());
  EXPECT_TRUE(holds(model.a, {0.25}));
  EXPECT_TRUE(holds(model.b, {0.5}));
}

TEST_F(Optimizing, RefusesGroupsThatOverlapOrLieOutsideTheModel) {
  EXPECT_TRUE(throws([&] { nn::Sgd(model, {.groups = {{model}, {model.b}}}); },
                     {"groups[1] is already in an earlier group"}));
  EXPECT_TRUE(throws([&] { nn::Adam(model, {.groups = {{outsider}}}); },
                     {"groups[0] is not in the model"}));
}

TEST_F(Optimizing, RefusesImpossibleSettings) {
  EXPECT_TRUE(
      throws([&] { nn::Sgd(model, {.nesterov = true}); }, {"sgd: nesterov needs a momentum"}));
  EXPECT_TRUE(throws([&] { nn::Adam(model, {.beta2 = 1}); }, {"adam: beta2 is 1"}));
  EXPECT_TRUE(
      throws([&] { nn::Sgd(model, {.lr = -1}).update(gradients()); }, {"the learning rate is -1"}));
  EXPECT_TRUE(throws([] { nn::Adam(nn::Relu{}); }, {"no parameters"}));
}

TEST_F(Optimizing, ThrowsOnAParameterThatItWasNeverGivenAndUpdatesNothing) {
  nn::Sgd sgd(model, {.lr = 1});
  EXPECT_TRUE(
      throws([&] { sgd.update(backward(sum(model.a * outsider))); }, {"[3]", "REPRISE_FIELDS"}));
  EXPECT_TRUE(holds(model.a, {1}));
  EXPECT_EQ(sgd.steps(), 0);
}

TEST_F(Optimizing, SharesAModelWithAnotherOptimizerOnRequest) {
  const Gradients both = gradients();
  nn::Sgd(model.a, {.lr = 1}).update(both, {.ignore_other_parameters = true});
  EXPECT_TRUE(holds(model.a, {0}));
  EXPECT_TRUE(holds(model.b, {1}));
}

TEST_F(Optimizing, IgnoresTheGradientOfATrackedInput) {
  nn::Sgd(model, {.lr = 1}).update(backward(model.a * track(floats({3}))));
  EXPECT_TRUE(holds(model.a, {-2}));
}

TEST_F(Optimizing, SkipsAParameterWithNoGradientDecayAndStepCountIncluded) {
  nn::AdamW adam(model, {.lr = 0.1, .weight_decay = 0.5});
  for (int i = 0; i < 3; ++i) adam.update(backward(model.a));
  EXPECT_TRUE(holds(model.b, {1}));
  adam.update(gradients());
  EXPECT_TRUE(is_close(model.b, {0.95 - 0.1}));  // A first step is as long as the rate.
}

TEST_F(Optimizing, CountsAsOverwritingTheWeights) {
  const Tensor stale = model.a * model.b;
  nn::Sgd(model).update(gradients());
  EXPECT_TRUE(throws([&] { return backward(stale); }, {"overwritten"}));
}

TEST_F(Optimizing, FollowsItsSchedule) {
  nn::Sgd sgd(model, {.lr = [](std::int64_t step) { return static_cast<double>(step + 1); }});
  for (int i = 0; i < 3; ++i) sgd.update(gradients());
  EXPECT_TRUE(holds(model.a, {1 - 6}));
  EXPECT_EQ(sgd.steps(), 3);
  EXPECT_EQ(sgd.lr(), 4);
}

TEST_F(Optimizing, TakesItsStateAlongWhenTheModelMoves) {
  REPRISE_SKIP_WITHOUT_GPU();
  nn::Sgd sgd(model, {.lr = 1, .momentum = 0.5});
  sgd.update(gradients());
  nn::move_to(model, Device::cpu());
  sgd.update(gradients());
  EXPECT_TRUE(holds(model.a, {1 - 1 - 1.5}));
}

TEST(Optimizer, MatchesAGradientToAWeightOfAnotherLayout) {
  const Parameter weight(transpose(filled({2, 3}, 0)));
  nn::Sgd(weight, {.lr = 1}).update(backward(sum(weight * counting({3, 2}))));
  EXPECT_TRUE(holds(weight, {0, -1, -2, -3, -4, -5}));
}

TEST(Optimizer, UpdatesManyTensorsOfAnySizeInOneLaunch) {
  set_num_threads(3);
  std::vector<Parameter> weights;
  weights.reserve(151);
  for (int size = 0; size < 150; ++size) weights.emplace_back(counting({size}));
  weights.emplace_back(counting({is_emulated() ? 5'001 : 100'001}));
  Gradients gradients;
  for (const Parameter& weight : weights) gradients.set(weight, weight.value() * 2);

  nn::Sgd sgd(weights, {.lr = 1});
  const Profiler profiler;
  sgd.update(gradients);
  ASSERT_EQ(profiler.profile().ops.size(), 1U);
  EXPECT_EQ(profiler.profile().ops[0].calls, 1);
  for (const Parameter& weight : weights) {
    EXPECT_TRUE(is_close(weight, -counting(weight.shape()), {0, 0}));
  }
}

TEST(Clipping, ReturnsTheGlobalNormAndScalesOnlyAboveTheLimit) {
  const Parameter a(floats({0}));
  const Parameter b(floats({0}));
  Gradients gradients = backward(3 * a + 4 * b);
  EXPECT_TRUE(is_close(nn::clip_grad_norm(gradients, 10), {5}));
  EXPECT_TRUE(holds(gradients[a], {3}));
  EXPECT_TRUE(is_close(nn::clip_grad_norm(gradients, 1), {5}));
  EXPECT_TRUE(is_close(gradients[b], {0.8}));
}

TEST(Clipping, ScalesAGradientThatTwoParametersShareOnce) {
  const Parameter a(floats({0, 0}));
  const Parameter b(floats({0, 0}));
  Gradients gradients = backward(sum(a + b));
  nn::clip_grad_norm(gradients, 1);
  EXPECT_TRUE(is_close(gradients[a], {0.5, 0.5}));
  EXPECT_TRUE(is_close(gradients[b], {0.5, 0.5}));
}

void expect_rates(const nn::Schedule& schedule, std::initializer_list<double> rates) {
  std::int64_t step = 0;
  for (const double rate : rates) {
    EXPECT_NEAR(schedule(step), rate, 1e-12) << "at step " << step;
    ++step;
  }
}

TEST(Schedule, CosineFallsAndThenStays) { expect_rates(nn::cosine(5, 3, 1), {5, 4, 2, 1, 1, 1}); }

TEST(Schedule, DecaysInStepsOrSmoothly) {
  expect_rates(nn::step_decay(8, 2, 0.5), {8, 8, 4, 4, 2});
  expect_rates(nn::exponential_decay(8, 0.5), {8, 4, 2});
  expect_rates(nn::piecewise_constant({{0, 3}, {2, 7}}), {3, 3, 7, 7});
}

TEST(Schedule, RefusesWhatWouldLeaveAStepWithoutARate) {
  EXPECT_TRUE(throws([] { nn::cosine(1, 0); }, {"cosine: the number of steps is 0"}));
  EXPECT_TRUE(throws([] { nn::step_decay(1, 0); }, {"step_decay: the interval is 0"}));
  EXPECT_TRUE(throws([] { nn::piecewise_constant({}); }, {"piecewise_constant", "step 0"}));
  EXPECT_TRUE(throws([] { nn::piecewise_constant({{5, 1}}); }, {"piecewise_constant", "step 0"}));
}

class SetLr : public testing::Test {
 protected:
  nn::Sgd with_rates(nn::Schedule main, nn::Schedule own) const {
    return nn::Sgd({plain, grouped}, {.lr = std::move(main),
                                      .groups = {{.parameters = grouped, .lr = std::move(own)}}});
  }

  /// How far one update moves each parameter.
  Tensor steps_of(nn::Sgd& sgd) const {
    const Tensor before = cat({plain.value(), grouped.value()});
    sgd.update(backward(plain + grouped));
    return before - cat({plain.value(), grouped.value()});
  }

  const Parameter plain{floats({0})}, grouped{floats({0})};
};

TEST_F(SetLr, ScalesAGroupsRateInProportionEvenAfterZero) {
  nn::Sgd sgd = with_rates(2, 8);
  for (const double lr : {1.0, 0.0, 0.5}) {
    sgd.set_lr(lr);
    EXPECT_TRUE(is_close(steps_of(sgd), {lr, 4 * lr}));
  }
}

TEST_F(SetLr, ScalesAGroupsOwnSchedule) {
  nn::Sgd sgd = with_rates(2, nn::exponential_decay(8, 0.5));
  sgd.set_lr(1);
  EXPECT_TRUE(is_close(steps_of(sgd), {1, 4}));
  EXPECT_TRUE(is_close(steps_of(sgd), {1, 2}));
}

TEST_F(SetLr, ReplacesTheSchedulesOfAllGroupsThoughTheyHaveEnded) {
  nn::Sgd sgd = with_rates(nn::cosine(2, 1), nn::cosine(8, 1));
  EXPECT_TRUE(is_close(steps_of(sgd), {2, 8}));
  sgd.set_lr(1);
  EXPECT_TRUE(is_close(steps_of(sgd), {1, 4}));
}

TEST_F(SetLr, IsRefusedWhereThereIsNoProportion) {
  nn::Sgd sgd = with_rates(0, 8);
  EXPECT_TRUE(throws([&] { sgd.set_lr(1); }, {"set_lr", "groups[0]", "above 0"}));
  EXPECT_TRUE(is_close(steps_of(sgd), {0, 8}));
}

}  // namespace
}  // namespace reprise::test
