// A compiled step whose C++ does something else from call to call gives the eager results, and
// still replays.
#include <random>

#include "support/testing.h"

namespace reprise::test {
namespace {

constexpr int kCalls = 40;

class HostState : public testing::Test {
 protected:
  /// A step is given the number of its call, and makes its own state when that is 0.
  using Step = std::function<Tensor(int)>;

  /// Checks every result against the eager one.
  static CompileStats compare(const Step& step) {
    int call = 0;
    auto compiled = compile([&] { return step(call); });
    std::vector<Tensor> expected;
    std::vector<Tensor> actual;
    manual_seed(0);
    for (call = 0; call < kCalls; ++call) expected.push_back(clone(step(call).detach()));
    manual_seed(0);
    for (call = 0; call < kCalls; ++call) actual.push_back(compiled().detach());
    for (call = 0; call < kCalls; ++call) {
      EXPECT_TRUE(same_bits(actual[call], expected[call])) << "at call " << call;
    }
    return compiled.stats();
  }

  const Tensor x = floats({1, 2, 3});
};

TEST_F(HostState, APeriodicBranchRunsWhenItIsDue) {
  const Tensor w = floats({0});
  for (const int period : {2, 3, 10, 16}) {
    const CompileStats stats = compare([&](int call) {
      assign(w, w * (call == 0 ? 0 : 1) + 1);
      if (call % period == 0) assign(w, w + 1000);
      return w * 2;
    });
    EXPECT_EQ(stats.plans, 2);
    EXPECT_GE(stats.replays, kCalls - 4);
  }
}

TEST_F(HostState, AChoiceDrawnOnTheHostIsDrawnOnEveryCall) {
  // NOLINTBEGIN(bugprone-random-generator-seed): both runs must draw the same.
  std::mt19937 engine;
  const CompileStats stats = compare([&](int call) {
    if (call == 0) engine.seed(1);
    const Tensor y = exp(x);
    return engine() % 3 == 0 ? tanh(y) : sigmoid(y);
  });
  // NOLINTEND(bugprone-random-generator-seed)
  EXPECT_EQ(stats.replays, kCalls - 4);
}

TEST_F(HostState, ANumberThatKeepsChangingNeedsOnePlan) {
  const Tensor whole = int64s({1, 2, 3});
  const Step steps[] = {
      [&](int call) { return tanh(x * (0.1 * call)) + 1; },
      [&](int call) { return clamp(x, 0.05 * call, 2 + 0.01 * call); },
      [&](int call) { return whole + ((std::int64_t{1} << 53) + call); },
      [&](int call) { return full({2}, call, {.dtype = DType::uint8, .device = x.device()}); },
      [&](int call) { return x + floats({static_cast<float>(call), 0, 1}); },
      [&](int call) { return dropout(x + 1, 0.1 + 0.01 * call) * 2; },
      [&](int call) { return x + normal({3}, 0, 1 + call, {.device = x.device()}); }};
  for (const Step& step : steps) {
    const CompileStats stats = compare(step);
    EXPECT_EQ(stats.plans, 1);
    EXPECT_EQ(stats.replays, kCalls - 2);
  }
}

TEST_F(HostState, ANumberThatChangesNowAndThenMissesOnlyOnce) {
  const CompileStats stats = compare([&](int call) { return x * (call / 8) + 1; });
  EXPECT_EQ(stats.plans, 1);
  EXPECT_EQ(stats.replays, kCalls - 3);
}

TEST_F(HostState, AReboundTensorIsUsedThoughTheOldOneLives) {
  const Tensor other = floats({4, 5, 6});
  EXPECT_EQ(compare([&](int call) { return (call < 20 ? x : other) * 2; }).replays, kCalls - 4);
  EXPECT_GE(compare([&](int call) { return (call % 2 == 0 ? x : other) * 2; }).replays, kCalls - 3);
}

TEST_F(HostState, TwoVariablesMayComeToBeOneTensor) {
  const Tensor a = floats({0});
  const Tensor b = floats({0});
  compare([&](int call) {
    if (call == 0) assign(b, 0);
    assign(a, call);
    assign(call % 5 == 4 ? a : b, b + 1);
    return a + b;
  });
}

TEST_F(HostState, ACounterMayChooseTheRowsThatAreReadAndWritten) {
  const Tensor data = counting({kCalls, 3});
  const Tensor log = filled({kCalls, 3}, 0);
  const CompileStats stats = compare([&](int call) {
    assign(slice(log[call], 0, 0, 3, 2), sum(data[call] * x));
    return log[call] + 1;
  });
  EXPECT_EQ(stats.plans, 1);
  EXPECT_EQ(stats.replays, kCalls - 3);
}

TEST_F(HostState, AStateMayBeReboundToItsSuccessor) {
  Tensor h;
  const CompileStats stats = compare([&](int call) { return h = tanh(call == 0 ? x : h + x); });
  EXPECT_GE(stats.replays, kCalls - 4);
}

TEST_F(HostState, LossesMayBeCollected) {
  std::vector<Tensor> losses;
  Tensor total = filled({}, 0);
  auto step = compile([&](const Tensor& batch) {
    losses.push_back(sum(batch * 2));
    total = total + losses.back();
  });
  for (int i = 0; i < 8; ++i) step(x + i);
  EXPECT_TRUE(holds(stack(losses), {12, 18, 24, 30, 36, 42, 48, 54}));
  EXPECT_EQ(total.item(), 264);
  EXPECT_EQ(step.stats().replays, 5);
}

TEST_F(HostState, AnArgumentMayBeKept) {
  std::vector<Tensor> seen;
  auto step = compile([&](const Tensor& batch) {
    seen.push_back(batch);
    return batch + seen.front();
  });
  for (int i = 0; i < 6; ++i) EXPECT_EQ(step(floats({static_cast<float>(i + 1)})).item(), i + 2);
  EXPECT_TRUE(holds(cat(seen), {1, 2, 3, 4, 5, 6}));
}

TEST_F(HostState, GradientsMayBeAccumulated) {
  const Parameter w(x);
  Gradients total;
  const CompileStats stats = compare([&](int call) {
    if (call == 0) assign(w, x);
    total += backward(sum(square(w - 0.1 * call)));
    if (call % 4 == 3) {
      const NoGrad no_grad;
      assign(w, w - 0.01 * std::exchange(total, {})[w]);
    }
    return w.value() * 1;
  });
  EXPECT_GE(stats.replays, kCalls - 9);
}

TEST_F(HostState, AGraphMayBeKeptForALaterCall) {
  const Parameter w(x);
  Tensor loss;
  const CompileStats stats = compare([&](int call) {
    loss = call % 4 == 0 ? sum(dropout(w, 0.5)) : tanh(loss * sum(w));
    return call % 4 == 3 ? Tensor(backward(loss)[w]) : x * 1;
  });
  EXPECT_GT(stats.replays, kCalls / 2);
}

TEST_F(HostState, AParameterMayBeMadeReplacedOrFrozenInTheStep) {
  Parameter w;
  compare([&](int call) {
    if (call % 15 == 0) w = Parameter(x * call);
    w.set_frozen(call % 7 == 6);
    const Tensor loss = sum(square(w));
    return loss.requires_grad() ? Tensor(backward(loss)[w]) : x * 0;
  });
}

TEST_F(HostState, TheSeedMayBeSetInTheStep) {
  compare([&](int call) {
    if (call % 9 == 0) manual_seed(call % 2);
    return rand_like(x);
  });
}

}  // namespace
}  // namespace reprise::test
