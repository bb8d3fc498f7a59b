// What the emulator counts, in place of timings. It has no cache: each instruction of each warp
// pays for every sector that it touches.
#include <emulator/emulator.h>
#include <gtest/gtest.h>

#include <string_view>
#include <vector>

#include "operands.h"
#include "reprise/core/creation.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/attention.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/functions.h"
#include "reprise/kernels/detail/indexing.h"
#include "reprise/kernels/detail/random.h"
#include "reprise/kernels/detail/reduce.h"
#include "reprise/kernels/detail/softmax.h"
#include "reprise/kernels/detail/tuner.h"
#include "reprise/kernels/detail/update.h"
#include "reprise/nn/attention.h"
#include "reprise/nn/lstm.h"
#include "reprise/nn/parameters.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

namespace fn = detail::fn;
using detail::cuda::ForceCandidates;

constexpr double kMostOverhead = 1.5;

/// Whether a launch runs `kernel` with no bank conflict, and moves little more than the bytes of
/// its stated cost and those that it is meant to read again.
testing::AssertionResult is_lean(GpuLaunch launch, std::string_view kernel,
                                 std::int64_t reread_bytes = 0) {
  detail::cuda::synchronize(0);
  std::int64_t moved = 0;
  std::int64_t conflicts = 0;
  std::string names;
  for (const auto& [name, counted] : emulator::statistics_of([&] { launch.run(); })) {
    moved += counted.loads.moved_bytes() + counted.stores.moved_bytes();
    conflicts += counted.bank_conflicts;
    names += name + '\n';
  }
  const std::int64_t expected = launch.cost().bytes + reread_bytes;
  if (conflicts > 0 || static_cast<double>(moved) > kMostOverhead * static_cast<double>(expected)) {
    return testing::AssertionFailure() << moved << " bytes moved for " << expected << ", with "
                                       << conflicts << " bank conflicts, in\n"
                                       << names;
  }
  return contains(names, {kernel});
}

GpuLaunch elementwise(int function, const Tensor& a, const Tensor& b = {}) {
  const Tensor y = zeros(a.shape());
  detail::Elementwise kernel{.function = function, .y = y, .x = {a}};
  if (b.defined()) kernel.x[1] = expand(b, a.shape());
  return GpuLaunch(kernel);
}

TEST(Traffic, ElementwiseFunctions) {
  constexpr int kAdd = fn::id<fn::Add<float>>;
  EXPECT_TRUE(is_lean(elementwise(kAdd, randn({4099}), randn({4099})), "elementwise"));
  EXPECT_TRUE(is_lean(elementwise(kAdd, misaligned(randn({4099})), randn({4099})), "elementwise"));
  EXPECT_TRUE(is_lean(elementwise(kAdd, randn({300, 16}), randn({16})), "elementwise"));
  EXPECT_TRUE(is_lean(elementwise(kAdd, randn({300, 7}), randn({300, 1})), "elementwise"));
  EXPECT_TRUE(is_lean(elementwise(fn::id<fn::Cast<float, float>>, transpose(randn({70, 100}))),
                      "transpose_tiles"));
}

TEST(Traffic, DropoutAndAdam) {
  const Shape shape{4099};
  const Tensor draw = tensor<std::int64_t>({1, 2});
  EXPECT_TRUE(is_lean(GpuLaunch(detail::Dropout{zeros(shape), randn(shape), draw, 9}), "dropout"));
  EXPECT_TRUE(
      is_lean(GpuLaunch(detail::Update{{{rand(shape), rand(shape), rand(shape), rand(shape)}},
                                       rand({4}),
                                       detail::UpdateFormula::adam}),
              "update"));
}

TEST(Traffic, AnUpdateFromAChannelsLastGradient) {
  const Tensor weight = noise({8, 64, 9}), gradient = transpose(noise({8, 9, 64}), 1, 2);
  const Tensor rates = noise({4});
  const detail::Update kernel{{{weight, gradient}}, rates};
  detail::cuda::synchronize(0);
  const auto counts = emulator::statistics_of([&] { launch("sgd", kernel); });
  ASSERT_EQ(counts.size(), 1);
  const auto& counted = counts.begin()->second;
  EXPECT_LT(counted.loads.moved_bytes() + counted.stores.moved_bytes(),
            kMostOverhead * static_cast<double>(kernel.cost().bytes));
  // Only a warp that spans two taps has any.
  EXPECT_LT(counted.bank_conflicts, weight.numel() / 100);
}

