// Every candidate for dense and for sparse convolution, against plain loops. The CPU's kernels take
// another layout, so they cannot be the reference here.
#include "reprise/kernels/detail/conv.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "operands.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/tuner.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using detail::cuda::candidate_names;
using detail::cuda::ForceCandidates;
using Indices = std::vector<std::int32_t>;

struct Layer {
  Shape input;
  std::int64_t outputs;
  detail::Window window = {};
  std::int64_t groups = 1;

  Shape filter() const {
    return {outputs, input[1] / groups, window.down.size, window.across.size};
  }
  Shape output() const {
    return {input[0], outputs, window.down.outputs(input[2]), window.across.outputs(input[3])};
  }
};

/// On the GPU, in the layout that its kernels take.
Tensor channels_last(const Tensor& x) {
  return detail::with_strides("test", on_device(x), detail::channels_last_strides(x.shape()));
}

/// Operands on the GPU, and the exact results.
struct Problem {
  Problem(const Layer& layer, const Tensor& filter)
      : x(channels_last(small_integers(layer.input))),
        weight(channels_last(filter)),
        bias(on_device(small_integers(layer.outputs))),
        dy(channels_last(small_integers(layer.output()))),
        y(dy.numel()),
        dx(x.numel()),
        dweight(weight.numel()) {
    const auto xs = x.to_vector<double>();
    const auto weights = weight.to_vector<double>();
    const auto biases = bias.to_vector<double>();
    const auto dys = dy.to_vector<double>();
    const Shape &in = x.shape(), &out = dy.shape(), &taps = weight.shape();
    const std::int64_t per_channel = weight.numel() / taps[0];
    for (std::int64_t o = 0; o < dy.numel(); ++o) {
      const std::int64_t plane = o / (out[2] * out[3]);
      const std::int64_t channel = plane % out[1];
      const std::int64_t first =
          plane / out[1] * in[1] + channel / (out[1] / layer.groups) * taps[1];
      for (std::int64_t k = 0; k < per_channel; ++k) {
        const std::int64_t row =
            layer.window.down.input(o / out[3] % out[2], k / taps[3] % taps[2]);
        const std::int64_t column = layer.window.across.input(o % out[3], k % taps[3]);
        if (row < 0 || row >= in[2] || column < 0 || column >= in[3]) continue;
        const std::int64_t i = ((first + k / layer.window.taps()) * in[2] + row) * in[3] + column;
        const std::int64_t w = channel * per_channel + k;
        y[o] += xs[i] * weights[w];
        dx[i] += dys[o] * weights[w];
        dweight[w] += dys[o] * xs[i];
      }
      y[o] = std::max(y[o] + biases[channel], 0.0);
    }
  }

  Tensor x, weight, bias, dy;
  std::vector<double> y, dx, dweight;
};

/// Runs a kernel as a graph, and returns the candidate that did it. A real cuDNN may load code on
/// its first call, so there, as in the library, an eager call comes first.
template <class Kernel>
std::string replay(const Kernel& kernel) {
  const int gpu = test_device().index();
  kernels::CudaStream stream = detail::cuda::compute_stream(gpu);
  const kernels::Prepared prepared = prepare(kernel, stream);
  const auto scratch = gpu_memory(prepared.scratch_bytes);
  const auto enqueue = [&](kernels::CudaStream& lane) {
    lane.scratch = scratch.get();
    lane.state = prepared.state.get();
    run(kernel, lane);
  };
  if (!is_emulated()) enqueue(stream);
  detail::cuda::Graph(gpu, enqueue).launch();
  detail::cuda::synchronize(gpu);
  return prepared.variant;
}

Tensor unset(const Tensor& like) {
  const Tensor nans = full_like(like, kNan);
  return like.rank() == 4 ? channels_last(nans) : nans;
}

/// On a GPU, cuDNN's algorithms may round.
testing::AssertionResult matches(const Tensor& actual, const std::vector<double>& expected) {
  return is_close(actual, expected, is_emulated() ? kExact : Tolerance{1e-5, 1e-4});
}

constexpr std::pair<bool, bool> kWanted[] = {{true, true}, {true, false}, {false, true}};

