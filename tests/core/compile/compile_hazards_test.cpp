// The ways in which a replay could silently differ from the code. Each is handled, or throws.
#include <stdexcept>

#include "support/testing.h"

namespace reprise::test {
namespace {

using Step = std::function<Tensor()>;

class Hazard : public testing::Test {
 protected:
  static void call(Compiled<Step>& step, int times) {
    for (int i = 0; i < times; ++i) step();
  }

  /// Whether compiling `body` and calling it a few times throws.
  static testing::AssertionResult is_refused(const Step& body,
                                             std::initializer_list<std::string_view> parts) {
    auto step = compile(body);
    return throws([&] { call(step, 3); }, parts);
  }

  const Tensor x = floats({3});
};

TEST_F(Hazard, ALiveValueIsEvaluatedOncePerCall) {
  int evaluations = 0;
  auto step =
      compile<Step>([&] { return x * live_value([&] { return ++evaluations; }, x.device()); });
  std::vector<Tensor> results(20);
  for (Tensor& result : results) result = step();  // The device may be many calls behind.
  EXPECT_TRUE(same_bits(cat(results), (counting({20}) + 1) * 3));
  EXPECT_EQ(step.stats().replays, 18);
}

TEST_F(Hazard, AValidRowCountInATensorIsReadOnEachCall) {
  const Tensor valid = int64s({0});
  const Tensor position = counting({8});
  auto step = compile<Step>([&] { return sum(where(position < valid, x, 0)); });
  for (int count = 0; count < 8; ++count) {
    assign(valid, count);
    EXPECT_EQ(step().item(), 3 * count);
  }
  EXPECT_EQ(step.stats().replays, 6);
}

TEST_F(Hazard, ReadingOnTheHostThrowsWithTheRemedy) {
  EXPECT_TRUE(is_refused([&] { return x * (x + 1).item(); },
                         {"item: cannot read", "Return the tensor from the step"}));
  EXPECT_TRUE(is_refused([&] { return x * x.to_vector()[0]; }, {"to_vector", "compiled step"}));
  EXPECT_TRUE(is_refused([&] { return x * to_string(x).size(); }, {"compiled step"}));
  EXPECT_TRUE(is_refused([] { return tensor(ones({1}).span<const float>()[0]); },
                         {"span", "compiled step"}));
  EXPECT_TRUE(is_refused([&] { return SparseMatrix::from_dense(unsqueeze(x, 0)).values(); },
                         {"compiled step"}));
  EXPECT_EQ(x.item(), 3);
}

TEST_F(Hazard, CopyingBetweenDevicesThrows) {
  REPRISE_SKIP_WITHOUT_GPU();
  EXPECT_TRUE(is_refused([&] { return (x + 1).to(Device::cpu()); }, {"compiled step"}));
}

TEST_F(Hazard, WritingToAnArgumentThrows) {
  auto step = compile([](const Tensor& argument) { assign(argument, 0); });
  EXPECT_TRUE(throws([&] { step(x); }, {"assign writes into an argument of shape [1]"}));
}

TEST_F(Hazard, AnArgumentThatIsAlsoTheStepsStateIsReadAsEagerCodeWould) {
  auto step = compile([&](const Tensor& argument) {
    assign(x, x + 1);
    return argument * 1;
  });
  for (int i = 0; i < 4; ++i) step(floats({0}));
  EXPECT_EQ(step(x).item(), 8);
}

TEST_F(Hazard, AnArgumentThatIsWhatTheStepWritesRaisesNoAlarm) {
  auto step = compile([&](const Tensor& argument) { assign(x, argument); });
  for (int i = 1; i <= 9; ++i) step(i % 4 == 0 ? x : floats({static_cast<float>(i)}));
  step(x);
  EXPECT_EQ(x.item(), 9);
}

TEST_F(Hazard, ALiveValueThatReadsATensorSeesTheOpsBeforeIt) {
  bool reads = false;
  auto step = compile<Step>([&] {
    assign(x, x + 1);
    const Tensor doubled = x * 2;
    return doubled + live_value([&] { return reads ? doubled.item() + x.item() : 0; }, x.device());
  });
  call(step, 4);
  reads = true;
  EXPECT_EQ(step().item(), 16 + 16 + 8);
}

TEST_F(Hazard, AStepThatDiffersOnEveryCallStaysEagerAndSaysWhy) {
  int count = 0;
  auto step = compile<Step>([&] { return sum(expand(x, {++count}) * 2); });
  for (int i = 1; i <= 10; ++i) EXPECT_EQ(step().item(), 6 * i);
  EXPECT_EQ(step.stats().replays, 0);
  EXPECT_TRUE(contains(step.stats().why_eager, {"multiply", "[9]", "[10]"}));
}

TEST_F(Hazard, TheOpsBeforeAnExceptionHaveRun) {
  bool failing = false;
  Tensor kept;
  auto step = compile<Step>([&] {
    assign(x, x + 1);
    kept = x * 2;
    if (failing) throw std::logic_error("Half-way.");
    assign(x, x + 10);
    return Tensor();
  });
  call(step, 4);
  failing = true;
  EXPECT_THROW(step(), std::logic_error);
  EXPECT_EQ(x.item(), 48);
  EXPECT_EQ(kept.item(), 96);
}

TEST_F(Hazard, AStepMayCatchTheErrorOfAnOp) {
  const Parameter weight(floats({2}));
  bool overwrites = false;
  auto step = compile<Step>([&] {
    const Tensor saved = x + 1;
    const Tensor loss = weight * saved;
    assign(overwrites ? saved : x + 1, 0);
    try {
      return Tensor(backward(loss)[weight]);
    } catch (const Error&) {
      return x * -1;
    }
  });
  for (int i = 0; i < 12; ++i) {
    overwrites = i > 4 && i % 2 == 0;
    EXPECT_EQ(step().item(), overwrites ? -3 : 4);
  }
}

TEST_F(Hazard, ASettingThatChangesInTheStepAppliesFromThereOn) {
  const Tensor a = randn({64, 64}, {.device = x.device()});
  bool switches = false;
  const auto body = [&] {
    const Tensor before = matmul(a, a);
    if (switches) set_precision(Precision::tf32);
    const Tensor after = matmul(a, a);
    set_precision(Precision::fp32);
    return stack({before, after});
  };
  auto step = compile<Step>(body);
  call(step, 4);
  switches = true;
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(same_bits(step(), body()));
}

TEST_F(Hazard, AnArgumentOverwrittenBeforeBackwardIsSeen) {
  const Parameter weight(floats({2}));
  auto step = compile([&](const Tensor& argument) { return weight * argument; });
  for (int i = 0; i < 4; ++i) {
    const Tensor loss = step(x);
    assign(x, i);
    EXPECT_TRUE(throws([&] { return backward(loss); }, {"overwritten"}));
  }
}

TEST_F(Hazard, CompoundAssignmentRefusesWhatItRefusesEagerly) {
  auto of_a_temporary = compile([](const Tensor& argument) {
    Tensor flat = flatten(argument * 2);
    return flat += 1;
  });
  for (int i = 0; i < 4; ++i) EXPECT_EQ(of_a_temporary(unsqueeze(x, 0)).item(), 7);
  auto of_an_argument = compile([](Tensor argument) { return argument += 1; });
  for (int i = 0; i < 4; ++i) EXPECT_EQ(of_an_argument(x).item(), 4);
  const Tensor rows = counting({2, 1});
  EXPECT_TRUE(throws([&] { of_an_argument(rows[0]); }, {"is a view of another tensor"}));
}

TEST_F(Hazard, AGradientIsStillKnownAsOneOnBothSidesOfACall) {
  const Parameter weight(floats({2}));
  for (const bool is_static : {false, true}) {
    auto gradient =
        compile([&] { return Tensor(backward(weight * x)[weight]); }, {.assume_static = is_static});
    auto twice = compile([](const Tensor& g) { return g * 2; }, {.assume_static = is_static});
    for (int i = 0; i < 4; ++i) {
      twice(x);
      EXPECT_TRUE(throws([&] { return backward(weight * twice(gradient())); }, {"gradient"}));
    }
  }
}

TEST_F(Hazard, AnExceptionFromTheStepLeavesItUsable) {
  bool failing = true;
  auto step = compile<Step>([&] {
    Tensor y = x + 1;
    if (failing) throw std::logic_error("Not yet.");
    return y;
  });
  EXPECT_THROW(step(), std::logic_error);
  failing = false;
  for (int i = 0; i < 4; ++i) EXPECT_EQ(step().item(), 4);
  EXPECT_EQ(step.stats().why_eager, "");
}

TEST_F(Hazard, AReplayThatOverwritesASavedTensorIsSeenByBackward) {
  auto step = compile<Step>([&] {
    assign(x, x + 1);
    return Tensor();
  });
  call(step, 4);
  const Tensor loss = track(floats({1})) * x;
  step();
  EXPECT_TRUE(throws([&] { return backward(loss); }, {"overwritten"}));
}

}  // namespace
}  // namespace reprise::test
