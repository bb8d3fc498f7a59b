// Padding, resizing and transposed convolutions.
#include "nn/functions/recorded.h"

namespace reprise::test {
namespace {

TEST(LikePyTorch, Padding) {
  expect_recorded("pad_reflect",
                  [](Inputs x) { return pad(x[0], {3, 1, 0, 2}, PadMode::reflect); });
  expect_recorded("pad_replicate",
                  [](Inputs x) { return pad(x[0], {3, 1, 0, 2}, PadMode::replicate); });
  expect_recorded("pad_circular",
                  [](Inputs x) { return pad(x[0], {3, 1, 0, 2}, PadMode::circular); });
}

TEST(LikePyTorch, InterpolationInAnyLayout) {
  using enum Interpolation;
  const std::map<std::string, InterpolateOptions> cases{
      {"nearest", {.scale_factor = {1.7, 2}}},
      {"nearest_exact", {.size = {4, 50}, .mode = nearest_exact}},
      {"bilinear", {.scale_factor = 2.3, .mode = bilinear}},
      {"aligned", {.size = {9, 4}, .mode = bilinear, .align_corners = true}},
      {"bicubic", {.size = {11, 30}, .mode = bicubic}},
      {"antialiased", {.size = {3, 7}, .mode = bilinear, .antialias = true}},
      {"antialiased_bicubic", {.size = {8, 5}, .mode = bicubic, .antialias = true}}};
  for (const auto& each : cases) {
    expect_recorded("interpolate_" + each.first,
                    [&](Inputs x) { return interpolate(x[0], each.second); });
    expect_recorded("interpolate_" + each.first, [&](Inputs x) {
      return interpolate(permute(clone(permute(x[0], {1, 2, 3, 0})), {3, 0, 1, 2}), each.second);
    });
  }
  expect_layer("upsample", nn::Upsample({.scale_factor = 3, .mode = linear}));
}

TEST(LikePyTorch, TransposedConvolutions) {
  expect_layer(
      "conv_transpose2d",
      nn::ConvTranspose2d(4, 6, {3, 2},
                          {.stride = {2, 3}, .padding = 1, .output_padding = 1, .groups = 2}));
  expect_layer("conv_transpose2d_plain", nn::ConvTranspose2d(3, 2, 3, {.padding = 1}));
  expect_layer("conv_transpose1d",
               nn::ConvTranspose1d(3, 2, 3, {.padding = 2, .output_padding = 2, .dilation = 3}));
}

TEST(LikePyTorch, InstanceNorm) {
  expect_layer("instance_norm1d", nn::InstanceNorm1d(3));
  expect_layer("instance_norm2d", nn::InstanceNorm2d(3, {.affine = true}));
}

TEST(LikeTorchvision, Transforms) {
  expect_recorded("resize", [](Inputs x) { return data::resize(x[0], 10); });
  expect_recorded("center_crop", [](Inputs x) { return data::center_crop(x[0], {10, 37}); });
  expect_recorded("crop", [](Inputs x) { return data::crop(x[0], -2, 30, {5, 7}); });
  expect_recorded("normalize_bytes",
                  [](Inputs x) { return data::normalize(x[0], {0.1, 0.2, 0.3}, {2, 3, 4}); });
  EXPECT_TRUE(is_close(data::resize(recorded_inputs("resize_bytes")[0], {9, 40}),
                       recorded_functions()["resize_bytes.output"], {0, 1}));
}

TEST(Dropout2d, DropsWholeChannels) {
  const Tensor x = filled({8, 25, 2, 3}, 1);
  const Tensor y = nn::Dropout2d{0.75}(x);
  EXPECT_TRUE(same_bits(amin(y, {2, 3}), amax(y, {2, 3})));
  EXPECT_TRUE(holds(unique(y), {0, 4}));
  EXPECT_NEAR(mean(y).item(), 1, 0.4);
  const EvalMode evaluation;
  EXPECT_TRUE(same_bits(nn::Dropout2d{0.75}(x), x));
}

}  // namespace
}  // namespace reprise::test
