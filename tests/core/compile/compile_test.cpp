// What a compiled step takes, returns and keeps, and when it replays.
#include <cstdlib>

#include "support/testing.h"

namespace reprise::test {
namespace {

/// One type for the many steps that map a tensor to a tensor, which keeps the build short.
using Function = std::function<Tensor(const Tensor&)>;

Tensor twice_plus_one(const Tensor& x) { return x * 2 + 1; }

void call(Compiled<Function>& step, const Tensor& x, int times) {
  for (int i = 0; i < times; ++i) step(x);
}

TEST(Compile, RunsTheCodeOnceACallAndReplaysFromTheThird) {
  int runs = 0;
  auto step = compile<Function>([&](const Tensor& x) {
    ++runs;
    return twice_plus_one(x);
  });
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(step(floats({static_cast<float>(i)})).item(), 2 * i + 1);
    EXPECT_EQ(step.stats().why_eager.empty(), i >= 2);
  }
  EXPECT_EQ(runs, 10);
  const CompileStats stats = step.stats();
  EXPECT_EQ(stats.calls, 10);
  EXPECT_EQ(stats.replays, 8);
  EXPECT_EQ(stats.plans, 1);
  EXPECT_EQ(stats.launches, 1);  // They are fused.
}

TEST(Compile, MakesEachCallExactlyOneStep) {
  const Tensor count = floats({0});
  auto step = compile([&] { assign(count, count + 1); });
  for (int i = 1; i <= 20; ++i) {
    step();
    EXPECT_EQ(count.item(), i);
  }
  EXPECT_EQ(step.stats().replays, 18);
}

TEST(Compile, NeverOverwritesAnEarlierResult) {
  auto step = compile<Function>(twice_plus_one);
  std::vector<Tensor> results(6);
  for (int i = 0; i < 6; ++i) results[i] = step(floats({static_cast<float>(i)}));
  EXPECT_TRUE(holds(cat(results), {1, 3, 5, 7, 9, 11}));
}

TEST(Compile, ReturnsStateAsItWasAtThatCall) {
  const Tensor count = floats({0});
  auto step = compile([&] {
    assign(count, count + 1);
    return Tensor(count);
  });
  std::vector<Tensor> results(5);
  for (Tensor& result : results) result = step();
  EXPECT_TRUE(holds(cat(results), {1, 2, 3, 4, 5}));
}

TEST(Compile, CopiesReturnedStateThatAnEarlierCallMade) {
  Tensor state;
  int count = 0;
  auto step = compile([&] {
    if (!state.defined()) state = filled({1}, 0);
    assign(state, count++);
    return state;
  });
  step();
  std::vector<Tensor> results(4);
  for (Tensor& result : results) result = step();
  EXPECT_TRUE(holds(cat(results), {1, 2, 3, 4}));
}

TEST(Compile, TakesItsOwnResultAsTheNextArgument) {
  auto step = compile<Function>(twice_plus_one);
  Tensor h = floats({0});
  for (int i = 0; i < 10; ++i) h = step(h);
  EXPECT_EQ(h.item(), 1023);
}

TEST(Compile, PassesGradientsToItsParametersAndArguments) {
  const Parameter weight(floats({2, -1}));
  const auto backbone = [&](const Tensor& x) { return tanh(weight * x); };
  auto step = compile<Function>(backbone);
  for (int i = 0; i < 6; ++i) {
    const Tensor x = track(floats({0.1f * static_cast<float>(i), 0.3f}));
    const Gradients expected = backward(sum(square(backbone(backbone(x)))));
    const Gradients actual = backward(sum(square(step(step(x)))));
    EXPECT_TRUE(same_bits(actual[weight], expected[weight]));
    EXPECT_TRUE(same_bits(actual[x], expected[x]));
  }
  EXPECT_EQ(step.stats().replays, 10);
}

TEST(Compile, DetachesResultsWhoseGraphItsBackwardHasUsedUp) {
  const Parameter weight(floats({2}));
  auto step = compile([&](const Tensor& x) {
    const Tensor loss = weight * x;
    static_cast<void>(backward(loss));
    return std::tuple(loss, loss + 1, weight + 1);
  });
  for (int i = 0; i < 4; ++i) {
    const auto [loss, derived, untouched] = step(floats({1}));
    EXPECT_FALSE(loss.requires_grad());
    EXPECT_FALSE(derived.requires_grad());
    EXPECT_TRUE(untouched.requires_grad());
  }
}

struct Batch {
  Tensor x, absent;
  std::vector<Tensor> terms;
  REPRISE_FIELDS(x, absent, terms)
};

TEST(Compile, TakesAndReturnsStructsTuplesAndLists) {
  auto step = compile([](const Batch& batch) {
    const Tensor total = batch.x + batch.terms[0];
    return std::tuple(Batch{total, {}, {total[1], total * batch.terms[1]}}, 7);
  });
  for (const float value : {1.f, 2.f, 3.f, 4.f, 5.f}) {
    const auto [out, number] = step(Batch{floats({0, 10}), {}, {floats({value}), floats({2})}});
    EXPECT_TRUE(holds(out.x, {value, 10 + value}));
    EXPECT_FALSE(out.absent.defined());
    EXPECT_TRUE(holds(out.terms.at(0), {10 + value}));
    EXPECT_TRUE(holds(out.terms.at(1), {2 * value, 20 + 2 * value}));
    EXPECT_EQ(number, 7);
  }
  EXPECT_EQ(step.stats().replays, 3);
}

TEST(Compile, FollowsAnArgumentThatIsASliceOfADataSet) {
  const Tensor data = counting({8, 3});
  auto step = compile<Function>([](const Tensor& row) { return sum(row); });
  for (int i = 0; i < 8; ++i) EXPECT_EQ(step(data[i]).item(), 9 * i + 3);
  EXPECT_EQ(step.stats().replays, 6);
}

TEST(Compile, TellsArgumentsApartThatWereOneTensorWhenRecorded) {
  const Tensor captured = floats({100});
  auto step = compile([&](const Tensor& a, const Tensor& b) { return a - 2 * b + captured; });
  for (int i = 0; i < 3; ++i) EXPECT_EQ(step(captured, captured).item(), 0);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(step(floats({5}), floats({1})).item(), 103);
}

TEST(Compile, ReadsTheCurrentContentsOfACapturedTensor) {
  const Tensor offset = floats({0});
  auto step = compile<Function>([&](const Tensor& x) { return x + offset; });
  call(step, floats({1}), 5);
  assign(offset, 10);
  EXPECT_EQ(step(floats({1})).item(), 11);
}

TEST(Compile, KeepsAConstantMadeFromHostValuesInTheStep) {
  auto step = compile<Function>([](const Tensor& x) {
    const Tensor scratch = floats({1, 2});
    assign(scratch, scratch * x);
    return scratch + 1;
  });
  for (int i = 0; i < 6; ++i) EXPECT_TRUE(holds(step(floats({3})), {4, 7}));
  EXPECT_EQ(step.stats().replays, 4);
}

TEST(Compile, KeepsAPlanForEachShapeStrideAndType) {
  const Tensor arguments[] = {counting({2, 2}), counting({3, 2}), transpose(counting({2, 2})),
                              counting({2, 2}).to(DType::int32)};
  auto step = compile<Function>(twice_plus_one);
  for (int round = 0; round < 4; ++round) {
    for (const Tensor& x : arguments) EXPECT_TRUE(same_bits(step(x), twice_plus_one(x)));
  }
  EXPECT_EQ(step.stats().plans, 4);
  EXPECT_EQ(step.stats().replays, 8);
}

TEST(Compile, NeedsOnePlanForAllValuesOfANumberArgument) {
  auto step = compile([](const Tensor& x, int factor) { return x * factor; });
  for (int i = 0; i < 8; ++i) EXPECT_EQ(step(floats({5}), i).item(), 5 * i);
  EXPECT_EQ(step.stats().plans, 1);
  EXPECT_EQ(step.stats().replays, 6);
}

TEST(Compile, KeepsAPlanForEachModeAndPrecision) {
  auto step = compile<Function>([](const Tensor& x) { return dropout(x, 1) + is_grad_enabled(); });
  const Tensor x = floats({10});
  for (int round = 0; round < 4; ++round) {
    set_precision(Precision::tf32);
    EXPECT_EQ(step(x).item(), 1);
    set_precision(Precision::fp32);
    EXPECT_EQ(step(x).item(), 1);
    const EvalMode evaluation;
    EXPECT_EQ(step(x).item(), 11);
    const NoGrad no_grad;
    EXPECT_EQ(step(x).item(), 10);
  }
  EXPECT_EQ(step.stats().plans, 3);  // The last two differ only in a number.
}

TEST(Compile, StaysEagerAndSaysWhyIfShapesNeverRepeat) {
  auto step = compile<Function>([](const Tensor& x) { return sum(x); });
  for (int size = 1; size <= 40; ++size) EXPECT_EQ(step(filled({size}, 1)).item(), size);
  EXPECT_EQ(step.stats().replays, 0);
  EXPECT_TRUE(contains(step.stats().why_eager, {"shape"}));
}

TEST(Compile, DropsThePlanUnusedForLongest) {
  auto step = compile<Function>(twice_plus_one, {.max_plans = 2});
  call(step, counting({1}), 3);
  call(step, counting({2}), 3);
  step(counting({1}));
  call(step, counting({3}), 3);
  EXPECT_EQ(step.stats().plans, 2);
  step(counting({1}));
  EXPECT_EQ(step.stats().why_eager, "");
  EXPECT_TRUE(holds(step(counting({2})), {1, 3}));
  EXPECT_NE(step.stats().why_eager, "");
}

TEST(Compile, DropsLaunchesWhoseResultsNothingReads) {
  auto step = compile<Function>([](const Tensor& x) {
    const Tensor unused = exp(sin(x));
    return x + 1;
  });
  call(step, floats({1}), 3);
  EXPECT_EQ(step.stats().launches, 1);
  EXPECT_EQ(step.stats().dropped_launches, 2);
}

Tensor twenty_ops(const Tensor& x) {
  Tensor y = x;
  for (int i = 0; i < 20; ++i) y = y + 1;
  return sum(y);
}

TEST(Compile, PacksTemporariesByLifetimeIntoAnArenaThatPlansShare) {
  constexpr std::size_t kTemporaryBytes = 1024 * sizeof(float);
  auto step = compile<Function>(twenty_ops);
  call(step, filled({512}, 0), 3);
  call(step, filled({1024}, 0), 3);
  const std::size_t arena = step.stats().arena_bytes;
  EXPECT_GE(arena, kTemporaryBytes);
  EXPECT_LT(arena, 4 * kTemporaryBytes);

  call(step, filled({1000}, 0), 3);
  EXPECT_EQ(step.stats().arena_bytes, arena);
  EXPECT_EQ(step(filled({512}, 1)).item(), 512 * 21);  // Its arena has moved since.
  EXPECT_EQ(step.stats().why_eager, "");
}

TEST(Compile, ReleasesTheEagerCacheForItsArenaAndTheArenaAtTheEnd) {
  const Tensor x = filled({4096}, 0);
  const std::size_t before = memory_stats(test_device()).in_use_bytes;
  {
    auto step = compile<Function>(twenty_ops);
    call(step, x, 3);
    EXPECT_LT(memory_stats(test_device()).cached_bytes, 4096 * sizeof(float));
  }
  EXPECT_EQ(memory_stats(test_device()).in_use_bytes, before);
}

TEST(Compile, BecomesPartOfAStepThatCallsIt) {
  auto inner = compile<Function>(twice_plus_one);
  call(inner, floats({0}), 3);
  auto outer = compile<Function>([&](const Tensor& x) { return inner(inner(x)); });
  for (int i = 0; i < 6; ++i) EXPECT_EQ(outer(floats({static_cast<float>(i)})).item(), 4 * i + 3);
  EXPECT_EQ(outer.stats().replays, 4);
}

TEST(Compile, RunsEagerlyWhenTurnedOff) {
  auto by_option = compile<Function>(twice_plus_one, {.enabled = false});
  call(by_option, floats({1}), 4);
  EXPECT_EQ(by_option.stats().replays, 0);

  setenv("REPRISE_COMPILE", "off", 1);
  auto by_environment = compile<Function>(twice_plus_one);
  call(by_environment, floats({1}), 4);
  unsetenv("REPRISE_COMPILE");
  EXPECT_EQ(by_environment.stats().replays, 0);
  EXPECT_TRUE(contains(by_environment.stats().why_eager, {"REPRISE_COMPILE"}));
}

}  // namespace
}  // namespace reprise::test
