// Linear, Sequential and the initialisers.
#include <cmath>
#include <numbers>

#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

/// Of zero-mean weights. Only a uniform distribution stays within sqrt(3) standard deviations.
void expect_spread(const Tensor& weights, double deviation, bool is_uniform) {
  EXPECT_NEAR(mean(weights).item(), 0, 0.05 * deviation);
  EXPECT_NEAR(stddev(weights).item(), deviation, 0.04 * deviation);
  EXPECT_EQ(max(abs(weights)).item() <= 1.7321 * deviation, is_uniform);
}

TEST(Linear, StartsAsPyTorchsDoes) {
  const nn::Linear layer(4, 10'000);
  EXPECT_EQ(layer.weight.shape(), Shape(10'000, 4));
  EXPECT_EQ(layer.bias.shape(), Shape(10'000));
  expect_spread(layer.weight, 0.5 / std::numbers::sqrt3, true);
  expect_spread(layer.bias, 0.5 / std::numbers::sqrt3, true);
}

TEST(Linear, AppliesItsWeightBiasAndActivation) {
  nn::Linear layer(2, 2, {.activation = Activation::relu});
  nn::move_to(layer, test_device());
  assign(layer.weight, floats({1, 2, -3, -4}, {2, 2}));
  assign(layer.bias, 0.5);
  EXPECT_TRUE(holds(layer(floats({10, 100})), {210.5, 0}));
  EXPECT_TRUE(throws([&] { layer(counting({4, 3})); }, {"linear", "[4, 3]", "[2, 2]"}));
}

TEST(Linear, RefusesANegativeSize) {
  EXPECT_TRUE(throws([] { nn::Linear(-1, 2); }, {"Linear", "-1"}));
}

TEST(Sequential, AppliesLayersLambdasAndFunctionsInTurn) {
  nn::Sequential layers{nn::Flatten{}, [](const Tensor& x) { return x - 2; }, nn::Relu{}};
  layers.push_back(square);
  EXPECT_EQ(layers.size(), 4U);
  EXPECT_TRUE(same_bits(layers(counting({1, 2, 3})), floats({0, 0, 0, 1, 4, 9}, {1, 6})));
  EXPECT_TRUE(holds(nn::Sequential()(floats({7})), {7}));
}

TEST(Sequential, HasALayerForEachCommonActivation) {
  const Tensor x = floats({-1, 2});
  const nn::Sequential layers{nn::Gelu{}, nn::Tanh{}, nn::Sigmoid{}};
  EXPECT_TRUE(same_bits(layers(x), sigmoid(tanh(gelu(x)))));
}

TEST(Sequential, NamesItsParametersByPosition) {
  const nn::Sequential model{nn::Linear(1, 1, {.bias = false}), nn::Relu{},
                             nn::Sequential{nn::Dropout{}, nn::Linear(1, 1)}};
  std::vector<std::string> names;
  for (const auto& [name, parameter] : nn::parameters(model)) names.push_back(name);
  EXPECT_EQ(names, (std::vector<std::string>{"0.weight", "2.1.weight", "2.1.bias"}));
}

TEST(Sequential, HandsOutALayerOnlyAsItsOwnType) {
  nn::Sequential model{nn::Relu{}, nn::Dropout{0}};
  model.get<nn::Dropout>(1).p = 1;
  EXPECT_TRUE(holds(model(floats({5})), {0}));
  EXPECT_TRUE(
      throws([&] { model.get<nn::Linear>(1); }, {"Sequential: layer 1 is not of the type"}));
  EXPECT_TRUE(throws([&] { model.get<nn::Relu>(2); }, {"Sequential: there is no layer 2"}));
}

// For the shape [50, 20, 3, 3], fan-in is 180 and fan-out 450.

TEST(Xavier, ScalesByBothFans) {
  const Shape shape{50, 20, 3, 3};
  expect_spread(nn::init::xavier_uniform(shape), std::sqrt(2. / 630), true);
  expect_spread(nn::init::xavier_normal(shape, {.gain = 3}), 3 * std::sqrt(2. / 630), false);
}

TEST(Kaiming, ScalesByTheChosenFan) {
  const Shape shape{50, 20, 3, 3};
  expect_spread(nn::init::kaiming_uniform(shape), std::sqrt(2. / 180), true);
  expect_spread(nn::init::kaiming_normal(shape, {.gain = 1, .fan = nn::init::Fan::out}),
                std::sqrt(1. / 450), false);
}

TEST(Orthogonal, MakesTheShorterSideOrthonormal) {
  const Tensor wide = flatten(nn::init::orthogonal({4, 3, 3}, {.gain = 2}), 1);
  EXPECT_TRUE(is_close(matmul(wide, transpose(wide)), 4 * eye(4), {.absolute = 1e-5}));
  const Tensor tall = nn::init::orthogonal({9, 4});
  EXPECT_TRUE(is_close(matmul(transpose(tall), tall), eye(4), {.absolute = 1e-5}));
}

TEST(Orthogonal, FavoursNeitherSign) {
  float corners = 0;
  for (int i = 0; i < 200; ++i) corners += sign(nn::init::orthogonal({3, 3})[0][0]).item();
  EXPECT_LT(std::abs(corners), 70);
}

TEST(Initialisers, DrawFromTheGeneratorGiven) {
  Generator generator(1);
  nn::init::xavier_uniform({2, 2}, {.generator = &generator});
  nn::init::kaiming_normal({2, 2}, {.generator = &generator});
  nn::init::orthogonal({2, 2}, {.generator = &generator});
  EXPECT_EQ(generator.state().draws, 3U);
  EXPECT_EQ(default_generator().state().draws, 0U);
}

TEST(Initialisers, NeedTwoAxes) {
  EXPECT_TRUE(throws([] { nn::init::xavier_normal({5}); }, {"xavier_normal", "[5]"}));
  EXPECT_TRUE(throws([] { nn::init::kaiming_uniform({5}); }, {"kaiming_uniform", "[5]"}));
  EXPECT_TRUE(throws([] { nn::init::orthogonal({5}); }, {"orthogonal", "[5]"}));
}

TEST(Layers, GiveResultsThatCompoundAssignmentRebinds) {
  const nn::Linear linear(4, 4, {.activation = Activation::relu});
  const nn::Conv1d conv(3, 3, 1, {.activation = Activation::relu});
  const nn::Lstm lstm(4, 4, {.batch_first = true});
  const nn::Embedding embedding(2, 4);
  const nn::LayerNorm norm(4);
  const nn::MultiheadAttention attention(4, 2);
  const nn::TransformerEncoder encoder(4, 2, 1);
  const auto expect_rebinding = [&] {
    const Tensor x = track(randn({2, 3, 4}));
    const nn::LstmResult recurrent = lstm(x);
    for (Tensor y : {linear(x), conv(x), recurrent.output, recurrent.state.h, recurrent.state.c,
                     embedding(tensor({{0, 1}})), norm(x), attention(x, x, x), encoder(x),
                     encoder.first_tokens(x), softmax(x, 1), matmul(x, x[0][0]), stddev(x, 1),
                     max(x, 1).values, max(x), dropout(x, 0)}) {
      const Tensor expected = y + 1;
      y += 1;
      EXPECT_TRUE(same_bits(y, expected));
    }
  };
  expect_rebinding();
  const NoGrad no_grad;
  expect_rebinding();
}

}  // namespace
}  // namespace reprise::test
