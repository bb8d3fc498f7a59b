// The runoff example's model, windows, scaler, metrics and chart.
#include <cmath>
#include <numeric>

#include "runoff/model.h"
#include "runoff/support/hydrograph.h"
#include "runoff/support/windows.h"
#include "support/pytorch_fixture.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using namespace examples::runoff;

TEST(RunoffModel, TrainsAsInPyTorch) {
  struct Run {
    const char* name;
    Loss loss;
    std::int64_t predicted_days;
    OutputActivation activation = OutputActivation::linear;
  };
  const PyTorchFixture fixture("runoff");
  for (const Run& run : {Run{"nse", Loss::nse, 1}, Run{"mse", Loss::mse, 3},
                         Run{"rmse", Loss::rmse, 3, OutputActivation::softplus}}) {
    const Batch batch{fixture["inputs"], fixture["attributes"],
                      unsqueeze(slice(fixture["observed"], 0, -run.predicted_days), -1),
                      unsqueeze(fixture["spread"], -1)};
    Model model({.inputs = 3, .attributes = 2, .hidden = 6, .activation = run.activation});
    for (const Mode mode : {Mode::eager, Mode::compiled}) {
      fixture.initialize(model);
      nn::Adam adam(model, {.lr = 0.01});
      fixture.expect_training(run.name, model, mode, [&](Gradients& applied) {
        applied = backward(loss_of(model(batch), batch, {run.loss}));
        nn::clip_grad_norm(applied, 0.05);
        return train_step(model, adam, batch, {run.loss, 0.05});
      });
    }
  }
}

TEST(RunoffModel, SetsOnlyTheRecurrentForgetBias) {
  const TensorMap state = nn::state_dict(Model({.inputs = 1, .hidden = 2, .forget_bias = 3}));
  EXPECT_TRUE(holds(state.at("lstm.bias_hh_l0") == 3, {0, 0, 1, 1, 0, 0, 0, 0}));
  EXPECT_TRUE(all(abs(state.at("lstm.bias_ih_l0")) < 1).item<bool>());
}

TEST(RunoffModel, EaLstmFollowsItsEquations) {
  Model model({.inputs = 2, .attributes = 3, .hidden = 4, .cell = Cell::ealstm, .targets = 2});
  nn::move_to(model, test_device());
  TensorMap w = nn::state_dict(model);
  for (auto& [name, x] : w) x = on_device(randn(x.shape()));
  nn::load_state_dict(model, w);
  const Batch batch{on_device(randn({3, 5, 2})), on_device(randn({5, 3})), zeros({1, 5, 2})};
  const Tensor input =
      sigmoid(linear(batch.attributes, w.at("input_gate.weight"), w.at("input_gate.bias")));
  Tensor h = zeros_like(input), c = h;
  for (int day = 0; day < 3; ++day) {
    const auto gates =
        split(matmul(batch.inputs[day], w.at("dynamic_gates.weight_ih")) +
                  matmul(h, w.at("dynamic_gates.weight_hh")) + w.at("dynamic_gates.bias"),
              4, 1);
    c = sigmoid(gates[0]) * c + input * tanh(gates[2]);
    h = sigmoid(gates[1]) * tanh(c);
  }
  EXPECT_TRUE(is_close(model(batch)[0],
                       linear(h, w.at("head.net.0.weight"), w.at("head.net.0.bias")),
                       {1e-4, 1e-5}));
}

TEST(RunoffLoss, WeighsEachTargetsOwnMean) {
  const Batch batch{.observed = on_device(reshape(tensor({2.f, NAN, 4.f, 6.f}), {1, 2, 2})),
                    .spread = on_device(ones({2, 2}))};
  const Tensor simulated = zeros_like(batch.observed);
  EXPECT_TRUE(is_close(loss_of(simulated, batch, {Loss::mse}), {11.5}));
  EXPECT_TRUE(
      is_close(loss_of(simulated, batch, {.loss = Loss::mse, .target_weights = {1, 2}}), {41}));
}

