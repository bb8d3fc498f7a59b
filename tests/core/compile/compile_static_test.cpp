// What `assume_static` skips, and what it still follows.
#include "support/testing.h"

namespace reprise::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

Compiled<Function> compile_static(const Function& step) {
  return compile(step, {.assume_static = true});
}

TEST(StaticStep, SkipsItsCodeOnceItHasAPlan) {
  int runs = 0;
  auto step = compile(
      [&](const Tensor& x) {
        ++runs;
        return std::pair(x * 2, 7);
      },
      {.assume_static = true});
  for (int i = 0; i < 20; ++i) {
    const auto [y, number] = step(floats({static_cast<float>(i)}));
    EXPECT_EQ(y.item(), 2 * i);
    EXPECT_EQ(number, 7);
  }
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(step.stats().replays, 18);
}

TEST(StaticStep, FollowsLiveValuesRandomNumbersAndReset) {
  float live = 0;
  float factor = 2;
  const Function body = [&](const Tensor& x) {
    return x * factor + live_value([&] { return live; }, x.device()) + rand_like(x);
  };
  auto step = compile_static(body);
  for (int i = 0; i < 12; ++i) {
    live += 1;
    if (i == 6) {
      factor = 5;
      step.reset();
    }
    manual_seed(i);
    const Tensor expected = body(floats({1}));
    manual_seed(i);
    EXPECT_TRUE(same_bits(step(floats({1})), expected));
  }
  EXPECT_EQ(step.stats().replays, 8);
}

TEST(StaticStep, FollowsFreezing) {
  Parameter w(floats({1}));
  auto step = compile_static([&](const Tensor& x) { return x * (w.frozen() ? 2 : 3); });
  for (int i = 0; i < 16; ++i) {
    w.set_frozen(i / 4 % 2 == 1);
    EXPECT_EQ(step(floats({1})).item(), w.frozen() ? 2 : 3);
  }
}

TEST(StaticStep, ReadsAnArgumentThatItAlsoWritesAsEagerCodeWould) {
  const Tensor state = floats({0});
  auto step = compile_static([&](const Tensor& x) {
    assign(state, state + 1);
    return x * 1;
  });
  for (int i = 0; i < 4; ++i) step(floats({0}));
  EXPECT_EQ(step(state).item(), 5);
}

TEST(StaticStep, IsTracedAllTheSameIfItIsSeenNotToBeStatic) {
  int count = 0;
  auto counts = compile_static([&](const Tensor& x) { return x * ++count; });
  int turn = 0;
  auto alternates = compile_static([&](const Tensor& x) { return ++turn % 2 == 0 ? -x : x + 0; });
  std::vector<Tensor> kept;
  auto keeps = compile_static([&](const Tensor& x) { return kept.emplace_back(x + 1); });
  const Parameter w(floats({1}));
  auto backbone = compile_static([&](const Tensor& x) { return w * x; });
  for (int i = 1; i <= 8; ++i) {
    const Tensor x = floats({3});
    EXPECT_EQ(counts(x).item(), 3 * i);
    EXPECT_EQ(alternates(x).item(), i % 2 == 0 ? -3 : 3);
    keeps(x);
    EXPECT_EQ(backward(backbone(x))[w].item(), 3);
  }
  EXPECT_EQ(kept.size(), 8U);
}

TEST(StaticStep, RefusesAHostEffectThatItWouldSkip) {
  auto step = compile([] { manual_seed(1); }, {.assume_static = true});
  EXPECT_TRUE(throws(std::ref(step), {"manual_seed", "assume_static"}));
}

TEST(StaticStep, IsWorthTheTraceTimeThatAProfileGivesOnlyForAStepThatNeverChanged) {
  const auto trace_seconds = [](const Function& body) {
    auto step = compile(body);
    const Profiler profiler;
    for (int i = 0; i < 12; ++i) step(floats({1}));
    return profiler.profile().trace_seconds;
  };
  int count = 0;
  EXPECT_GT(trace_seconds([](const Tensor& x) { return x * 2; }), 0);
  EXPECT_EQ(trace_seconds([&](const Tensor& x) { return x * ++count; }), 0);
}

}  // namespace
}  // namespace reprise::test
