// The self-check's cases. Matrix products and element-wise ops are checked against loops in
// float64. The fused kernels are then checked against those ops.
#include "doctor/self_check.h"

#include <fmt/format.h>

#include <cmath>
#include <exception>
#include <functional>

#include "doctor/composed.h"

namespace doctor {
namespace {

using namespace reprise;
namespace composed = bench::composed;
using Function = std::function<Tensor(const Tensor&)>;

constexpr double kTolerance = 1e-3;

void require_close(const Tensor& actual, const std::vector<double>& expected) {
  const std::vector<float> values = actual.to_vector<float>();
  if (values.size() != expected.size()) {
    throw Error(fmt::format("there are {} values, not {}.", values.size(), expected.size()));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] - expected[i]) <= kTolerance * (1 + std::abs(expected[i]))) continue;
    throw Error(fmt::format("element {} is {}, not {}.", i, values[i], expected[i]));
  }
}

std::vector<double> doubles(const Tensor& x) {
  const std::vector<float> values = x.to_vector<float>();
  return {values.begin(), values.end()};
}

void require_same(const Tensor& input, const Function& fused, const Function& reference) {
  const Tensor x = track(input);
  const Tensor actual = fused(x);
  const Tensor expected = reference(x);
  require_close(actual, doubles(expected));
  const Tensor dy = randn(actual.shape(), {x.device()});
  require_close(backward(actual, {.gradient = dy})[x],
                doubles(backward(expected, {.gradient = dy})[x]));
}

void check_matmul(Device device) {
  constexpr std::int64_t kRows = 19, kInner = 37, kColumns = 23;
  const Tensor a = randn({kRows, kInner}, {device});
  const Tensor b = randn({kInner, kColumns}, {device});
  const std::vector<double> left = doubles(a), right = doubles(b);
  std::vector<double> expected(kRows * kColumns);
  for (std::int64_t i = 0; i < kRows * kColumns; ++i) {
    for (std::int64_t k = 0; k < kInner; ++k) {
      expected[i] += left[i / kColumns * kInner + k] * right[k * kColumns + i % kColumns];
    }
  }
  require_close(matmul(a, b), expected);
}

void check_elementwise(Device device) {
  constexpr std::int64_t kRows = 5, kColumns = 67;
  const Tensor x = randn({kRows, kColumns}, {device});
  const std::vector<double> values = doubles(x);
  std::vector<double> expected(kRows);
  for (std::int64_t i = 0; i < kRows * kColumns; ++i) {
    expected[i / kColumns] += std::exp(values[i]) * std::tanh(values[i]);
  }
  require_close(sum(exp(x) * tanh(x), 1), expected);
}

void check_spmm(Device device) {
  const Tensor dense = relu(randn({17, 21}) - 0.5);
  const SparseMatrix sparse = SparseMatrix::from_dense(dense).to(device);
  require_same(
      randn({21, 9}, {device}), [&](const Tensor& x) { return matmul(sparse, x); },
      [&](const Tensor& x) { return matmul(dense.to(device), x); });
}

void check_conv(Device device, double density) {
  nn::Conv2d layer(3, 4, 3, {.bias = false});
  nn::move_to(layer, device);
  if (density < 1) {
    nn::prune(layer, density);
    nn::to_sparse(layer, {.always = true});
  }
  require_same(randn({2, 3, 6, 6}, {device}), std::cref(layer),
               [&](const Tensor& x) { return composed::conv2d(x, layer.weight.value()); });
}

void check_lstm(Device device) {
  nn::Lstm lstm(3, 8);
  nn::move_to(lstm, device);
  require_same(
      randn({3, 2, 3}, {device}), [&](const Tensor& x) { return lstm(x).output; },
      [&](const Tensor& x) { return composed::lstm(x, lstm.weights()); });
}

void check_attention(Device device) {
  require_same(
      randn({2, 7, 16}, {device}), [](const Tensor& x) { return attention(x, x, x, 2); },
      [](const Tensor& x) { return composed::attention(x, 2); });
}

void check_norms(Device device) {
  const Tensor images = randn({3, 4, 4, 6}, {device});
  require_same(images, [](const Tensor& x) { return softmax(x); }, composed::softmax);
  require_same(images, [](const Tensor& x) { return layer_norm(x); }, composed::layer_norm);
  require_same(images, [](const Tensor& x) { return batch_norm(x); }, composed::batch_norm);
}

void check_replay(Device device) {
  const auto square = [](const Tensor& x) { return tanh(matmul(x, x)); };
  auto step = compile(square);
  for (int call = 0; call < 4; ++call) {
    const Tensor x = randn({8, 8}, {device});
    require_close(step(x), doubles(square(x)));
  }
}

}  // namespace

std::vector<CheckResult> self_check(Device device) {
  const std::pair<const char*, void (*)(Device)> checks[] = {
      {"matmul", check_matmul},
      {"elementwise", check_elementwise},
      {"spmm", check_spmm},
      {"conv", [](Device on) { check_conv(on, 1); }},
      {"sparse conv", [](Device on) { check_conv(on, 0.3); }},
      {"lstm", check_lstm},
      {"attention", check_attention},
      {"norms", check_norms},
      {"replay", check_replay}};
  std::vector<CheckResult> results;
  for (const auto& [name, check] : checks) {
    results.push_back({name, ""});
    try {
      check(device);
    } catch (const std::exception& error) {
      results.back().failure = error.what();
    }
  }
  return results;
}

}  // namespace doctor
