// An update rule that is written outside the library gets all that the built-in ones have.
#include <cmath>

#include "../../../examples/custom_optimizer/lion.h"
#include "reprise/nn/checkpoint.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

struct TwoWeights {
  Parameter a{tensor({1.f, -2.f}).to(test_device())};
  Parameter b{tensor({3.f}).to(test_device())};
  REPRISE_FIELDS(a, b)

  Tensor loss() const { return sum(a * a) + sum(b * b); }
};

double falling_rate(std::int64_t step) { return 0.8 / static_cast<double>(1 + step); }

nn::Optimizer lion_for(const TwoWeights& model) {
  return {model,
          Lion{},
          {.lr = nn::Schedule(falling_rate),
           .groups = {{.parameters = model.b, .lr = 0.5, .weight_decay = 0.1}}}};
}

/// Lion on the loss w^2, in float64.
double lion_by_hand(double weight, int steps, double (*rate)(std::int64_t), double decay) {
  double momentum = 0;
  for (int step = 0; step < steps; ++step) {
    const double direction = std::copysign(1.0, 0.9 * momentum + 0.1 * 2 * weight);
    momentum = 0.99 * momentum + 0.01 * 2 * weight;
    weight -= rate(step) * (direction + decay * weight);
  }
  return weight;
}

void expect_lions_weights(const TwoWeights& model, int steps) {
  EXPECT_TRUE(is_close(model.a.value(), {lion_by_hand(1, steps, falling_rate, 0),
                                         lion_by_hand(-2, steps, falling_rate, 0)}));
  EXPECT_TRUE(
      is_close(model.b.value(), {lion_by_hand(3, steps, [](std::int64_t) { return 0.5; }, 0.1)}));
}

TEST(UserRule, FollowsItsGroupsAndSchedulesEagerOrCompiled) {
  for (const CompileOptions options : {CompileOptions{.enabled = false}, CompileOptions{},
                                       CompileOptions{.assume_static = true}}) {
    TwoWeights model;
    nn::Optimizer lion = lion_for(model);
    auto step = compile([&] { lion.update(backward(model.loss())); }, options);
    for (int i = 0; i < 9; ++i) step();
    expect_lions_weights(model, 9);
    EXPECT_EQ(lion.steps(), 9);
    EXPECT_EQ(step.stats().replays > 5, options.enabled);
  }
}

TEST(UserRule, ResumesFromACheckpoint) {
  const TemporaryFolder folder;
  for (const bool resumes : {false, true}) {
    TwoWeights model;
    nn::Optimizer lion = lion_for(model);
    nn::Checkpoint checkpoint;
    checkpoint.add_model("model", model).add("lion", lion);
    if (resumes) checkpoint.load(folder / "saved");
    for (int i = 0; i < 4; ++i) lion.update(backward(model.loss()));
    checkpoint.save(folder / "saved");
    expect_lions_weights(model, resumes ? 8 : 4);
  }
  EXPECT_TRUE(load_tensors(folder / "saved").contains("lion/0.a.exp_avg"));
}

TEST(UserRule, TrainsAPrunedLayerAlikeMaskedOrSparse) {
  std::vector<Tensor> weights;
  for (const bool is_sparse : {false, true}) {
    manual_seed(1);
    nn::Linear layer(6, 4);
    const Tensor x = randn({5, 6}).to(test_device());
    nn::move_to(layer, test_device());
    nn::Optimizer lion(layer, Lion{}, {.lr = 0.01});
    for (int i = 0; i < 4; ++i) {
      if (i == 1) nn::prune(layer, 0.5);
      if (i == 2 && is_sparse) nn::to_sparse(layer, {.always = true});
      lion.update(backward(sum(tanh(layer(x)))));
    }
    weights.push_back(layer.weight.value());
    EXPECT_EQ(sum(weights.back() != 0).item<std::int64_t>(), 12);
  }
  EXPECT_TRUE(is_close(weights[0], weights[1]));
}

TEST(UserRule, ThatReturnsAnotherShapeIsNamed) {
  struct Summing : nn::UpdateRule {
    const char* name() const override { return "summing"; }
    Tensor update(const nn::ParameterUpdate& p) const override { return sum(p.weight); }
  };
  TwoWeights model;
  nn::Optimizer optimizer(model, Summing{});
  EXPECT_TRUE(throws([&] { optimizer.update(backward(model.loss())); }, {"summing", "not []"}));
}

}  // namespace
}  // namespace reprise::test
