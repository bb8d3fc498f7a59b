// Training goes on, with the CPU's results, however a vendor's library fails.
#include <string>
#include <tuple>
#include <vector>

#include "emulator/emulator.h"
#include "reprise/core/core.h"
#include "reprise/kernels/detail/tuner.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

namespace cuda = detail::cuda;

/// Calls every vendor candidate, in both passes.
struct Model {
  nn::Conv2d conv{2, 3, 2};
  nn::Lstm lstm{4, 4};
  Parameter edges{randn(4)};
  nn::Linear head{4, 1};
  REPRISE_FIELDS(conv, lstm, edges, head)
};

/// The losses of a compiled step. It is eager twice, then captured, and then timed op by op.
Tensor train(Device device, Profile* profile = nullptr) {
  manual_seed(0);
  Model model;
  const Tensor images = randn({2, 2, 3, 3}).to(device);
  const SparseMatrix graph = SparseMatrix::from_dense(tensor({{1.f, 0.f, 1.f, 0.f, 0.f, 0.f},
                                                              {0.f, 1.f, 0.f, 0.f, 0.f, 1.f}}))
                                 .to(device);
  nn::move_to(model, device);
  nn::Sgd sgd(model, {.lr = 0.3});
  auto step = compile([&] {
    const Tensor states = model.lstm(reshape(model.conv(images), {2, 3, 4})).output;
    const Tensor pooled = matmul(graph.with_values(model.edges), reshape(states, {6, 4}));
    Tensor loss = mean(square(model.head(pooled) - 1));
    sgd.update(backward(loss));
    return loss;
  });
  std::vector<Tensor> losses{step(), step(), step()};
  const Profiler profiler({.warmup_steps = 0});
  for (int i = 0; i < 7; ++i) losses.push_back(step());
  EXPECT_EQ(step.stats().why_eager, "") << "the step never came to replay again";
  if (profile != nullptr) *profile = profiler.profile();
  return stack(losses).to(Device::cpu());
}

class VendorFault : public testing::TestWithParam<std::string> {
 protected:
  VendorFault() { cuda::reset_tuner(); }
  ~VendorFault() override {
    cuda::set_strict(was_strict_);
    cuda::reset_tuner();
  }

  void SetUp() override {
    if (GetParam() == "cudnn" && !REPRISE_WITH_CUDNN) GTEST_SKIP() << "This build has no cuDNN.";
  }

  /// Returns whether the fault showed.
  static bool expect_right_despite(const std::string& kind) {
    SCOPED_TRACE(kind);
    cuda::reset_tuner();
    const emulator::InjectFaults faults(GetParam() + ":" + kind);
    Profile profile;
    EXPECT_TRUE(is_close(train(test_device(), &profile), train(Device::cpu()), {.relative = 1e-4}));
    if (profile.dropped_kernels.empty()) return false;
    const std::string& name = profile.dropped_kernels[0].kernel;
    EXPECT_EQ(name.substr(0, 5), GetParam().substr(0, 5));
    EXPECT_TRUE(contains(profile.table(), {"dropped: " + name}));
    EXPECT_EQ(diagnose(profile).verdict().cause, Cause::dropped_kernel);
    EXPECT_TRUE(contains(diagnose(profile).verdict().verdict, {name}));
    return true;
  }

  static constexpr const char* kVendors =
      "cublaslt,cusparse_spmm,cusparse_sddmm,cudnn_lstm,cudnn_conv";

  bool was_strict_ = cuda::set_strict(false);
};

TEST_P(VendorFault, InARaceDropsTheCandidate) {
  for (const char* kind : {"query", "error", "capture", "wrong"}) {
    EXPECT_TRUE(expect_right_despite(kind)) << kind;
  }
}

TEST_P(VendorFault, InDeterministicModeDropsItToo) {
  set_deterministic(true);
  for (const char* kind : {"query", "error", "capture", "wrong"}) {
    EXPECT_TRUE(expect_right_despite(kind)) << kind;
  }
}

TEST_P(VendorFault, AfterItWasChosenBansItAtAnyPointOfTheRun) {
  const cuda::ForceCandidates force(kVendors);
  // Each call of the first step fails in turn, and then every third to the end of the run.
  int calls = 0;
  while (expect_right_despite("late=" + std::to_string(calls))) calls += calls < 12 ? 1 : 3;
  EXPECT_GT(calls, 6);
  EXPECT_TRUE(expect_right_despite("capture"));
}

TEST_P(VendorFault, ThrowsInStrictMode) {
  cuda::set_strict(true);
  const emulator::InjectFaults faults(GetParam() + ":error");
  EXPECT_TRUE(throws([] { train(test_device()); }, {GetParam(), "REPRISE_CUDA_STRICT"}));
}

INSTANTIATE_TEST_SUITE_P(, VendorFault, testing::Values("cublasLt", "cusparse", "cudnn"),
                         [](const auto& named) { return named.param; });

}  // namespace
}  // namespace reprise::test
