#include "reprise/kernels/detail/sparse.h"

#include <gtest/gtest.h>

#include <string>

#include "operands.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/tuner.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using detail::cuda::candidate_names;
using detail::cuda::ForceCandidates;

constexpr std::int64_t kWidths[] = {1, 7, 16, 40, 47, 256};

Pattern small_graph() { return {power_law(45, 50), 60}; }
/// More entries than places.
Pattern multigraph() { return {{5, 0, 9}, 2}; }
std::vector<Pattern> empty_patterns() { return {{{0, 0, 0}, 4}, {{}, 4}, {{0, 0}, 0}}; }

class SparseCandidate : public testing::TestWithParam<std::string> {
  ForceCandidates force_{GetParam()};
};
using SpmmCandidate = SparseCandidate;
class SddmmCandidate : public SparseCandidate {};

TEST_P(SpmmCandidate, HandlesEveryWidth) {
  for (const std::int64_t width : kWidths) {
    GpuLaunch launch = spmm_launch(small_graph(), {.width = width});
    EXPECT_EQ(launch.variant(), GetParam());
    EXPECT_TRUE(launch.run().matches_cpu()) << width;
  }
}

TEST_P(SpmmCandidate, AppliesTheOrderTheBiasAndTheActivationInAGraph) {
  for (const std::int64_t width : {7, 16}) {
    GpuLaunch launch = spmm_launch(
        small_graph(),
        {.width = width, .bias = true, .activation = Activation::relu, .reordered = true});
    EXPECT_TRUE(launch.run().matches_cpu()) << width;
    EXPECT_TRUE(launch.replay().matches_cpu()) << width;
  }
}

TEST_P(SpmmCandidate, HandlesHubs) {
  // Rows that begin and end inside segments, on their boundaries, and at the matrix's two ends.
  const Pattern hubs({3000, 0, 3, 69, 1024, 0, 64, 63, 1, 130, 2, 4100}, 4100);
  for (const std::int64_t width : {33, 68}) {
    GpuLaunch launch = spmm_launch(hubs, {.width = width, .bias = true, .reordered = true});
    EXPECT_GT(launch.scratch_bytes(), 0);
    EXPECT_TRUE(launch.run().matches_cpu()) << width;
  }
}

TEST_P(SpmmCandidate, HandlesHubsAtNarrowWidths) {
  EXPECT_TRUE(spmm_launch({power_law(200, 7000), 7000}, {.width = 7}).run().matches_cpu());
}

TEST_P(SpmmCandidate, HandlesMisalignedOperandsRepeatedEntriesAndEmptySizes) {
  EXPECT_TRUE(spmm_launch(small_graph(), {.width = 16, .misaligned = true}).run().matches_cpu());
  EXPECT_TRUE(spmm_launch(multigraph(), {.width = 4}).run().matches_cpu());
  EXPECT_TRUE(spmm_launch(small_graph(), {.width = 0}).run().matches_cpu());
  for (const Pattern& pattern : empty_patterns()) {
    EXPECT_TRUE(spmm_launch(pattern, {.width = 5, .bias = true}).run().matches_cpu());
  }
}

TEST_P(SpmmCandidate, LeavesRepeatedEntriesToOurOwnKernel) {
  EXPECT_EQ(spmm_launch({{5, 0, 1, 1}, 4}, {.width = 4}).variant(), "csr_spmm");
}

TEST_P(SddmmCandidate, LeavesRepeatedEntriesToOurOwnKernel) {
  EXPECT_EQ(sddmm_launch({{5, 0, 1, 1}, 4}, {.width = 4}).variant(), "edge_sddmm");
}

TEST_P(SpmmCandidate, LeavesWidthsBeyondAGridsSecondAxisToOurOwnKernel) {
  GpuLaunch launch = spmm_launch({{1}, 1}, {.width = 65536});
  EXPECT_EQ(launch.variant(), "csr_spmm");
  EXPECT_TRUE(launch.run().matches_cpu());
}

TEST_P(SpmmCandidate, LeavesOffsetsBeyond32BitsToOurOwnKernel) {
  const Tensor offsets = int64s({0, 1}).to(DType::int32);
  const Tensor column = int64s({0}).to(DType::int32);
  const Tensor row = filled({1, 4}, 1);
  detail::Spmm kernel{.y = row, .offsets = offsets, .columns = column, .values = row[0], .x = row};
  kernel.may_repeat = false;
  kernel.values.shape = {1};
  kernels::CudaStream stream = detail::cuda::compute_stream(test_device().index());
  EXPECT_EQ(prepare(kernel, stream).variant, GetParam());
  kernel.x.shape[0] = 1 << 29;  // Preparing reads no element.
  EXPECT_STREQ(prepare(kernel, stream).variant, "csr_spmm");
}

TEST_P(SddmmCandidate, HandlesEveryWidthInAGraphToo) {
  for (const std::int64_t width : kWidths) {
    GpuLaunch launch = sddmm_launch(small_graph(), {.width = width});
    EXPECT_EQ(launch.variant(), GetParam());
    EXPECT_TRUE(launch.run().matches_cpu()) << width;
    EXPECT_TRUE(launch.replay().matches_cpu()) << width;
  }
}

TEST_P(SddmmCandidate, HandlesMisalignedOperandsRepeatedEntriesAndEmptySizes) {
  EXPECT_TRUE(sddmm_launch(small_graph(), {.width = 16, .misaligned = true}).run().matches_cpu());
  EXPECT_TRUE(sddmm_launch(multigraph(), {.width = 4}).run().matches_cpu());
  EXPECT_TRUE(sddmm_launch(small_graph(), {.width = 0}).run().matches_cpu());
  for (const Pattern& pattern : empty_patterns()) {
    EXPECT_TRUE(sddmm_launch(pattern, {.width = 5}).run().matches_cpu());
  }
}

std::string candidate_of(const testing::TestParamInfo<std::string>& named) { return named.param; }

INSTANTIATE_TEST_SUITE_P(, SpmmCandidate, testing::ValuesIn(candidate_names(detail::Spmm::kName)),
                         candidate_of);
INSTANTIATE_TEST_SUITE_P(, SddmmCandidate, testing::ValuesIn(candidate_names(detail::Sddmm::kName)),
                         candidate_of);

TEST(ScatterSpmm, MatchesTheCpuWithAtomicsAndInFixedPoint) {
  for (const bool fixed : {false, true}) {
    set_deterministic(fixed);
    for (const std::int64_t width : {7, 40}) {
      GpuLaunch launch = scatter_spmm_launch(small_graph(), {.width = width, .bias = true});
      EXPECT_EQ(launch.variant(), fixed ? "fixed_point" : "atomic");
      EXPECT_TRUE(launch.replay().matches_cpu()) << width;
    }
    EXPECT_TRUE(scatter_spmm_launch(multigraph(), {.width = 3, .values = inexact_values})
                    .run()
                    .matches_cpu({}));
    for (const Pattern& pattern : empty_patterns()) {
      EXPECT_TRUE(scatter_spmm_launch(pattern, {.width = 5, .bias = true}).run().matches_cpu());
    }
  }
}

}  // namespace
}  // namespace reprise::test
