// The layers' state and errors. Values and gradients are in the op table.
#include "reprise/nn/batch_norm.h"
#include "reprise/nn/group_norm.h"
#include "reprise/nn/losses.h"
#include "reprise/nn/optimizer.h"
#include "reprise/nn/parameters.h"
#include "reprise/nn/state.h"
#include "support/layouts.h"
#include "support/pytorch_fixture.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

template <class Layer>
Layer placed(Layer layer) {
  nn::move_to(layer, test_device());
  return layer;
}

struct Norms {
  nn::BatchNorm2d images{4, {.momentum = 0.3, .activation = Activation::relu}};
  nn::GroupNorm groups{2, 4};
  nn::BatchNorm2d frozen{4};
  nn::BatchNorm1d rows{4, {.eps = 0.5}};
  REPRISE_FIELDS(images, groups, frozen, rows)

  Tensor operator()(const Tensor& x) const {
    return rows(mean(square(frozen(groups(images(x, {.residual = x})))), {2, 3}));
  }
};

TEST(BatchNorm, TrainsAndEvaluatesAsPyTorchsDoes) {
  const PyTorchFixture fixture("channel_norms");
  for (const Mode mode : {Mode::eager, Mode::compiled}) {
    const Tensor x = mode == Mode::eager ? fixture["x"] : with_batch_last(fixture["x"]);
    Norms model;
    fixture.initialize(model);
    model.frozen.set_frozen_statistics(true);
    nn::Sgd sgd(model, {.lr = 0.1});
    fixture.expect_training("sgd", model, mode, [&](Gradients& gradients) {
      Tensor loss = mse_loss(model(x), fixture["target"]);
      gradients = backward(loss);
      sgd.update(gradients);
      return loss;
    });
    const EvalMode evaluation;
    EXPECT_TRUE(is_close(model(x), fixture["evaluated"]));
  }
}

TEST(BatchNorm, RefusesToTrainOnOneRowAndKeepsItsStatistics) {
  const auto norm = placed(nn::BatchNorm1d(2));
  const Tensor row = floats({3, 4}, {1, 2});
  EXPECT_TRUE(throws([&] { norm(row); }, {"batch_norm", "[1, 2]", "one value", "EvalMode"}));
  auto step = compile([&] { return norm(row); });
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(throws([&] { step(); }, {"one value"}));
  const Tensor padded = floats({3, 4, 5, 6}, {2, 2});
  EXPECT_TRUE(holds(norm(padded, {.valid_rows = int64s({1})}), {0, 0, 0, 0}));
  EXPECT_EQ(norm(filled({0, 2}, 1)).shape(), (Shape{0, 2}));
  EXPECT_TRUE(holds(norm.running_mean, {0, 0}));
  EXPECT_TRUE(holds(norm.running_var, {1, 1}));
  EXPECT_TRUE(holds(norm.num_batches_tracked, {0}));
  const EvalMode evaluation;
  EXPECT_TRUE(is_close(norm(row), {2.999985, 3.99998}));
}