TEST(Traffic, SumsAndScans) {
  for (const Shape& shape : {Shape{1, 40001, 1}, Shape{50, 256, 1}, Shape{1, 2708, 7},
                             Shape{1, 2708, 16}, Shape{2, 300, 40}}) {
    const Tensor x = randn(shape);
    EXPECT_TRUE(is_lean(GpuLaunch(detail::Sum{zeros({shape[0] * shape[2]}), x}), "reduce"))
        << shape;
    EXPECT_TRUE(is_lean(GpuLaunch(detail::Scan{zeros(shape), x}), "scan", x.numel() * 4)) << shape;
  }
}

TEST(Traffic, SoftmaxAndCrossEntropy) {
  for (const Shape& shape : {Shape{200, 7}, Shape{100, 40}, Shape{4, 1000}}) {
    const Tensor x = randn(shape);
    const Shape rows{shape[0]};
    const Tensor labels = randint(rows, 0, shape[1]);
    EXPECT_TRUE(is_lean(GpuLaunch(detail::Softmax{zeros(shape), x}), "softmax")) << shape;
    EXPECT_TRUE(is_lean(GpuLaunch(detail::SoftmaxGradient{zeros(shape), x, x}), "softmax_gradient"))
        << shape;
    EXPECT_TRUE(is_lean(GpuLaunch(detail::CrossEntropy{zeros(rows), zeros(rows), x, labels}),
                        "cross_entropy"))
        << shape;
    EXPECT_TRUE(
        is_lean(GpuLaunch(detail::CrossEntropyGradient{zeros(shape), ones(rows), x, labels}),
                "cross_entropy_gradient"))
        << shape;
  }
}

TEST(Traffic, AttentionHasNoBankConflictInEitherArithmetic) {
  for (const Precision arithmetic : {Precision::fp32, Precision::tf32}) {
    set_precision(arithmetic);
    const Tensor x = track(noise({70, 40}));
    detail::cuda::synchronize(0);
    int kernels = 0;
    const auto both_passes = [&] {
      static_cast<void>(
          backward(attention(x, x, x, 1, {.dropout = 0.1}), {.gradient = x.detach()}));
    };
    for (const auto& [name, counted] : emulator::statistics_of(both_passes)) {
      kernels += name.find("attention_") != std::string::npos ? 1 : 0;
      EXPECT_EQ(counted.bank_conflicts, 0) << name;
    }
    EXPECT_EQ(kernels, 3);
  }
}

TEST(Traffic, AttentionWidensBfloat16WithNoBankConflict) {
  set_precision(Precision::bf16);
  for (const std::int64_t width : {32, 64}) {
    const Tensor x = noise({70, width}).to(DType::bfloat16), y = clone(x);
    const Tensor peak = noise({1, 70}), share = clone(peak);
    const detail::AttentionOperands in{
        .q = x, .k = x, .v = x, .sequences = 1, .precision = Precision::bf16};
    detail::cuda::synchronize(0);
    const auto counts = emulator::statistics_of(
        [&] { launch("attention", detail::Attention{y, peak, share, in}); });
    ASSERT_EQ(counts.size(), 1);
    EXPECT_EQ(counts.begin()->second.bank_conflicts, 0) << width;
  }
}

TEST(Traffic, GatheringAndScatteringRows) {
  const Tensor rows = randn({1, 300, 16});
  const Tensor table = randn({1, 99, 16});
  const Tensor index = expand(randint({1, 300, 1}, 0, 99), rows.shape());
  EXPECT_TRUE(is_lean(GpuLaunch(detail::Gather{rows, table, index}), "gather"));
  // Each term visits its target.
  EXPECT_TRUE(is_lean(GpuLaunch(detail::Scatter{table, rows, index}), "scatter", rows.numel() * 4));
}

