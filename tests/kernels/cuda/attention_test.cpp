// Attention's kernels against the CPU's, on memory of exactly their operands' size.
#include "reprise/kernels/detail/attention.h"

#include <gtest/gtest.h>

#include "operands.h"
#include "reprise/core/creation.h"
#include "reprise/core/launch.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

constexpr std::int64_t kRows = 150;
constexpr std::int64_t kHeads = 2;

/// Three sequences, one of them empty and one of two tiles, and then rows that belong to none.
struct Packed {
  explicit Packed(std::int64_t head_size) : shape{kRows, kHeads * head_size} {}

  detail::AttentionOperands operands(Precision precision) const {
    return {.q = q,
            .k = k,
            .v = v,
            .query_offsets = offsets,
            .key_offsets = offsets,
            .sequences = 3,
            .heads = kHeads,
            .scale = 0.2f,
            .dropout = {draw, 10'000, 1.25f},
            .precision = precision};
  }

  detail::Attention forward(Precision precision) const {
    return {y, peak, share, operands(precision)};
  }

  Shape shape;
  Tensor q = randn(shape), k = randn(shape), v = randn(shape), y = zeros(shape);
  Tensor peak = zeros({kHeads, kRows}), share = zeros({kHeads, kRows});
  Tensor offsets = tensor<std::int64_t>({0, 61, 61, 131, kRows});  // As CheckOffsets leaves them.
  Tensor draw = tensor<std::int64_t>({1, 2});
};

TEST(AttentionKernels, AgreeWithTheCpuOnPackedRowsWithDropout) {
  for (const auto& [precision, head_size, error] : {std::tuple{Precision::fp32, 67, 1e-4},
                                                    {Precision::fp32, 13, 1e-4},
                                                    {Precision::tf32, 40, 2e-2},
                                                    {Precision::tf32, 32, 2e-2},
                                                    {Precision::bf16, 19, 1e-1},
                                                    {Precision::bf16, 72, 1e-1}}) {
    const Packed batch(head_size);
    EXPECT_TRUE(agrees_with_cpu(batch.forward(precision), {error, error}));
    launch("attention", batch.forward(precision));
    const Tensor dq = zeros(batch.shape), dk = zeros(batch.shape), dv = zeros(batch.shape);
    EXPECT_TRUE(agrees_with_cpu(
        detail::AttentionGradient{dq, dk, dv, Tensor(), randn(batch.shape), batch.y, batch.peak,
                                  batch.share, batch.operands(precision)},
        {error, error}));
  }
}

TEST(AttentionChoice, TakesTensorCoresOnlyWhereTheyAreAskedForAndThere) {
  const Packed batch(4);
  const bool has_them = detail::cuda::properties(test_device().index()).architecture >= 80;
  EXPECT_EQ(GpuLaunch(batch.forward(Precision::fp32)).variant(), "fp32");
  GpuLaunch rounded(batch.forward(Precision::tf32));
  EXPECT_EQ(rounded.variant(), has_them ? "tf32" : "fp32");
  EXPECT_TRUE(rounded.replay().matches_cpu({1e-2, 1e-2}));
}

}  // namespace
}  // namespace reprise::test