/// Returns the candidates that ran.
std::set<std::string> expect_dense(const Layer& layer) {
  SCOPED_TRACE(to_string(layer.input) + " by " + to_string(layer.filter()));
  const Problem p(layer, small_integers(layer.filter()));
  const Tensor y = unset(p.dy);
  std::set ran{
      replay(detail::Conv{y, p.x, p.weight, p.bias, layer.window, layer.groups, Activation::relu})};
  EXPECT_TRUE(matches(y, p.y));
  for (const auto& [of_x, of_weight] : kWanted) {
    const Tensor dx = of_x ? unset(p.x) : Tensor();
    const Tensor dweight = of_weight ? unset(p.weight) : Tensor();
    ran.insert(
        replay(detail::ConvGradient{dx, dweight, p.dy, of_weight ? p.x : Tensor(),
                                    of_x ? p.weight : Tensor(), layer.window, layer.groups}));
    EXPECT_TRUE(!of_x || matches(dx, p.dx));
    EXPECT_TRUE(!of_weight || matches(dweight, p.dweight));
  }
  return ran;
}

/// The non-zeros of a filter.
struct Kept {
  explicit Kept(const Tensor& filter) {
    const std::vector<float> dense = filter.to_vector();
    const auto width = static_cast<std::int32_t>(filter.numel() / filter.size(0));
    Indices offsets(filter.size(0) + 1), rows, columns, column_offsets(width + 1), column_rows;
    std::vector<float> numbers;
    for (std::int32_t i = 0; i < filter.numel(); ++i) {
      if (dense[i] == 0) continue;
      places.push_back(i);
      numbers.push_back(dense[i]);
      ++offsets[rows.emplace_back(i / width) + 1];
      ++column_offsets[columns.emplace_back(i % width) + 1];
    }
    for (Indices* counts : {&offsets, &column_offsets}) {
      std::partial_sum(counts->begin(), counts->end(), counts->begin());
    }
    Indices order(places.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int32_t entry) { return columns[entry]; });
    for (const std::int32_t entry : order) column_rows.push_back(rows[entry]);
    values = tensor(numbers, test_device());
    for (const Indices& list : {offsets, rows, columns, column_offsets, column_rows, order}) {
      lists.push_back(tensor(list, test_device()));
    }
  }

  detail::FilterPattern pattern() const {
    return {lists[0], lists[1], lists[2], lists[3], lists[4], lists[5]};
  }

  Indices places;
  Tensor values;
  std::vector<Tensor> lists;
};

std::set<std::string> expect_sparse(const Layer& layer) {
  SCOPED_TRACE(to_string(layer.input) + " by " + to_string(layer.filter()));
  const Tensor filter = where(rand(layer.filter()) < 0.5, small_integers(layer.filter()), 0);
  assign(filter[1], 0);  // A channel with no entry.
  assign(reshape(filter, -1)[0], 1);
  const Problem p(layer, filter);
  const Kept kept(filter);
  std::vector<double> expected;
  for (const std::int32_t place : kept.places) expected.push_back(p.dweight[place]);

  const Tensor y = unset(p.dy);
  std::set ran{replay(detail::SparseConv{.y = y,
                                         .x = p.x,
                                         .values = kept.values,
                                         .bias = p.bias,
                                         .pattern = kept.pattern(),
                                         .window = layer.window,
                                         .activation = Activation::relu})};
  EXPECT_TRUE(matches(y, p.y));
  for (const auto& [of_x, of_values] : kWanted) {
    const Tensor dx = of_x ? unset(p.x) : Tensor();
    const Tensor dvalues = of_values ? unset(kept.values) : Tensor();
    ran.insert(replay(detail::SparseConvGradient{.dx = dx,
                                                 .dvalues = dvalues,
                                                 .dy = p.dy,
                                                 .x = of_values ? p.x : Tensor(),
                                                 .values = of_x ? kept.values : Tensor(),
                                                 .pattern = kept.pattern(),
                                                 .window = layer.window}));
    EXPECT_TRUE(!of_x || matches(dx, p.dx));
    EXPECT_TRUE(!of_values || matches(dvalues, expected));
  }
  return ran;
}