TEST(Traffic, SparseProductsReadARowOnceForEachEntry) {
  const ForceCandidates force("csr_spmm,edge_sddmm");
  const Pattern graph(power_law(100, 200), 200);
  for (const std::int64_t width : {7, 16, 40, 256}) {
    // A row of 28 bytes mostly lies across two sectors, however it is read.
    const std::int64_t rows_read = graph.entries * (width == 7 ? 56 : width * 4);
    EXPECT_TRUE(is_lean(spmm_launch(graph, {.width = width}), "spmm_rows", rows_read)) << width;
    EXPECT_TRUE(is_lean(sddmm_launch(graph, {.width = width}), "sddmm", 2 * rows_read)) << width;
    EXPECT_TRUE(is_lean(scatter_spmm_launch(graph, {.width = width}), "scatter", 2 * rows_read))
        << width;
  }
}

/// Each tile reads its own rows of a and columns of b.
void expect_lean_in_every_layout(GemmCase problem, int tile_rows, int tile_columns) {
  const std::int64_t rereads = 4 * problem.batch * problem.k *
                               (problem.m * (detail::ceil_div(problem.n, tile_columns) - 1) +
                                problem.n * (detail::ceil_div(problem.m, tile_rows) - 1));
  const std::string tile = "TileShape<" + std::to_string(tile_rows);
  for (const Precision precision : {Precision::fp32, Precision::tf32}) {
    problem.precision = precision;
    for (const int layout : {0, 1, 2, 3}) {
      problem.transposed_a = (layout & 1) != 0;
      problem.transposed_b = (layout & 2) != 0;
      EXPECT_TRUE(is_lean(gemm_launch(problem), tile, rereads)) << problem;
    }
  }
}

TEST(Traffic, DenseProducts) {
  const ForceCandidates force("gemm_tf32,gemm_fp32");
  expect_lean_in_every_layout({.m = 128, .n = 64, .k = 64, .bias = true}, 64, 32);
  expect_lean_in_every_layout({.m = 128, .n = 64, .k = 64, .padding = 1}, 64, 32);
  expect_lean_in_every_layout({.m = 72, .n = 72, .k = 32, .batch = 34}, 128, 128);
}

TEST(Traffic, AChainMovesOnlyItsEnds) {
  const Tensor x = noise({64, 256}), row = noise({256});
  auto step = compile([&] { return gelu(x * 2 + row) + 1; });
  for (int call = 0; call < 3; ++call) step();
  int chains = 0;
  for (const auto& [name, counted] : emulator::statistics_of([&] { step(); })) {
    ++chains;
    EXPECT_TRUE(contains(name, {"interpret"}));
    // Without a cache, the row is read for each of the others.
    EXPECT_EQ(counted.loads.moved_bytes(), x.numel() * 2 * 4);
    EXPECT_EQ(counted.stores.moved_bytes(), 4 * x.numel());
    EXPECT_EQ(counted.bank_conflicts, 0);
  }
  EXPECT_EQ(chains, 1);
}

TEST(Traffic, LstmSweepsUseWhatTheyMove) {
  nn::Lstm lstm(4, 64);
  nn::move_to(lstm, test_device());
  const Tensor x = noise({4, 16, 4});
  for (const char* candidate : {"lstm_persistent", "lstm_stepwise"}) {
    const ForceCandidates force(candidate);
    int sweeps = 0;
    const auto train = [&] { std::ignore = backward(sum(lstm(x).output)); };
    for (const auto& [name, counted] : emulator::statistics_of(train)) {
      if (name.find("lstm_") == std::string::npos) continue;
      ++sweeps;
      const auto moved = counted.loads.moved_bytes() + counted.stores.moved_bytes();
      const auto useful = counted.loads.useful_bytes + counted.stores.useful_bytes;
      EXPECT_LE(static_cast<double>(moved), kMostOverhead * static_cast<double>(useful)) << name;
      EXPECT_EQ(counted.bank_conflicts, 0) << name;
    }
    EXPECT_EQ(sweeps, 2) << candidate;
  }
}

}  // namespace
}  // namespace reprise::test
