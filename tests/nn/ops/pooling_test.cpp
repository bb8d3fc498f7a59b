#include "reprise/nn/pooling.h"

#include "support/layouts.h"
#include "support/pytorch_fixture.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Pooling, MatchesPyTorchOnTiesNansAndRaggedEdges) {
  const PyTorchFixture fixture("pooling");
  const std::pair<std::string, std::function<Tensor(const Tensor&)>> layers[] = {
      {"max", nn::MaxPool2d{2}},
      {"max_ceil", nn::MaxPool2d{{3, 2}, {.stride = 2, .padding = 1, .ceil_mode = true}}},
      {"max_dilated", nn::MaxPool2d{2, {.stride = 1, .padding = 1, .dilation = {2, 3}}}},
      {"avg_ceil", nn::AvgPool2d{{3, 4}, {.stride = 3, .padding = 1, .ceil_mode = true}}},
      {"avg_of_image", nn::AvgPool2d{3, {.stride = 2, .padding = 1, .count_include_pad = false}}},
      {"adaptive_max", nn::AdaptiveMaxPool2d{{4, 3}}},
      {"adaptive_avg", nn::AdaptiveAvgPool2d{{8, 4}}},
  };
  for (const auto& [name, layer] : layers) {
    for (const Tensor& input : {fixture["x"], with_batch_last(fixture["x"])}) {
      SCOPED_TRACE(name + " of " + to_string(input.strides()));
      const Tensor x = track(input);
      const Tensor y = layer(x);
      const Tensor dx = backward(y, {.gradient = counting(y.shape())})[x];
      EXPECT_TRUE(is_close(y, fixture[name + ".y"]));
      EXPECT_TRUE(is_close(dx, fixture[name + ".dx"]));
      EXPECT_EQ(y.is_contiguous(), x.is_contiguous());
      EXPECT_EQ(dx.strides(), x.strides());
    }
    EXPECT_TRUE(is_close(layer(fixture["x"][1]), fixture[name + ".y"][1]))
        << name << " of one image";
  }
}

TEST(Pooling, KeepsChannelsInnermost) {
  const std::function<Tensor(const Tensor&)> layers[] = {
      nn::MaxPool2d{3, {.stride = 2, .padding = 1}}, nn::AvgPool2d{2}, nn::AdaptiveAvgPool2d{1}};
  for (const auto& layer : layers) {
    for (const int channels : {3, 8}) {
      const Tensor x = track(permute(noise({2, 5, 6, channels}), {0, 3, 1, 2}));
      const Tensor plain = track(contiguous(x.detach()));
      const Tensor y = layer(x);
      const Tensor dy = noise(y.shape());
      EXPECT_EQ(y.strides()[1], 1);
      EXPECT_TRUE(is_close(y, layer(plain)));
      EXPECT_TRUE(is_close(backward(y, {.gradient = dy})[x],
                           backward(layer(plain), {.gradient = dy})[plain]));
    }
  }
}

TEST(Pooling, ManyTallPlanesOfASmallBatchEqualThoseThatAreInnermost) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "The CPU transposes them in bands.";
  const std::function<Tensor(const Tensor&)> layers[] = {
      nn::MaxPool2d{3, {.stride = 2, .padding = 1, .dilation = 2}}, nn::MaxPool2d{2, {.stride = 5}},
      nn::AvgPool2d{3, {.stride = 2, .padding = 1}}, nn::AdaptiveMaxPool2d{{7, 3}},
      nn::AdaptiveAvgPool2d{{90, 4}}};
  const Tensor wide = track(permute(noise({3, 61, 47, 19}), {0, 3, 1, 2}));
  for (const auto& layer : layers) {
    const Tensor y = layer(wide);
    const Tensor dy = noise(y.shape());
    const Tensor dx = backward(y, {.gradient = dy})[wide];
    for (const Tensor& x :
         {track(contiguous(wide.detach())), track(with_batch_last(wide.detach()))}) {
      EXPECT_TRUE(is_close(layer(x), y));
      EXPECT_TRUE(is_close(backward(layer(x), {.gradient = dy})[x], dx));
    }
  }
}

TEST(Pooling, SaysWhatIsWrong) {
  const Tensor x = noise({1, 2, 3, 4});
  EXPECT_TRUE(throws([&] { max_pool1d(x, 2); }, {"max_pool1d", "[1, 2, 3, 4]", "[N, C, L]"}));
  EXPECT_TRUE(throws([&] { max_pool2d(x, 4); }, {"max_pool2d", "window of 4", "[1, 2, 3, 4]"}));
  EXPECT_TRUE(throws([&] { avg_pool2d(x, 0); }, {"avg_pool2d", "kernel size 0"}));
  EXPECT_TRUE(throws([&] { avg_pool2d(x, 3, {.padding = 2}); }, {"padding is 2", "half"}));
  EXPECT_TRUE(throws([&] { adaptive_avg_pool2d(x, {1, 0}); }, {"output size is 0"}));
  EXPECT_TRUE(throws([] { adaptive_max_pool1d(filled({2, 0}, 1), 1); }, {"0 positions"}));
}

}  // namespace
}  // namespace reprise::test
