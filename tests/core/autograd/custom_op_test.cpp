// Ops and kernels written outside the library, with its public headers alone.
#include <algorithm>

#include "support/testing.h"

namespace user {
namespace {

using reprise::InputGradients;
using reprise::Tensor;
namespace kernels = reprise::kernels;

/// y = factor * reversed(x), by way of scratch memory. It serves the CPU only.
struct Reverse {
  static constexpr const char* kName = "reverse_kernel";
  kernels::Out y;
  kernels::In x;
  float factor = 1;
  REPRISE_FIELDS(y, x, factor)

  kernels::Cost cost() const { return {.flops = x.numel(), .bytes = x.bytes() + y.bytes()}; }
};

kernels::Prepared prepare(const Reverse& kernel, kernels::CpuStream& /*stream*/) {
  return {.scratch_bytes = static_cast<std::size_t>(kernel.x.bytes()), .variant = "staged"};
}

void run(const Reverse& kernel, kernels::CpuStream& stream) {
  auto* staged = static_cast<float*>(stream.scratch);
  std::reverse_copy(kernel.x.data(), kernel.x.data() + kernel.x.numel(), staged);
  kernels::parallel_for(kernel.y.numel(), 2, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) kernel.y.data()[i] = kernel.factor * staged[i];
  });
}

Tensor reverse(const Tensor& x, float factor) {
  const Tensor dense = contiguous(x);
  const Tensor y = empty_like(x);
  reprise::launch("reverse", Reverse{.y = y, .x = dense, .factor = factor});
  return with_gradient("reverse", y, {x}, [factor](const Tensor& dy, InputGradients& dx) {
    dx[0] = reverse(dy, factor);
  });
}

struct GpuOnly {
  static constexpr const char* kName = "gpu_only";
  kernels::InOut x;
  REPRISE_FIELDS(x)

  static kernels::Cost cost() { return {}; }
};

[[maybe_unused]] void run(const GpuOnly& /*kernel*/, kernels::CudaStream& /*stream*/) {}

}  // namespace
}  // namespace user

namespace reprise::test {
namespace {

TEST(UserKernel, RunsAndIsDifferentiated) {
  const Tensor x = track(tensor({1.f, 2.f, 3.f}));
  const Tensor y = user::reverse(x, 2);
  EXPECT_TRUE(holds(y, {6, 4, 2}));
  EXPECT_TRUE(holds(backward(y, {.gradient = tensor({1.f, 10.f, 100.f})})[x], {200, 20, 2}));
}

TEST(UserKernel, IsReplayed) {
  auto step = compile([](const Tensor& x) { return user::reverse(user::reverse(x, 2) + 1, 3); });
  for (const float value : {1.f, 2.f, 3.f, 4.f, 5.f}) {
    EXPECT_TRUE(holds(step(tensor({value, 0.f})), {6. * value + 3, 3}));
  }
  EXPECT_EQ(step.stats().replays, 3);
}

TEST(UserKernel, IsProfiledWithItsOwnCost) {
  const Tensor x = zeros({10});
  const Profiler profiler;
  user::reverse(x, 1);
  const Profile profile = profiler.profile();
  ASSERT_EQ(profile.ops.size(), 1U);
  EXPECT_EQ(profile.ops[0].op, "reverse");
  EXPECT_TRUE(contains(profile.ops[0].kernel, {"reverse_kernel", "staged"}));
  EXPECT_EQ(profile.ops[0].flops, 10);
  EXPECT_EQ(profile.ops[0].bytes, 80);
}

TEST(UserKernel, ForTheGpuAloneThrowsOnTheCpu) {
  const Tensor x = zeros({2});
  EXPECT_TRUE(throws([&] { launch("polish", user::GpuOnly{x}); },
                     {"polish: its kernel gpu_only does not run on cpu"}));
}

TEST(UserKernel, ForTheCpuAloneThrowsOnTheGpu) {
  REPRISE_SKIP_WITHOUT_GPU();
  EXPECT_TRUE(throws([] { user::reverse(floats({1}), 1); }, {"reverse", "cuda:0"}));
}

class UserOp : public testing::Test {
 protected:
  const Tensor x = track(floats({1.2f, 2.7f}));
};

TEST_F(UserOp, ReplacesTheGradientOfWhatItIsMadeOf) {
  const Tensor y = with_gradient("straight_through", round(x), {x},
                                 [](const Tensor& dy, InputGradients& dx) { dx[0] = dy; });
  EXPECT_TRUE(holds(backward(sum(y * y)) [x], { 2, 6 }));
}

TEST_F(UserOp, IsToldWhichGradientsAreWanted) {
  const Tensor constant = floats({3, 4});
  const Tensor y =
      with_gradient("add", constant + x, {constant, x}, [](const Tensor& dy, InputGradients& dx) {
        EXPECT_FALSE(dx.wanted(0));
        EXPECT_TRUE(dx.wanted(1));
        dx[1] = dy;
      });
  EXPECT_TRUE(holds(backward(sum(y)) [x], { 1, 1 }));
}

TEST_F(UserOp, NeedNotUndoItsBroadcasting) {
  const Tensor y = with_gradient("tile", expand(x, {3, 2}), {x},
                                 [](const Tensor& dy, InputGradients& dx) { dx[0] = dy; });
  EXPECT_TRUE(holds(backward(sum(y)) [x], { 3, 3 }));
}

TEST_F(UserOp, WithSeveralResultsLearnsWhichWereUsed) {
  const std::vector<Tensor> results = with_gradient(
      "multiples", {x * 2, x * 3}, {x}, [](std::span<const Tensor> dy, InputGradients& dx) {
        EXPECT_FALSE(dy[0].defined());
        dx[0] = dy[1] * 3;
      });
  EXPECT_TRUE(holds(backward(sum(results[1])) [x], { 3, 3 }));
}

TEST_F(UserOp, IsNamedIfItsGradientIsMissingOrMisshapen) {
  const Tensor lazy = with_gradient("lazy", x * 1, {x}, [](const Tensor&, InputGradients&) {});
  EXPECT_TRUE(throws([&] { return backward(sum(lazy)); },
                     {"lazy: its gradient function did not set dx[0]"}));
  const Tensor sloppy = with_gradient(
      "sloppy", x * 1, {x}, [](const Tensor&, InputGradients& dx) { dx[0] = counting({3}); });
  EXPECT_TRUE(throws([&] { return backward(sum(sloppy)); }, {"sloppy", "[3]", "[2]"}));
  EXPECT_TRUE(is_grad_enabled());
}

TEST_F(UserOp, WithoutAGradientThrowsOnlyIfBackwardReachesIt) {
  const Tensor y = without_gradient("quantize", round(x), {x});
  EXPECT_TRUE(holds(backward(sum(x * y.detach())) [x], { 1, 3 }));
  EXPECT_TRUE(throws([&] { return backward(sum(x * y)); }, {"quantize", "no gradient"}));
}

}  // namespace
}  // namespace reprise::test
