// Each vendor candidate through public ops, with its gradients: eagerly, and then replayed.
#include <fmt/format.h>

#include "probe.h"
#include "reprise/core/profiler.h"
#include "reprise/core/sparse_matrix.h"
#include "reprise/kernels/detail/probes.h"
#include "reprise/kernels/detail/tuner.h"
#include "reprise/kernels/settings.h"
#include "reprise/nn/lstm.h"
#include "reprise/nn/parameters.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using Forward = std::function<Tensor()>;

/// The same values on every device, as long as the seed is.
Tensor leaf(const Shape& shape, Device device) { return track(randn(shape).to(device)); }

std::vector<Tensor> result_and_gradients(const Forward& forward) {
  const Tensor y = forward();
  std::vector<Tensor> results = backward(sum(y * y)).values();
  results.push_back(y.detach());
  return results;
}

void expect_agreement(const std::string& name, const std::vector<Tensor>& actual,
                      const std::vector<Tensor>& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  std::string errors;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double error =
        relative_error(actual[i].to_vector<float>(), expected[i].to_vector<float>());
    errors += fmt::format("{:.1e} ", error);
    EXPECT_LT(error, tolerance) << name << ", result " << i;
  }
  record(name + "_errors", errors);
}

std::string kernels_of(const std::function<void()>& body) {
  const Profiler profiler;
  body();
  std::string kernels;
  for (const OpProfile& op : profiler.profile().ops) {
    if (op.kernel.find('/') != std::string::npos) kernels += op.kernel + ' ';
  }
  return kernels;
}

void probe(const char* candidate, std::string_view library,
           const std::function<Forward(Device)>& make) {
  for (const auto& [part, version] : detail::cuda::versions()) {
    if (part == library && version == "not found") GTEST_SKIP() << library << " is not installed.";
  }
  const auto seeded = [&](Device device) {
    manual_seed(0);
    return make(device);
  };
  const std::vector<Tensor> expected = result_and_gradients(seeded(Device::cpu()));
  const Forward forward = seeded(test_device());
  const auto step = [&] { return result_and_gradients(forward); };
  const detail::cuda::ForceCandidates force(candidate);
  for (const bool tf32 : {false, true}) {
    set_precision(tf32 ? Precision::tf32 : Precision::fp32);
    const std::string name = tf32 ? "tf32" : "fp32";
    const double tolerance = tf32 ? 2e-2 : 1e-4;
    expect_agreement(name + "_eager", step(), expected, tolerance);
    auto compiled = compile(step);
    for (int call = 0; call < 3; ++call) compiled();
    expect_agreement(name + "_replayed", compiled(), expected, tolerance);
    EXPECT_EQ(compiled.stats().replays, 2) << compiled.stats().why_eager;
    // Last, so that a candidate that was dropped on the way is missed.
    const std::string kernels = kernels_of(step);
    record(name + "_kernels", kernels);
    EXPECT_TRUE(contains(kernels, {candidate}));
  }
}

Forward sparse_product(Device device) {
  const Tensor dense = relu(randn({40, 24}) - 1);
  const SparseMatrix pattern = SparseMatrix::from_dense(dense).to(device);
  const Tensor values = leaf({pattern.nnz()}, device);
  const Tensor x = leaf({24, 16}, device);
  return [=] { return matmul(pattern.with_values(values), x); };
}

TEST(CandidateProbe, Cublaslt) {
  probe("cublaslt", "cuBLASLt", [](Device device) -> Forward {
    const Tensor x = leaf({40, 24}, device);
    const Tensor weight = leaf({16, 24}, device);
    const Tensor bias = leaf({16}, device);
    return [=] { return linear(x, weight, bias, Activation::relu); };
  });
}

TEST(CandidateProbe, CusparseSpmm) { probe("cusparse_spmm", "cuSPARSE", sparse_product); }

TEST(CandidateProbe, CusparseSddmm) { probe("cusparse_sddmm", "cuSPARSE", sparse_product); }

#if REPRISE_WITH_CUDNN

TEST(CandidateProbe, CudnnLstm) {
  probe("cudnn_lstm", "cuDNN", [](Device device) -> Forward {
    const auto lstm = std::make_shared<nn::Lstm>(8, 16, nn::LstmOptions{.bidirectional = true});
    nn::move_to(*lstm, device);
    const Tensor x = leaf({5, 4, 8}, device);
    return [=] { return (*lstm)(x).output; };
  });
}

TEST(CandidateProbe, CudnnConv) {
  probe("cudnn_conv", "cuDNN", [](Device device) -> Forward {
    const std::int64_t channels = is_emulated() ? 4 : 32;
    const Tensor x = leaf({2, channels, 8, 8}, device);
    const Tensor weight = leaf({2 * channels, channels, 3, 3}, device);
    const Tensor bias = leaf({2 * channels}, device);
    return [=] { return conv2d(x, weight, bias, {.padding = 1}); };
  });
}

#endif

}  // namespace
}  // namespace reprise::test
