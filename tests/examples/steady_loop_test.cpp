// In a steady loop on a GPU, the host never waits for the step that it has just queued.
#include "examples/example_run.h"
#include "gcn/support/program.h"
#include "gin/support/program.h"
#include "gpt/support/program.h"
#include "reprise/kernels/detail/tuner.h"
#include "runoff/support/program.h"
#include "sparse_cnn/support/program.h"
#include "support/runtime_calls.h"
#include "support/testing.h"
#include "text/support/program.h"
#include "trajectory/support/program.h"

namespace reprise::test {
namespace {

/// Further steps of the same epoch, or for `gcn` further epochs, add no wait. A new plan may.
void expect_no_waits(Program program, const Flags& flags, bool is_dry = false) {
  if (!is_emulated()) GTEST_SKIP() << "Only the emulator counts calls to the CUDA runtime.";
#ifdef REPRISE_WITH_CUDA
  // A dry run has no results for the tuner to compare.
  const detail::cuda::ForceCandidates force(
      "gemm_fp32,csr_spmm,edge_sddmm,lstm_stepwise,conv_tiled,conv_masked");
#endif
  const auto calls_in = [&](int steps) {
    const auto train = [&] {
      const ExampleRun run =
          run_example(program, flags + Flags{"--max-steps", std::to_string(steps)});
      EXPECT_EQ(run.status, 0) << run.errors;
    };
    return runtime_calls_of([&] { is_dry ? dry_run(train) : train(); });
  };
  const int steps = is_dry ? 40 : 8;
  const emulator::CallCounts few = calls_in(steps), more = calls_in(2 * steps);
  EXPECT_GE(more.graph_launches, few.graph_launches + steps * 3 / 4);
  EXPECT_LE(more.drains, few.drains + 2);
}

TEST(SteadyLoop, OfGcn) { expect_no_waits(examples::gcn::run, {"--nodes", "70"}); }

TEST(SteadyLoop, OfGin) {
  expect_no_waits(examples::gin::run,
                  {"--graphs", "80", "--hidden", "4", "--layers", "2", "--batch-size", "4"});
}

TEST(SteadyLoop, OfText) {
  expect_no_waits(examples::text::run, {"--width", "8", "--feedforward", "8", "--heads", "2",
                                        "--max-length", "4", "--rows", "50", "--batch-size", "2"});
}

TEST(SteadyLoop, OfGpt) {
  expect_no_waits(examples::gpt::run,
                  {"--width", "8", "--heads", "2", "--layers", "1", "--context", "4", "--sentences",
                   "10", "--batch-size", "2", "--tokens", "1"});
}

TEST(SteadyLoop, OfRunoff) {
  expect_no_waits(examples::runoff::run,
                  {"--generated-basins", "2", "--generated-years", "1", "--seq-length", "3",
                   "--hidden", "4", "--batch-size", "4"});
}

TEST(SteadyLoop, OfTrajectory) {
  expect_no_waits(examples::trajectory::run, {"--scenes", "700", "--batch-size", "8"},
                  /*is_dry=*/true);
}

TEST(SteadyLoop, OfSparseCnn) {
  expect_no_waits(examples::sparse_cnn::run,
                  {"--size", "8", "--samples", "50", "--batch-size", "2"});
}

}  // namespace
}  // namespace reprise::test