TEST(RunoffLoss, LeavesOutGapsAndIsZeroWithoutObservations) {
  const Tensor simulated = track(on_device(reshape(tensor({1.f, 2.f, 3.f}), {1, 3, 1})));
  Batch batch{.observed = on_device(reshape(tensor({2.f, NAN, 5.f}), {1, 3, 1})),
              .spread = on_device(reshape(tensor({0.9f, 0.9f, 1.9f}), {3, 1}))};
  EXPECT_TRUE(is_close(loss_of(simulated, batch, {Loss::mse}), {1.25}));
  EXPECT_TRUE(
      is_close(backward(loss_of(simulated, batch, {Loss::nse})) [simulated], { -1, 0, -0.5 }));

  batch.observed = full_like(batch.observed, NAN);
  for (const Loss kind : {Loss::nse, Loss::mse, Loss::rmse}) {
    const Tensor loss = loss_of(simulated, batch, {kind});
    EXPECT_TRUE(holds(loss, {0}));
    EXPECT_TRUE(holds(backward(loss)[simulated], {0, 0, 0}));
  }
}

/// Two basins over days 0 to 5, which train on days 2 to 5. A day is its rain and its flow.
Task two_basins() {
  const data::Date start;
  const data::Period days{start, start + 5};
  return {.inputs = {"rain"},
          .targets = {"flow"},
          .attributes = {"area"},
          .basins = {{"a", days, {0, 90, 1, 90, 2, 1, 3, NAN, 4, NAN, 5, 3}, {1}},
                     {"b", days, {6, 90, 7, 90, NAN, 5, 8, 5, 9, 5, 10, 5}, {3}}},
          .train = {"train", {0, 1}, {start + 2, start + 5}}};
}

const Scaler& unscaled() {
  static const Scaler scaler{.inputs = {{"rain"}}, .attributes = {{"area"}}, .targets = {{"flow"}}};
  return scaler;
}

Batch all_of(const Windows& windows) {
  std::vector<std::int64_t> indices(windows.size());
  std::iota(indices.begin(), indices.end(), 0);
  return windows.batch(indices);
}

TEST(RunoffWindows, LeaveOutGapsInTheInputsAndForTrainingInTheFlow) {
  const Task task = two_basins();
  EXPECT_EQ(Windows(task, task.train, unscaled(), {.days = 3}).size(), 5);
  const Batch batch =
      all_of({task, task.train, unscaled(), {.days = 3, .needs_observation = true}});
  EXPECT_TRUE(holds(batch.inputs, {0, 3, 8, 1, 4, 9, 2, 5, 10}));
  EXPECT_TRUE(holds(batch.observed, {1, 3, 5}));
  EXPECT_TRUE(holds(batch.attributes, {1, 1, 3}));
  EXPECT_TRUE(holds(batch.spread, {1, 1, 0}));
}

TEST(RunoffWindows, PredictNoDayOfTheWarmUp) {
  const Task task = two_basins();
  const WindowOptions options{.days = 3, .predicted_days = 2, .needs_observation = true};
  EXPECT_TRUE(
      holds(all_of({task, task.train, unscaled(), options}).observed, {1, NAN, 5, NAN, 3, 5}));
}

TEST(RunoffWindows, FillAShortBatchWithWindowsThatDoNotCount) {
  const Task task = two_basins();
  const Scaler scaler{
      .inputs = {{"rain", 1, 2}}, .attributes = {{"area"}}, .targets = {{"flow", 1, 4}}};
  const Windows windows(task, task.train, scaler, {.days = 3, .batch_size = 2});
  const Batch batch = windows.batch(std::vector<std::int64_t>{4});
  EXPECT_TRUE(holds(batch.inputs, {3.5, 3.5, 4, 4, 4.5, 4.5}));
  EXPECT_TRUE(holds(batch.observed, {1, NAN}));
}

