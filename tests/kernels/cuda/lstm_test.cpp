// Which of the LSTM's candidates runs. Their results are checked in tests/nn, with each forced.
#include "reprise/nn/lstm.h"

#include <chrono>
#include <functional>
#include <future>
#include <string>

#include "reprise/core/profiler.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/tuner.h"
#include "reprise/nn/parameters.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using detail::cuda::ForceCandidates;

struct Pass {
  std::string kernels;  ///< As the profile names them.
  Tensor output, weight_gradient;
};

Pass train(std::int64_t hidden, Device device = test_device(), const Tensor& lengths = {}) {
  manual_seed(0);
  nn::Lstm lstm(3, hidden);
  const Tensor x = randn({3, 2, 3}).to(device);
  nn::move_to(lstm, device);

  const Profiler profiler;
  Pass pass{.output = lstm(x, {.lengths = lengths}).output};
  pass.weight_gradient = backward(sum(pass.output))[lstm.weights().weight_hh];
  for (const OpProfile& op : profiler.profile().ops) pass.kernels += op.kernel + '\n';
  return pass;
}

testing::AssertionResult ran(const Pass& pass, const std::string& candidate) {
  return contains(pass.kernels, {"lstm/" + candidate, "lstm_gradient/" + candidate});
}

TEST(LstmChoice, RunsBothPassesWithTheCandidateThatIsForced) {
  for (const std::string& name : detail::cuda::candidate_names("lstm")) {
    if (name == "cudnn_lstm" && !REPRISE_WITH_CUDNN) continue;
    const ForceCandidates force(name);
    EXPECT_TRUE(ran(train(8), name));
  }
}

TEST(LstmChoice, DoesWithoutCudnnForLengthsAndInDeterministicMode) {
  const ForceCandidates force("cudnn_lstm");
  EXPECT_TRUE(ran(train(8, test_device(), int64s({3, 1})), "lstm_persistent"));
  set_deterministic(true);
  EXPECT_TRUE(ran(train(8), "lstm_persistent"));
}

TEST(LstmChoice, IsPersistentOnlyWhileTheWeightsFitOnAChip) {
  set_deterministic(true);
  EXPECT_TRUE(ran(train(129), "lstm_stepwise"));
}

TEST(LstmChoice, RoundsToTf32OnlyWhenAsked) {
  if (detail::cuda::properties(test_device().index()).architecture < 80) {
    GTEST_SKIP() << "This GPU has no TF32.";
  }
  const Pass expected = train(32, Device::cpu());
  const auto error = [&] {
    const Tensor actual = train(32).weight_gradient.to(Device::cpu());
    return (max(abs(actual - expected.weight_gradient)) / max(abs(expected.weight_gradient)))
        .item();
  };
  for (const std::string& name : detail::cuda::candidate_names("lstm")) {
    const ForceCandidates force(name + ",gemm_tf32");
    set_precision(Precision::fp32);
    // A real cuDNN's gate functions are its own. TF32 would be ten times further off.
    EXPECT_LT(error(), name == "cudnn_lstm" && !is_emulated() ? 2e-5 : 5e-6) << name;
    set_precision(Precision::tf32);
    EXPECT_LT(error(), 4e-3) << name;
    // A real cuDNN may use TF32, and need not.
    if (name != "cudnn_lstm" || is_emulated()) {
      EXPECT_GT(error(), 5e-6) << name;
    }
  }
}

/// Calls `interlude` in the middle of a capture.
struct Interlude {
  static constexpr const char* kName = "interlude";
  kernels::In x;
  REPRISE_FIELDS(x)

  kernels::Cost cost() const { return {.bytes = x.bytes()}; }
};

std::function<void()> interlude;

void run(const Interlude& /*kernel*/, kernels::CudaStream& stream) {
  if (stream.handle != detail::cuda::compute_stream(stream.device).handle) interlude();
}

TEST(LstmThreads, OneMayCallCudnnWhileAnotherIsCapturingIt) {
  const ForceCandidates force("cudnn_lstm");
  nn::Lstm lstm(3, 4);
  nn::move_to(lstm, test_device());
  const Tensor x = noise({3, 2, 3});
  const auto output = [&] { return lstm(x).output.detach(); };
  const Tensor expected = output();

  std::future<Tensor> other;
  interlude = [&] {
    other = std::async(std::launch::async, output);
    other.wait_for(std::chrono::milliseconds(200));
  };
  auto step = compile([&] {
    Tensor y = output();
    launch("interlude", Interlude{y});
    return y;
  });
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(is_close(step(), expected));
  ASSERT_TRUE(other.valid());
  EXPECT_TRUE(is_close(other.get(), expected));
}

}  // namespace
}  // namespace reprise::test
