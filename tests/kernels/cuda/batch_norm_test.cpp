// Batch norm's kernels against the CPU's, in each of the ways that blocks share a layer.
#include "reprise/kernels/detail/batch_norm.h"

#include "operands.h"
#include "reprise/core/launch.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

constexpr Tolerance kRounding{1e-4, 2e-4};

/// Returns whether the layer was split among blocks.
bool expect_agreement(const Shape& shape, const Tensor& valid_rows = {}) {
  SCOPED_TRACE(to_string(shape));
  const auto per_channel = [&] { return rand(shape[1]) + 0.5; };
  const Tensor x = randn(shape) + 3, residual = randn(shape), y = zeros(shape);
  const Tensor weight = per_channel(), bias = per_channel();
  const Tensor mean = per_channel(), scale = per_channel();
  const Tensor running_mean = per_channel(), running_variance = per_channel();
  const detail::BatchNormLayer layer{x, weight, bias, valid_rows, Activation::relu};
  GpuLaunch forward(detail::BatchNorm{.y = y,
                                      .mean = mean,
                                      .scale = scale,
                                      .layer = layer,
                                      .residual = residual,
                                      .running_mean = running_mean,
                                      .running_variance = running_variance,
                                      .momentum = 0.1f,
                                      .eps = 1e-5f});
  EXPECT_TRUE(forward.run().matches_cpu(kRounding));

  const Tensor dx = zeros(shape), dresidual = zeros(shape), dy = randn(shape);
  const Tensor dweight = per_channel(), dbias = per_channel();
  EXPECT_TRUE(agrees_with_cpu(
      detail::BatchNormGradient{dx, dweight, dbias, dresidual, dy, layer, y, mean, scale},
      kRounding));
  return forward.scratch_bytes() > 0;
}

TEST(BatchNormKernels, TakeASmallLayerInOneLaunch) {
  for (const Shape& shape : {Shape{70, 20, 1}, Shape{70, 7, 1}, Shape{5, 3, 14}}) {
    EXPECT_FALSE(expect_agreement(shape));
  }
}

TEST(BatchNormKernels, SplitTheValuesOfALargeLayerAmongBlocks) {
  for (const Shape& shape : {Shape{1100, 20, 1}, Shape{1100, 5, 1}, Shape{3, 2, 1500}}) {
    EXPECT_TRUE(expect_agreement(shape));
  }
}

TEST(BatchNormKernels, LeaveOutRowsOfPadding) {
  EXPECT_TRUE(expect_agreement({1100, 16, 1}, tensor(333)));
  EXPECT_FALSE(expect_agreement({9, 3, 5}, tensor(4)));
}

}  // namespace
}  // namespace reprise::test
