// Values that real data holds and random tests never draw.
#include "nn/classifier.h"

namespace reprise::test {
namespace {

constexpr float kNoData[] = {kNan, kInf, -kInf, -3.4e38F, 1e20F, -32768, -9999};
constexpr Tolerance kRounding{.relative = 1e-4, .absolute = 1e-4};

struct Setting {
  std::int64_t batch, channels, side, filter;
};

std::vector<Setting> settings() {
  if (is_emulated()) return {{2, 8, 6, 3}};
  return {{1, 32, 28, 3}, {3, 32, 9, 3}, {16, 32, 8, 3}, {64, 64, 4, 3}, {16, 32, 12, 5}};
}

Tensor with_pixel(const Tensor& images, float value) {
  Tensor changed = clone(images);
  assign(changed[-1][0][1][1], value);
  return changed;
}

TEST(NoData, ReachesOnlyTheOutputsOfAConvolutionThatSeeIt) {
  for (const auto& [batch, channels, side, filter] : settings()) {
    const Tensor x = noise({batch, channels, side, side});
    const Tensor weight = noise({channels, channels, filter, filter}) / 17;
    const auto convolve = [&, padding = filter / 2](const Tensor& images) {
      return conv2d(images, weight, {}, {.padding = padding});
    };
    const Tensor sees = zeros_like(x);
    assign(slice(slice(sees[-1], 1, 0, 2 + filter / 2), 2, 0, 2 + filter / 2), 1);
    const Tensor clean = where(sees > 0, 0, convolve(x));
    for (const float value : kNoData) {
      EXPECT_TRUE(is_close(where(sees > 0, 0, convolve(with_pixel(x, value))), clean, kRounding))
          << value << " in a batch of " << batch;
    }
    EXPECT_TRUE(same_bits(isnan(convolve(with_pixel(x, kNan))), sees > 0));
  }
}

TEST(NoData, ReachesOnlyTheGradientsOfAConvolutionThatSeeIt) {
  for (const auto& [batch, channels, side, filter] : settings()) {
    const Tensor images = noise({batch, channels, side, side});
    const Tensor weight = track(noise({channels, channels, filter, filter}) / 17);
    const auto count = [](const Tensor& x) { return sum(isnan(x)).item<std::int64_t>(); };
    const std::int64_t reach = 2 + filter / 2;

    const Tensor x = track(images);
    const Tensor y = conv2d(x, weight, {}, {.padding = filter / 2});
    EXPECT_EQ(count(backward(y, {.gradient = with_pixel(images, kNan)})[x]),
              channels * reach * reach);

    // Without padding, only the first two rows and columns of the filter meet that pixel.
    if (side < filter + 1) continue;
    EXPECT_EQ(count(backward(sum(conv2d(with_pixel(images, kNan), weight)))[weight]), channels * 4);
  }
}

TEST(NoData, ReachesOnlyTheQueriesThatSeeItsToken) {
  constexpr std::int64_t kTokens = 80;
  constexpr std::int64_t kSpoiled = 70;
  const Tensor x = noise({1, kTokens, 10});
  const Tensor positions = arange(kTokens, {.device = test_device()});
  const Tensor is_later = unsqueeze(positions, 0) > unsqueeze(positions, 1);
  for (const AttentionMask& mask : {AttentionMask{.is_causal = true}, {.attn_mask = is_later}}) {
    const Tensor clean = attention(x, x, x, 2, {.mask = mask});
    for (const float value : {kNan, kInf}) {
      const Tensor spoiled = clone(x);
      assign(spoiled[0][kSpoiled], value);
      const Tensor y = attention(x, spoiled, spoiled, 2, {.mask = mask});
      EXPECT_TRUE(is_close(slice(y, 1, 0, kSpoiled), slice(clean, 1, 0, kSpoiled)));
      EXPECT_FALSE(any(isfinite(slice(y, 1, kSpoiled))).item<bool>());
    }
  }
}

TEST(LargeMean, CostsTheNormsNoAccuracy) {
  const std::int64_t length = is_emulated() ? 20'000 : 2'000'000;
  for (const float offset : {1e4F, -1e5F}) {
    const Tensor x = noise({1, length}) + offset;
    const Tensor centred = x - offset;
    const Tensor expected = (centred - mean(centred)) / stddev(centred);
    constexpr Tolerance kUlpOfMean{.relative = 1e-3, .absolute = 5e-3};
    const auto agrees = [&](const Tensor& y) {
      return is_close(reshape(y, x.shape()), expected, kUlpOfMean);
    };
    EXPECT_TRUE(is_close(layer_norm(x), expected, kRounding));
    EXPECT_TRUE(agrees(group_norm(reshape(x, {1, 2, -1}), 1)));
    EXPECT_TRUE(agrees(batch_norm(reshape(x, {1, 1, -1}), {})));
    EXPECT_TRUE(agrees(batch_norm(reshape(x, {-1, 1}), {})));
    EXPECT_TRUE(is_close(var(x), var(centred), {.relative = 1e-3}));
    EXPECT_TRUE(is_close(mean(x), mean(centred) + offset, {.relative = 3e-7}));
  }
}

}  // namespace
}  // namespace reprise::test