constexpr Layer kSame{{3, 3, 9, 11}, 4, {{3, 1, 1}, {3, 1, 1}}};
constexpr Layer kUneven{{2, 12, 8, 9}, 3, {{3, 2, 3, 2}, {2, 3, 0, 3}}};
constexpr Layer kStridedPointwise{{2, 3, 5, 4}, 3, {{1, 2}, {1, 2}}};
constexpr Layer kPointwise{{3, 5, 2, 3}, 4};
constexpr Layer kLinear{{5, 90, 1, 1}, 67};

using Ran = std::set<std::string>;

class ConvCandidate : public testing::TestWithParam<std::string> {
  ForceCandidates force_{GetParam()};
};
class SparseConvCandidate : public ConvCandidate {};

TEST_P(ConvCandidate, MatchesPlainLoopsAtAnyStridePaddingDilationAndGrouping) {
  const std::string general = REPRISE_WITH_CUDNN ? "cudnn_conv" : "conv_tiled";
  const Ran expected{GetParam() == "conv_tiled" ? GetParam() : general};
  const Layer grouped{{2, 4, 4, 5}, 6, {{2}, {3, 1, 1}}, 2};
  const Layer depthwise{{2, 3, 12, 13}, 3, {{3, 1, 1}, {3, 1, 1}}, 3};
  for (const Layer& layer : {kSame, kUneven, kStridedPointwise, grouped, depthwise}) {
    EXPECT_EQ(expect_dense(layer), expected);
  }
  for (const Layer& layer : {kPointwise, kLinear}) {
    const bool is_present = GetParam() != "cudnn_conv" || REPRISE_WITH_CUDNN;
    EXPECT_EQ(expect_dense(layer), Ran{is_present ? GetParam() : "conv_gemm"});
  }
}

TEST_P(ConvCandidate, KeepsEveryBitUnlessTf32IsAskedFor) {
  const Tensor x = filled({1, 8, 1, 1}, 1 + 0x1p-15f);
  const Tensor weight = filled({1, 8, 1, 1}, 1);
  const Tensor y = filled({1, 1, 1, 1}, 0);
  replay(detail::Conv{.y = y, .x = x, .weight = weight});
  EXPECT_TRUE(holds(y, {8 + 0x1p-12}));
  const std::string ran =
      replay(detail::Conv{.y = y, .x = x, .weight = weight, .precision = Precision::tf32});
  EXPECT_TRUE(!is_emulated() || ran == "conv_gemm" || (y.item() == 8) == (ran == "cudnn_conv"));
}

TEST_P(ConvCandidate, KeepsMisalignedOperandsFromCudnn) {
  const Tensor x = reshape(slice(counting({3}), 0, 1), {1, 2, 1, 1});
  const Tensor y = filled({1, 1, 1, 1}, 0);
  EXPECT_NE(replay(detail::Conv{.y = y, .x = x, .weight = x}), "cudnn_conv");
  EXPECT_TRUE(holds(y, {5}));
}

TEST_P(SparseConvCandidate, MatchesPlainLoopsOnPointwiseFiltersAndLinearLayers) {
  const Layer long_sums{{2, 1, 64, 65}, 2};
  for (const Layer& layer : {kPointwise, kLinear, long_sums})
    EXPECT_EQ(expect_sparse(layer), Ran{GetParam()});
}

TEST_P(SparseConvCandidate, MatchesPlainLoopsAtAnyStridePaddingAndDilation) {
  for (const Layer& layer : {kSame, kUneven, kStridedPointwise}) {
    EXPECT_EQ(expect_sparse(layer), Ran{GetParam() == "conv_spmm" ? "conv_masked" : GetParam()});
  }
}

std::string name_of(const testing::TestParamInfo<std::string>& named) { return named.param; }

INSTANTIATE_TEST_SUITE_P(, ConvCandidate, testing::ValuesIn(candidate_names(detail::Conv::kName)),
                         name_of);
INSTANTIATE_TEST_SUITE_P(, SparseConvCandidate,
                         testing::ValuesIn(candidate_names(detail::SparseConv::kName)), name_of);

TEST(ConvChoice, RacesTheCandidatesWithinEachOther) {
  detail::cuda::reset_tuner();
  expect_dense(kUneven);
  expect_sparse(kUneven);
  expect_sparse(kPointwise);
}

}  // namespace
}  // namespace reprise::test
