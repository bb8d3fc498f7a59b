// What the profiler counts. Its times are the machine's, so no test depends on them.
#include <sstream>
#include <thread>

#include "support/testing.h"

namespace reprise::test {
namespace {

/// The rows of one op added up.
OpProfile total_of(const Profile& profile, std::string_view op, bool backward = false) {
  OpProfile total;
  for (const OpProfile& row : profile.ops) {
    if (row.op != op || row.backward != backward) continue;
    total.calls += row.calls;
    total.warmup_calls += row.warmup_calls;
    total.flops += row.flops;
    total.bytes += row.bytes;
  }
  return total;
}

class Profiling : public testing::Test {
 protected:
  static constexpr double kProductFlops = 2 * 4 * 6 * 3;

  const Tensor a = track(counting({4, 6}));
  const Tensor b = counting({6, 3});
};

TEST_F(Profiling, CountsCallsFlopsAndBytesByOp) {
  const Profiler profiler;
  for (int i = 0; i < 5; ++i) exp(matmul(a, b));
  const Profile profile = profiler.profile();
  EXPECT_EQ(profile.ops.size(), 2U);
  EXPECT_EQ(profile.steps, 0);
  const OpProfile product = total_of(profile, "matmul");
  EXPECT_EQ(product.calls, 5);
  EXPECT_EQ(product.warmup_calls, 0);
  EXPECT_EQ(product.flops, 5 * kProductFlops);
  EXPECT_EQ(product.bytes, sizeof(float) * 5 * (24 + 18 + 12));
}

TEST_F(Profiling, ChargesBackwardToTheOpThatItDifferentiates) {
  const Tensor dy = counting({4, 3});
  const Profiler profiler;
  EXPECT_EQ(backward(matmul(a, b), {.gradient = dy}).size(), 1U);
  EXPECT_EQ(total_of(profiler.profile(), "matmul").flops, kProductFlops);
  EXPECT_EQ(total_of(profiler.profile(), "matmul", true).flops, kProductFlops);
}

TEST_F(Profiling, KeepsWarmUpApart) {
  const Profiler profiler({.warmup_steps = 2});
  for (int i = 0; i < 7; ++i) {
    const Profiler::Step step;
    matmul(a, b);
  }
  const Profile profile = profiler.profile();
  EXPECT_EQ(profile.warmup_steps, 2);
  EXPECT_EQ(profile.steps, 5);
  EXPECT_EQ(profile.replayed_steps, 0);
  EXPECT_EQ(total_of(profile, "matmul").warmup_calls, 2);
  EXPECT_EQ(total_of(profile, "matmul").calls, 5);
  EXPECT_EQ(total_of(profile, "matmul").flops, 5 * kProductFlops);
}

TEST_F(Profiling, SeesInsideReplaysAndCountsNoLaunchTwice) {
  auto step = compile([&] { return matmul(a, b); });
  const Profiler profiler;
  for (int i = 0; i < 20; ++i) step();
  const Profile profile = profiler.profile();
  EXPECT_EQ(profile.warmup_steps, 3);
  EXPECT_EQ(profile.steps, 17);
  EXPECT_EQ(profile.replayed_steps, 17);
  EXPECT_EQ(total_of(profile, "matmul").calls, 17);
  EXPECT_EQ(total_of(profile, "matmul").flops, 17 * kProductFlops);
  for (const OpProfile& row : profile.ops) EXPECT_GT(row.timed_calls, 0) << row.op;
}

TEST_F(Profiling, CountsCompiledCallsInsideAMarkedStepAsThatStep) {
  auto half = compile([&] { return matmul(a, b); });
  const Profiler profiler({.warmup_steps = 0});
  for (int i = 0; i < 3; ++i) {
    const Profiler::Step step;
    half();
    half();
  }
  EXPECT_EQ(profiler.profile().steps, 3);
  EXPECT_EQ(total_of(profiler.profile(), "matmul").calls, 6);
}

TEST_F(Profiling, IgnoresPausesAndOtherThreads) {
  auto evaluate = compile([&] { return exp(b); });
  const Profiler profiler({.warmup_steps = 0});
  {
    const Profiler::Pause pause;
    for (int i = 0; i < 4; ++i) evaluate();
  }
  std::thread([&] { exp(b); }).join();
  matmul(a, b);
  EXPECT_EQ(profiler.profile().steps, 0);
  EXPECT_EQ(total_of(profiler.profile(), "exp").calls, 0);
  EXPECT_EQ(total_of(profiler.profile(), "matmul").calls, 1);
}

TEST_F(Profiling, PrintsATableOfOps) {
  const Profiler profiler;
  exp(matmul(a, b));
  std::ostringstream out;
  out << profiler.profile();
  EXPECT_TRUE(contains(out.str(), {"matmul", "exp"}));
  const std::string top = profiler.profile().table(1);
  EXPECT_NE(contains(top, {"matmul"}) ? 1 : 0, contains(top, {"exp"}) ? 1 : 0) << top;
}

TEST_F(Profiling, AllowsOneProfilerAtATime) {
  const Profiler profiler;
  EXPECT_TRUE(throws([] { const Profiler second; }, {"Profiler"}));
}

}  // namespace
}  // namespace reprise::test