TEST(BatchNorm, IgnoresPaddingAndReplaysWhateverTheCount) {
  const auto padded = placed(nn::BatchNorm1d(3));
  const auto exact = placed(nn::BatchNorm1d(3));
  const auto pass = [](const nn::BatchNorm1d& norm, const Tensor& input, const Tensor& dy,
                       const Tensor& count) {
    const Tensor x = track(input);
    const Tensor y = norm(x, {.valid_rows = count});
    const Gradients gradients = backward(y, {.gradient = dy});
    return std::tuple{y, gradients[x], gradients[norm.weight]};
  };
  auto step = compile([&](const Tensor& x, const Tensor& dy, const Tensor& count) {
    return pass(padded, x, dy, count);
  });
  for (const std::int64_t rows : {5, 8, 3, 6}) {
    const Tensor x = noise({rows, 3});
    const Tensor dy = noise({rows, 3});
    const Dims amounts{0, 0, 0, 8 - rows};
    const auto [y, dx, dweight] =
        step(pad(x, amounts, kNan), pad(dy, amounts, kNan), int64s({rows}));
    const auto [exact_y, exact_dx, exact_dweight] = pass(exact, x, dy, {});
    EXPECT_TRUE(is_close(y, pad(exact_y, amounts)));
    EXPECT_TRUE(is_close(dx, pad(exact_dx, amounts)));
    EXPECT_TRUE(is_close(dweight, exact_dweight));
    EXPECT_TRUE(is_close(padded.running_var, exact.running_var));
  }
  EXPECT_EQ(step.stats().replays, 2) << step.stats().why_eager;
  EXPECT_TRUE(throws([&] { padded(noise({4, 3}), {.valid_rows = int64s({7})}).to_vector(); },
                     {"batch_norm", "7"}));
}

TEST(BatchNorm, FreezingItsStatisticsReachesACompiledStep) {
  auto norm = placed(nn::BatchNorm1d(1, {.eps = 0, .momentum = 1}));
  auto step = compile([&](const Tensor& x) { return norm(x); });
  for (int call = 0; call < 4; ++call) step(floats({0, 2, 4}, {3, 1}));
  norm.set_frozen_statistics(true);
  EXPECT_TRUE(norm.frozen_statistics());
  EXPECT_TRUE(is_close(step(floats({2, 4, 8}, {3, 1})), {0, 1, 3}));
  EXPECT_TRUE(holds(norm.num_batches_tracked, {4}));
}

TEST(BatchNorm, KeepsASmallVarianceBesideALargeMean) {
  for (const Shape& shape : {Shape{500, 2}, Shape{4, 2, 125}}) {
    const auto norm = placed(nn::BatchNorm1d(2, {.momentum = 1}));
    const Tensor x = round(noise(shape) * 8) / 8;
    norm(x);
    const Tensor variance = clone(norm.running_var);
    norm(x + 10'000);
    EXPECT_TRUE(is_close(norm.running_var, variance));
  }
}

TEST(ChannelNorms, KeepTheLayoutOfTheirInput) {
  const auto batch = placed(nn::BatchNorm2d(4));
  const auto group = placed(nn::GroupNorm(2, 4));
  const Tensor images = noise({3, 4, 2, 5});
  for (const Tensor& input : {images, with_batch_last(images)}) {
    const Tensor x = track(input);
    for (const Tensor& y : {batch(x), group(x)}) {
      EXPECT_EQ(y.strides(), x.strides());
      EXPECT_EQ(backward(y, {.gradient = images})[x].strides(), x.strides());
    }
  }
}

TEST(ChannelNorms, SayWhatIsWrong) {
  const auto norm = placed(nn::BatchNorm2d(3));
  EXPECT_TRUE(throws([&] { norm(noise({2, 3})); }, {"BatchNorm2d", "[2, 3]", "[N, C, H, W]"}));
  EXPECT_TRUE(throws([&] { norm(noise({2, 4, 1, 1})); }, {"4 channels", "the layer has 3"}));
  EXPECT_TRUE(throws([&] { norm(noise({2, 3, 1, 1}), {.residual = noise({2, 3})}); },
                     {"the residual", "[2, 3, 1, 1]"}));
  EXPECT_TRUE(
      throws([] { nn::BatchNorm1d(3, {.momentum = 2}); }, {"BatchNorm1d", "momentum is 2"}));
  EXPECT_TRUE(throws([] { nn::GroupNorm(4, 6); }, {"GroupNorm", "6 channels", "4 equal groups"}));
  EXPECT_TRUE(throws([] { placed(nn::GroupNorm(2, 4))(noise({2, 6})); },
                     {"group_norm", "6 channels", "the weight is [4]"}));
}

}  // namespace
}  // namespace reprise::test
