#include "reprise/kernels/detail/tuner.h"

#include <gtest/gtest.h>

#include <thread>
#include <utility>
#include <vector>

#include "cuda/gemm/epilogue.h"
#include "cuda/tuner/choose.h"
#include "operands.h"
#include "reprise/core/creation.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "support/device.h"

namespace reprise::test {
namespace {

namespace cuda = detail::cuda;
using kernels::CudaStream;

/// A job of the tests' own, y = x, whose candidates count their runs.
struct Copy {
  static constexpr const char* kName = "copy";
  kernels::Out y;
  kernels::In x;
  REPRISE_FIELDS(y, x)
};

int runs = 0;

void copy_once(const Copy& kernel, CudaStream& stream) {
  ++runs;
  cuda::finish(kernel.y, kernel.x.data(), 1, {}, stream);
}

void copy_many_times(const Copy& kernel, CudaStream& stream) {
  for (int i = 0; i < 50; ++i) copy_once(kernel, stream);
}

void drop_negatives(const Copy& kernel, CudaStream& stream) {
  cuda::finish(kernel.y, kernel.x.data(), 1, {.activation = Activation::relu}, stream);
}

void do_nothing(const Copy& /*kernel*/, CudaStream& /*stream*/) {}

template <void (*run)(const Copy&, CudaStream&)>
cuda::MaybeRoutine<Copy> make_routine(const Copy& /*kernel*/, const CudaStream& /*stream*/) {
  return cuda::Routine<Copy>{.run = run};
}

cuda::MaybeRoutine<Copy> withdraw(const Copy& /*kernel*/, const CudaStream& /*stream*/) {
  return std::nullopt;
}

constexpr cuda::Candidate<Copy> kQuick{{"quick", true}, make_routine<copy_once>};
constexpr cuda::Candidate<Copy> kSlow{{"slow", true}, make_routine<copy_many_times>};
constexpr cuda::Candidate<Copy> kErratic{{"erratic", false}, make_routine<copy_once>};
constexpr cuda::Candidate<Copy> kWrong{{"wrong", true}, make_routine<drop_negatives>};
constexpr cuda::Candidate<Copy> kIdle{{"idle", true}, make_routine<do_nothing>};
constexpr cuda::Candidate<Copy> kAbsent{{"absent", true}, withdraw};

class Tuner : public testing::Test {
 protected:
  Tuner() {
    cuda::reset_tuner();
    runs = 0;
  }
  ~Tuner() override { cuda::reset_tuner(); }