TEST(RunoffScaler, PoolsTheTrainingBasinsAndTakesOnlyInputsFromTheWarmUp) {
  const Scaler scaler = fit_scaler(two_basins(), 2);
  EXPECT_FLOAT_EQ(scaler.inputs[0].mean, 5);
  EXPECT_FLOAT_EQ(scaler.inputs[0].deviation, std::sqrt(10.f));
  EXPECT_FLOAT_EQ(scaler.targets[0].mean, 4);
  EXPECT_FLOAT_EQ(scaler.attributes[0].deviation, std::sqrt(2.f));  // With the divisor n - 1.
}

TEST(RunoffScaler, NamesAColumnThatIsConstantOrMissing) {
  Task task = two_basins();
  task.basins[0].attributes[0] = NAN;
  EXPECT_TRUE(
      throws([&] { Windows(task, task.train, unscaled(), {.days = 3}); }, {"basin a", "\"area\""}));
  task.basins[0].attributes[0] = 3;
  EXPECT_TRUE(throws([&] { fit_scaler(task, 2); }, {"\"area\"", "always 3"}));
  task.train.basins = {1};
  EXPECT_TRUE(throws([&] { fit_scaler(task, 2); }, {"\"flow\"", "always 5"}));
}

TEST(RunoffMetrics, CoverTheDaysOnWhichNeitherSeriesHasAGap) {
  const Agreement agreement(std::vector{1.f, 2.f, NAN, 3.f, 9.f},
                            std::vector{2.f, 6.f, 7.f, 4.f, NAN});
  const std::vector<Metric> metrics = choose_metrics(std::vector<std::string>{"all"});
  const double expected[] = {-8, -0.5, 6, std::sqrt(6), 2, std::sqrt(6), 2, 0.5};
  ASSERT_EQ(metrics.size(), 14);
  for (std::size_t i = 0; i < std::size(expected); ++i) {
    EXPECT_NEAR(metrics[i](agreement), expected[i], 1e-12) << metrics[i].name;
  }
  EXPECT_TRUE(std::isnan(kNse({std::vector{0.1f, 0.1f, 0.1f}, std::vector{1.f, 2.f, 3.f}})));
  EXPECT_EQ(median({4, NAN, 1, 2, 9}), 3);
}

TEST(RunoffMetrics, OfDurationAndPeaksAreNeuralHydrologys) {
  std::vector<float> observed, simulated;
  for (int day = 0; day < 900; ++day) {
    const auto wave = [](double t) { return std::exp(2 * std::sin(t / 19) + std::sin(t / 3.1)); };
    observed.push_back(day % 97 == 0 ? NAN : static_cast<float>(wave(day)));
    simulated.push_back(static_cast<float>(0.9 * wave(day * 1.003) + 0.1));
  }
  const std::vector<Metric> metrics = choose_metrics(std::vector<std::string>{"all"});
  const double expected[] = {-9.7233, -10.0315, 51.3099, 1.3750, 0.3750, 19.2517};
  for (std::size_t i = 0; i < std::size(expected); ++i) {
    EXPECT_NEAR(metrics[8 + i]({observed, simulated}), expected[i], 2e-3) << metrics[8 + i].name;
  }
}

TEST(RunoffHydrograph, BreaksItsLinesAtGapsAndEscapesNames) {
  const Simulation simulation{"<Mill & Beck>",
                              {data::Date(), data::Date() + 4},
                              {0, 6, NAN, 3, 3},
                              {NAN, NAN, NAN, NAN, 0}};
  EXPECT_TRUE(contains(draw_hydrograph(simulation, "flow"),
                       {"&#60;Mill &#38; Beck&#62;", ">1970-01-05<",
                        "d=\"M76.00 364.0h0L323.00 48.0M817.00 206.0h0L1064.00 206.0\"",
                        "id=\"simulated\" d=\"M1064.00 364.0h0\""}));
}

}  // namespace
}  // namespace reprise::test
