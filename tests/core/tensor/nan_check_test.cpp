#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(NanCheck, NamesTheFirstOpThatMakesANan) {
  const Tensor x = floats({1, -1});
  {
    const NanCheck check;
    EXPECT_TRUE(
        throws([&] { exp(log(x * 2)); }, {"forward pass of log", "[2]", "finite operands"}));
  }
  EXPECT_TRUE(holds(log(x), {0, kNan}));
}

TEST(NanCheck, TracesANanToTheOverflowBeforeIt) {
  const NanCheck check;
  const Tensor huge = exp(floats({1000}));
  EXPECT_TRUE(
      throws([&] { huge * 0; }, {"pass of mul", "infinity arose in the forward pass of exp"}));
}

TEST(NanCheck, NamesAnOpWhoseGradientMakesOne) {
  const Parameter x(floats({0}));
  const NanCheck check;
  const Tensor y = sum(sqrt(x) * 0);
  EXPECT_TRUE(throws([&] { static_cast<void>(backward(y)); }, {"backward pass of sqrt"}));
}

TEST(NanCheck, LetsGapsInTheDataThrough) {
  const Tensor x = floats({kNan, 4, kNan, -4}, {2, 2});
  const NanCheck check;
  EXPECT_TRUE(holds(x[0] * 2, {kNan, 8}));
  EXPECT_TRUE(holds(filled({1}, kNan), {kNan}));
  // The NaNs beside this column are no excuse.
  EXPECT_TRUE(throws([&] { sqrt(select(x, 1, 1)); }, {"sqrt"}));
}

TEST(NanCheck, FindsNoneInGradientsThatSkipAnElement) {
  const Tensor x = track(floats({5, 5}));
  const NanCheck check;
  const Tensor largest = scatter(x, 0, int64s({0, 0}), 2, Aggregate::max);
  const Tensor shared = backward(largest, {.gradient = floats({1, 0})})[x];
  EXPECT_TRUE(holds(shared, {0.5, 0.5}));
  const Tensor flat = backward(stddev(x) * 0)[x];
  EXPECT_TRUE(holds(flat, {0, 0}));
}

TEST(NanCheck, LooksInsideAStepThatAlreadyReplays) {
  auto step = compile([](const Tensor& x) { return sqrt(x); });
  for (int call = 0; call < 3; ++call) step(floats({1}));
  EXPECT_EQ(step.stats().replays, 1);
  const NanCheck check;
  EXPECT_TRUE(throws([&] { step(floats({-1})); }, {"forward pass of sqrt"}));
}

}  // namespace
}  // namespace reprise::test
