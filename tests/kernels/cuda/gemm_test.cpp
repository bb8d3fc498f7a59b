#include "reprise/kernels/detail/gemm.h"

#include <gtest/gtest.h>

#include <string>

#include "operands.h"
#include "reprise/core/creation.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/detail/tuner.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using detail::cuda::ForceCandidates;

const detail::cuda::Properties& gpu() { return detail::cuda::properties(test_device().index()); }

class GemmCandidate : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (rounds() && gpu().architecture < 80) GTEST_SKIP() << "This GPU has no TF32 or bfloat16.";
  }

  static Precision own_precision() {
    if (GetParam() == "gemm_bf16") return Precision::bf16;
    return GetParam() == "gemm_tf32" ? Precision::tf32 : Precision::fp32;
  }
  static bool rounds() { return own_precision() != Precision::fp32; }

  static GpuLaunch launch_of(GemmCase problem) {
    problem.precision = own_precision();
    return gemm_launch(problem);
  }

  static void expect_right_in_every_layout(GemmCase problem) {
    for (const int layout : {0, 1, 2, 3}) {
      problem.transposed_a = (layout & 1) != 0;
      problem.transposed_b = (layout & 2) != 0;
      GpuLaunch launch = launch_of(problem);
      EXPECT_EQ(launch.variant(), GetParam()) << problem;
      EXPECT_TRUE(launch.run().matches_cpu()) << problem;
    }
  }

  /// 1 + 2^-11 + 2^-13, squared. TF32 rounds the factor up to 1 + 2^-10; truncating would give 1.
  static float square_of_a_fine_number(Precision precision) {
    const Tensor x = full({1, 1, 1}, 1 + 0x1p-11 + 0x1p-13);
    const Tensor y = zeros({1, 1, 1});
    return GpuLaunch(detail::Gemm{.c = y, .a = x, .b = x, .precision = precision})
        .run()
        .result()
        .item();
  }

  ForceCandidates force_{GetParam()};
};

TEST_P(GemmCandidate, HandlesOddSizes) {
  expect_right_in_every_layout({.m = 1, .n = 1, .k = 1});
  expect_right_in_every_layout({.m = 67, .n = 7, .k = 33});
  expect_right_in_every_layout({.m = 3, .n = 70, .k = 101});
}

TEST_P(GemmCandidate, HandlesAlignedLinesOfAnyLength) {
  expect_right_in_every_layout({.m = 68, .n = 36, .k = 72});
  expect_right_in_every_layout({.m = 13, .n = 37, .k = 41, .padding = 3});
}

TEST_P(GemmCandidate, HandlesMisalignedViews) {
  expect_right_in_every_layout({.m = 20, .n = 12, .k = 36, .bias = true, .misaligned = true});
}

TEST_P(GemmCandidate, HandlesBatchesAndASharedOperand) {
  expect_right_in_every_layout({.m = 5, .n = 6, .k = 7, .batch = 3, .bias = true});
  expect_right_in_every_layout({.m = 8, .n = 4, .k = 12, .batch = 3, .shared_b = true});
}

TEST_P(GemmCandidate, AppliesTheBiasAndThenTheActivation) {
  for (const bool bias : {false, true}) {
    expect_right_in_every_layout(
        {.m = 9, .n = 34, .k = 5, .bias = bias, .activation = Activation::relu});
  }
}

TEST_P(GemmCandidate, KeepsANanThroughTheActivation) {
  const Tensor x = full({1, 4, 8}, kNan);
  const Tensor weight = ones({1, 8, 16});
  for (const Tensor& bias : {Tensor(), ones(16)}) {
    const Tensor y = zeros({1, 4, 16});
    GpuLaunch launch(detail::Gemm{y, x, weight, bias, Activation::relu, own_precision()});
    EXPECT_EQ(launch.variant(), GetParam());
    EXPECT_TRUE(same_bits(launch.run().result(), full(y.numel(), kNan)));
  }
}

TEST_P(GemmCandidate, HandlesASmallResultWithALongInnerSize) {
  const GemmCase gradient{
      .m = 16, .n = 7, .k = 900, .batch = 2, .bias = true, .activation = Activation::relu};
  expect_right_in_every_layout(gradient);
  if (GetParam() != "cublaslt") {
    EXPECT_GT(launch_of(gradient).scratch_bytes(), 0) << "k was not split";
  }
}

TEST_P(GemmCandidate, HandlesProductsThatFillTheGpuWithLargeTiles) {
  const std::int64_t batch = detail::ceil_div(gpu().multiprocessors, 4);
  expect_right_in_every_layout({.m = 132, .n = 68, .k = 36, .batch = batch, .bias = true});
  EXPECT_TRUE(launch_of({.m = 65, .n = 131, .k = 99, .batch = batch}).run().matches_cpu());
}

TEST_P(GemmCandidate, GivesTheBiasForAnEmptyInnerSize) {
  EXPECT_TRUE(launch_of({.m = 3, .n = 5, .k = 0, .bias = true, .activation = Activation::relu})
                  .run()
                  .matches_cpu());
  EXPECT_TRUE(launch_of({.m = 3, .n = 5, .k = 0}).run().matches_cpu());
}

TEST_P(GemmCandidate, HandlesEmptyResults) {
  for (const GemmCase& problem : {GemmCase{.m = 0}, GemmCase{.n = 0}, GemmCase{.batch = 0}}) {
    EXPECT_TRUE(launch_of(problem).run().matches_cpu()) << problem;
  }
}

TEST_P(GemmCandidate, GivesTheSameBitsFromAGraph) {
  GpuLaunch launch = launch_of({.m = 10, .n = 9, .k = 300, .bias = true, .values = inexact_values});
  const Tensor eager = launch.run().result();
  EXPECT_TRUE(launch.matches_cpu({.absolute = own_precision() == Precision::bf16 ? 0.4
                                              : rounds()                         ? 5e-2
                                                                                 : 1e-4}));
  EXPECT_TRUE(same_bits(launch.replay().result(), eager));
}

TEST_P(GemmCandidate, KeepsFloat32UnlessAskedForTf32) {
  constexpr float kFine = 1 + 0x1p-11f + 0x1p-13f;
  EXPECT_EQ(square_of_a_fine_number(Precision::fp32), kFine * kFine);
  if (own_precision() == Precision::tf32) {
    EXPECT_EQ(square_of_a_fine_number(Precision::tf32), (1 + 0x1p-10f) * (1 + 0x1p-10f));
  }
}

INSTANTIATE_TEST_SUITE_P(, GemmCandidate,
                         testing::ValuesIn(detail::cuda::candidate_names(detail::Gemm::kName)),
                         [](const auto& named) { return named.param; });

TEST(Gemm, HandlesMoreBatchesThanAGridsSecondAxisHolds) {
  if (is_emulated()) GTEST_SKIP() << "Too many blocks to emulate in good time.";
  EXPECT_TRUE(gemm_launch({.m = 2, .n = 3, .k = 1, .batch = 65537}).run().matches_cpu());
}

TEST(TensorCores, CountOnlyIfTheBuildHasCodeForThem) {
  const ForceCandidates force("gemm_bf16");
  const bool has_code = gemm_launch({.precision = Precision::bf16}).variant() == "gemm_bf16";
  EXPECT_EQ(detail::narrows_activations(Precision::bf16, test_device()), has_code);
}

}  // namespace
}  // namespace reprise::test
