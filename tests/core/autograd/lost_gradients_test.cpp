// Habits from PyTorch that would lose a gradient or a write, and their neighbours that must work.
#include "support/testing.h"

namespace reprise::test {
namespace {

class GradientInALoss : public testing::Test {
 protected:
  const Parameter w{floats({3})};
  const Tensor x = track(floats({1}));
  Gradients gradients = backward(sum(w * x));
};

TEST_F(GradientInALoss, IsRefusedHoweverItGetsThere) {
  Gradients total;
  total += gradients;
  total *= 0.5;
  for (const Tensor& dx : {gradients[x], gradients.unmasked(w), gradients.values()[0], total[x],
                           split(cat({floats({0}), gradients[x]}), 1)[1],
                           gradients[x].to(Device::cpu()).to(test_device())}) {
    EXPECT_TRUE(throws([&] { return backward(sum(w * x) + sum(square(dx))); },
                       {"backward", "from a gradient", "detach()"}));
    EXPECT_TRUE(throws([&] { return backward(sum(square(dx))); }, {"from a gradient"}));
  }
}

TEST_F(GradientInALoss, IsRefusedInACompiledStep) {
  auto step = compile([&] {
    const Tensor dx = backward(sum(w * x))[x];
    return backward(sum(w * dx))[w];
  });
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(throws([&] { step(); }, {"from a gradient"}));
}

TEST_F(GradientInALoss, IsAConstantOnRequest) {
  EXPECT_TRUE(holds(backward(w * gradients[x].detach()) [w], { 3 }));
  const Tensor doubled = [&] {
    const NoGrad no_grad;
    return 2 * gradients[x];
  }();
  EXPECT_TRUE(holds(backward(w * doubled)[w], {6}));
}

TEST_F(GradientInALoss, CountsForNothingThroughItsSignOrAComparison) {
  EXPECT_TRUE(holds(backward(w * (x + 0.5 * sign(gradients[x]))) [w], { 1.5 }));
  EXPECT_TRUE(holds(backward(w * where(gradients[x] > 0, x, 0)) [w], { 1 }));
}

TEST_F(GradientInALoss, MayServeUpdatesByHandAndTheChainRule) {
  const Tensor next = track(x - 0.5 * gradients[x]);
  EXPECT_TRUE(holds(backward(square(next)) [next], { -1 }));
  EXPECT_TRUE(holds(backward(x * 2, {.gradient = gradients[x]})[x], {6}));

  Tensor velocity = gradients[w];
  velocity *= 0.5;
  EXPECT_FALSE(velocity.requires_grad());
  assign(w, w.value() - velocity);
  EXPECT_TRUE(holds(backward(square(w)) [w], { 5 }));
}

TEST(Assign, RefusesASourceThatNeedsAGradientAndWritesNothing) {
  const Parameter w(floats({3}));
  const Buffer kept(floats({0}));
  const Tensor out = filled({2, 1}, 0);
  EXPECT_TRUE(throws([&] { assign(out[0], w * 2); }, {"assign", "[1]", "stack", "detach()"}));
  EXPECT_TRUE(throws([&] { assign(kept, w); }, {"assign", "needs a gradient"}));
  EXPECT_TRUE(throws([&] { assign(w, w - 1); }, {"assign", "NoGrad"}));
  EXPECT_TRUE(holds(out, {0, 0}));

  const NoGrad no_grad;
  assign(w, w - 1);
  assign(kept, w);
  EXPECT_TRUE(holds(kept, {2}));
}

TEST(Assign, IntoAnOpsResultStopsBackwardThoughTheOpSavedNothing) {
  const Tensor x = track(floats({1, 2}));
  const Tensor y = x + 1;
  assign(y[0], 0);
  EXPECT_TRUE(holds(y, {0, 3}));
  EXPECT_TRUE(throws([&] { return backward(sum(y)); }, {"add", "overwritten", "where"}));
}

TEST(Assign, IntoAViewOfALeafLeavesItsGradientAlone) {
  const Parameter w(floats({1, 2}));
  assign(select(w, 0, 0), 5);
  EXPECT_TRUE(holds(backward(sum(square(w))) [w], { 10, 4 }));
}

void expect_refused(Tensor x, const char* kind) {
  EXPECT_TRUE(throws([&] { x += 1; }, {"+=", kind, "assign(x, x + y)"}));
  EXPECT_TRUE(throws([&] { x -= 1; }, {"-=", kind, "assign(x, x - y)"}));
  EXPECT_TRUE(throws([&] { x *= 2; }, {"*=", kind, "assign(x, x * y)"}));
  EXPECT_TRUE(throws([&] { x /= 2; }, {"/=", kind, "assign(x, x / y)"}));
}

TEST(CompoundAssignment, IsRefusedOnAParameterOrABuffer) {
  const Parameter w(counting({2, 2}));
  const Buffer kept(counting({2}));
  for (const Tensor& x : {w.value(), Tensor(w), Tensor(w).detach(), w.value()[0], transpose(w),
                          kept.value(), Tensor(kept)}) {
    expect_refused(x, "a parameter or a buffer");
  }
}

TEST(CompoundAssignment, IsRefusedOnAViewOfATensorThatIsHeld) {
  for (const Tensor& x : {counting({2, 2}), reshape(counting({4}), {2, 2}), track(counting({2, 2})),
                          exp(track(counting({2, 2})))}) {
    expect_refused(x[0], "a view");
    expect_refused(x[0].detach(), "a view");
    expect_refused(transpose(x), "a view");
    expect_refused(flatten(x), "a view");
    expect_refused(slice(x, 0, 0), "a view");
    expect_refused(split(x, 1)[1], "a view");
  }
}

TEST(CompoundAssignment, RebindsAViewOfATemporary) {
  const Parameter w(floats({1, 2}));
  const auto forward = [&] {
    const Tensor flat = flatten(relu(reshape(w * 1, {2, 1})));
    Tensor h = flat;
    h += square(h);
    return h;
  };
  EXPECT_TRUE(holds(backward(sum(forward())) [w], { 3, 5 }));
  auto step = compile([&] {
    const NoGrad no_grad;
    return forward();
  });
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(holds(step(), {2, 6}));
}

TEST(CompoundAssignment, RebindsWhatIsComputedFromAViewOrAParameter) {
  const Parameter w(floats({1, 2}));
  const Tensor x = counting({2, 2});
  for (Tensor y : {w * 1, clone(w.value()), x[0] + 1, backward(sum(square(w)) / 2)[w]}) {
    y -= 1;
    EXPECT_TRUE(holds(y, {0, 1}));
  }
}

}  // namespace
}  // namespace reprise::test