  /// The operands are all zeros, on which even the wrong candidate is right.
  static std::string choice(const std::vector<cuda::Candidate<Copy>>& candidates, int size = 100,
                            float leeway = 0) {
    const Tensor x = zeros({size}, {.device = test_device()});
    const Tensor y = ones_like(x);
    CudaStream stream = cuda::compute_stream(test_device().index());
    stream.op = "duplicate";
    const char* variant = cuda::choose(Copy{y, x}, stream, candidates, {leeway}).variant;
    EXPECT_TRUE(same_bits(y, ones_like(x))) << "tuning wrote to the real result";
    return variant;
  }
};

TEST_F(Tuner, KeepsTheCandidateThatDoesAFiftiethOfTheWork) {
  if (!is_emulated()) GTEST_SKIP() << "A real time depends on what else the GPU is doing.";
  EXPECT_EQ(choice({kSlow, kQuick}), "quick");
  cuda::reset_tuner();
  EXPECT_EQ(choice({kQuick, kSlow}), "quick");
}

TEST_F(Tuner, CapturesALongCandidateOnceAndRepeatsAShortOneWithinItsGraph) {
  if (!is_emulated()) GTEST_SKIP() << "What is long depends on the GPU and its load.";
  choice({kQuick, kErratic}, 1 << 15);
  EXPECT_EQ(std::exchange(runs, 0), 2 * 2) << "each is checked, and captured once";
  choice({kQuick, kErratic}, 1);
  EXPECT_GT(runs, 2 * 3) << "each is checked, captured once, and captured with repeats";
}

TEST_F(Tuner, RacesOnceForABucketOfShapes) {
  const std::string winner = choice({kSlow, kQuick}, 100);
  runs = 0;
  EXPECT_EQ(choice({kSlow, kQuick}, 100), winner);
  EXPECT_EQ(choice({kSlow, kQuick}, 120), winner);
  EXPECT_EQ(runs, 0);
  choice({kSlow, kQuick}, 1000);
  EXPECT_GT(runs, 0);
}

TEST_F(Tuner, MeasuresALeewayAgainstTheLargestResult) {
  // The wrong candidate turns -3 into 0, and the largest result is 3.
  EXPECT_TRUE(throws([] { choice({kWrong, kQuick}, 100, 0.9f); }, {"wrong and quick"}));
  EXPECT_NO_THROW(choice({kWrong, kQuick}, 100, 1));
}

TEST_F(Tuner, StrictModeThrowsWhenCandidatesDisagreeWhateverTheUsersData) {
  EXPECT_TRUE(throws([] { choice({kWrong, kQuick}); },
                     {"duplicate", "wrong and quick", "x [100]", "REPRISE_CUDA_STRICT=0"}));
}

TEST_F(Tuner, NoticesACandidateThatWritesNothing) {
  EXPECT_TRUE(throws([] { choice({kIdle, kQuick}); }, {"idle and quick"}));
}

TEST_F(Tuner, DropsACandidateThatDisagreesForThatBucketOfShapes) {
  const bool was_strict = cuda::set_strict(false);
  EXPECT_EQ(choice({kWrong, kSlow}, 100), "slow");
  EXPECT_EQ(choice({kWrong, kSlow}, 120), "slow");
  EXPECT_EQ(choice({kWrong, kSlow}, 1000), "slow");
  cuda::set_strict(was_strict);
  const std::vector<cuda::DroppedCandidate> dropped = cuda::dropped_candidates();
  ASSERT_EQ(dropped.size(), 1);
  EXPECT_EQ(dropped[0].times, 2);
  EXPECT_FALSE(dropped[0].is_banned);
  EXPECT_TRUE(contains(dropped[0].reason, {"wrong and slow", "x [100]"}));
}

TEST_F(Tuner, DoesNotRaceTheOnlyCandidateLeft) {
  EXPECT_EQ(choice({kAbsent, kSlow}), "slow");
  EXPECT_EQ(runs, 0);
}

TEST_F(Tuner, DeterministicModeTakesTheFirstThatRepeatsUntimed) {
  choice({kErratic, kSlow, kQuick});
  runs = 0;
  set_deterministic(true);
  EXPECT_EQ(choice({kErratic, kSlow, kQuick}), "slow");
  EXPECT_EQ(runs, 0);
}

TEST_F(Tuner, DeterministicModeNeverTakesCusparseForSpmm) {
  set_deterministic(true);
  const cuda::ForceCandidates force("cusparse_spmm");
  EXPECT_EQ(spmm_launch({{2, 1}, 3}, {.width = 4}).variant(), "csr_spmm");
}

TEST_F(Tuner, RacesTheRealCandidatesAndTheyAgree) {
  const Pattern pattern(power_law(20, 15), 20);
  EXPECT_TRUE(gemm_launch({.m = 33, .n = 9, .k = 70, .bias = true, .precision = Precision::tf32})
                  .run()
                  .matches_cpu());
  EXPECT_TRUE(spmm_launch(pattern, {.width = 8, .reordered = true}).run().matches_cpu());
  EXPECT_TRUE(sddmm_launch(pattern, {.width = 8}).run().matches_cpu());
}

TEST_F(Tuner, ServesSeveralThreadsAtOnce) {
  std::vector<std::jthread> threads;
  for (const int m : {5, 5, 40}) {
    threads.emplace_back([m] {
      EXPECT_TRUE(gemm_launch({.m = m, .n = 6, .k = 7}).run().matches_cpu());
      EXPECT_TRUE(spmm_launch({power_law(m, 4), 9}, {.width = 4}).run().matches_cpu());
    });
  }
}

TEST_F(Tuner, ForcingNestsAndEndsWithItsScope) {
  set_deterministic(true);
  GpuLaunch launch = gemm_launch({});
  {
    const cuda::ForceCandidates outer("csr_spmm,gemm_fp32");
    EXPECT_EQ(launch.variant(), "gemm_fp32");
    {
      const cuda::ForceCandidates inner("gemm_tf32");
      EXPECT_EQ(launch.variant(), "cublaslt") << "TF32 was not asked for";
    }
    EXPECT_EQ(launch.variant(), "gemm_fp32");
  }
  EXPECT_EQ(launch.variant(), "cublaslt");
}

TEST_F(Tuner, RefusesAnUnknownNameAndListsTheKnownOnes) {
  EXPECT_TRUE(throws([] { const cuda::ForceCandidates force("csr_spmm,fastest"); },
                     {"\"fastest\"", "cublaslt", "edge_sddmm"}));
}

}  // namespace
}  // namespace reprise::test
