// Dense and sparse convolutions against plain loops, on shapes that reach every method and tile.
#include <fmt/format.h>

#include <random>
#include <set>

#include "reprise/core/core.h"
#include "reprise/nn/nn.h"
#include "support/pytorch_fixture.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

struct Case {
  Shape x, weight;
  Conv2dOptions options = {};

  std::string describe() const {
    const auto pair = [](Size2d size) { return fmt::format("{}x{}", size.height, size.width); };
    return fmt::format("{} * {}, stride {}, padding {}, dilation {}, groups {}", to_string(x),
                       to_string(weight), pair(options.stride), pair(options.padding),
                       pair(options.dilation), options.groups);
  }
};

/// The result, and the gradients of the input, the weight and the bias.
using Results = std::array<Tensor, 4>;

Results by_plain_loops(const Case& c, const Tensor& input, const nn::Conv2d& layer,
                       const Tensor& upstream) {
  const auto x = input.to_vector<double>();
  const auto w = layer.weight.value().to_vector<double>();
  const auto bias = layer.bias.value().to_vector<double>();
  const auto dy = upstream.to_vector<double>();
  const Shape out = upstream.shape();
  std::vector<double> y(dy.size());
  std::vector<double> dx(x.size());
  std::vector<double> dw(w.size());
  std::vector<double> db(bias.size());
  const Conv2dOptions& o = c.options;
  const std::int64_t filter = c.weight[1] * c.weight[2] * c.weight[3];
  for (std::int64_t i = 0; i < out.product(); ++i) {
    const std::int64_t channel = i / (out[2] * out[3]) % out[1];
    const std::int64_t image = i / (out[1] * out[2] * out[3]);
    const std::int64_t first = image * c.x[1] + channel / (out[1] / o.groups) * c.weight[1];
    const std::int64_t top = i / out[3] % out[2] * o.stride.height - o.padding.height;
    const std::int64_t left = i % out[3] * o.stride.width - o.padding.width;
    y[i] = bias[channel];
    db[channel] += dy[i];
    for (std::int64_t in = 0, k = channel * filter; in < c.weight[1]; ++in) {
      for (std::int64_t r = 0; r < c.weight[2]; ++r) {
        for (std::int64_t s = 0; s < c.weight[3]; ++s, ++k) {
          const std::int64_t row = top + r * o.dilation.height;
          const std::int64_t column = left + s * o.dilation.width;
          if (row < 0 || row >= c.x[2] || column < 0 || column >= c.x[3]) continue;
          const std::int64_t at = ((first + in) * c.x[2] + row) * c.x[3] + column;
          y[i] += w[k] * x[at];
          dx[at] += w[k] * dy[i];
          dw[k] += x[at] * dy[i];
        }
      }
    }
  }
  return {tensor(y, out), tensor(dx, c.x),
          where(nn::mask_of(layer.weight).to(Device::cpu()), tensor(dw, c.weight), 0), tensor(db)};
}

class Trial {
 public:
  /// Below a density of 1 the layer is sparse.
  Trial(const Case& c, double density) : case_(c), x_(noise(c.x)) {
    layer_.weight = Parameter(noise(c.weight));
    layer_.bias = Parameter(noise(c.weight[0]));
    layer_.options = c.options;
    dy_ = noise(layer_(x_).shape());
    if (density == 1) return;
    nn::prune(layer_, density);
    nn::to_sparse(layer_, {.always = true});
  }

  Results run() const {
    const Tensor x = track(x_);
    const Tensor y = layer_(x);
    const Gradients gradients = backward(y, {.gradient = dy_});
    return {y.detach(), gradients[x], gradients[layer_.weight], gradients[layer_.bias]};
  }

  void expect_right() {
    SCOPED_TRACE(case_.describe());
    const Results expected = by_plain_loops(case_, x_, layer_, dy_);
    const auto expect = [&](const Tensor& actual, std::size_t which) {
      // Rounding goes by the size of a whole sum's terms, not of what is left when they cancel.
      const double scale = expected[which].numel() > 0 ? amax(abs(expected[which])).item() : 0;
      EXPECT_TRUE(is_close(actual, expected[which], {.absolute = 1e-5 * (1 + scale)}))
          << "result " << which << " with " << to_string(instruction_set());
    };
    for (const InstructionSet set : supported_instruction_sets()) {
      set_instruction_set(set);
      const Results actual = run();
      for (std::size_t i = 0; i < actual.size(); ++i) expect(actual[i], i);
      if (test_device().is_cuda()) break;
    }
    // Each gradient alone takes a path of its own.
    set_instruction_set(supported_instruction_sets().front());
    expect(backward(layer_(x_), {.gradient = dy_})[layer_.weight], 2);
    nn::freeze(layer_);
    const Tensor x = track(x_);
    expect(backward(layer_(x), {.gradient = dy_})[x], 1);
    nn::unfreeze(layer_);
  }

 private:
  Case case_;
  nn::Conv2d layer_;
  Tensor x_, dy_;
};

Case random_case(int seed) {
  std::mt19937 random(seed);
  const auto among = [&](std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  };
  const auto pair = [&](std::int64_t low, std::int64_t high) {
    return Size2d{among(low, high), among(low, high)};
  };
  const Size2d kernel = pair(1, 4);
  const Conv2dOptions options{.stride = pair(1, 3), .padding = pair(0, 3), .dilation = pair(1, 2)};
  const std::int64_t in = among(1, 6);
  const std::int64_t more = is_emulated() ? 3 : 9;
  return {{among(1, is_emulated() ? 3 : 21), in,
           (kernel.height - 1) * options.dilation.height + among(1, more),
           (kernel.width - 1) * options.dilation.width + among(1, more)},
          {among(1, 9), in, kernel.height, kernel.width},
          options};
}

/// Several panels, slabs, blocks and parts each.
std::vector<Case> large_cases() {
  return {{{20, 40, 9, 9}, {30, 40, 3, 3}, {.stride = 2, .padding = 1}},
          {{7, 3, 30, 31}, {10, 3, 7, 7}, {.stride = 2, .padding = 3}},
          {{20, 90, 2, 2}, {70, 90, 3, 3}, {.padding = 1}},
          {{20, 700, 1, 1}, {600, 700, 1, 1}},
          {{1, 9, 40, 37}, {11, 9, 3, 3}, {.padding = 2}},
          {{33, 5, 1, 50}, {6, 5, 1, 5}, {.padding = {0, 2}}}};
}

TEST(Conv2d, MatchesPlainLoopsAtAnyStridePaddingAndDilation) {
  for (int i = 0; i < (is_emulated() ? 6 : 60); ++i) Trial(random_case(i), 1).expect_right();
}

TEST(Conv2d, MatchesPlainLoopsInGroupsAndDepthwise) {
  Trial({{3, 6, 5, 4}, {4, 3, 3, 2}, {.padding = 1, .groups = 2}}, 1).expect_right();
  Trial({{2, 19, 6, 6}, {19, 1, 3, 3}, {.stride = 2, .padding = 1, .groups = 19}}, 1)
      .expect_right();
  Trial({{2, 3, 5, 5}, {18, 1, 3, 3}, {.groups = 3}}, 1).expect_right();
  if (is_emulated()) return;
  Trial({{9, 64, 9, 9}, {12, 32, 3, 3}, {.padding = 1, .groups = 2}}, 1).expect_right();
}

TEST(Conv2d, MatchesPlainLoopsDepthwiseAndOnWideImagesOfASmallBatch) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "These reach the CPU's ways of packing.";
  for (int i = 0; i < 80; ++i) {
    Case c = random_case(200 + i);
    c.x[0] = 1 + i / 2 % 7;
    c.x[3] += i % 40;
    if (i % 2 == 0) {
      c.options.groups = c.weight[0] = c.x[1] += 1;
      c.weight[1] = 1;
    }
    Trial(c, 1).expect_right();
  }
  for (const int batch : {1, 2, 3})
    Trial({{batch, 16, 45, 50}, {16, 16, 3, 3}, {.padding = 1}}, 1).expect_right();
}

TEST(Conv2d, AnInfinityReachesOnlyTheDepthwiseTapsThatSeeIt) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "This is the CPU's method.";
  const nn::Conv2d layer(2, 2, 3, {.groups = 2});
  const Tensor x = noise({1, 2, 6, 6});
  assign(x[0][0][5][5], kInf);
  const Tensor y = layer(x);
  EXPECT_EQ(sum(!isfinite(y)).item<int>(), 1);
  EXPECT_EQ(sum(!isfinite(backward(y, {.gradient = ones_like(y)})[layer.weight])).item<int>(), 1);
}

TEST(SparseConv2d, MatchesPlainLoopsAtAnyStridePaddingAndDilation) {
  for (int i = 0; i < (is_emulated() ? 6 : 80); ++i) {
    Trial(random_case(100 + i), i % 2 == 0 ? 0.6 : 0.15).expect_right();
  }
}

TEST(SparseConv2d, MatchesPlainLoopsInGroups) {
  for (int i = 0; i < (is_emulated() ? 2 : 30); ++i) {
    Case c = random_case(300 + i);
    c.options.groups = 2 + i % 4;
    c.x[1] *= c.options.groups;
    c.weight[0] *= c.options.groups;
    Trial(c, 0.4).expect_right();
  }
}

TEST(Conv2d, MatchesPlainLoopsOnWidePatches) {
  Trial({{1, 3, 17, 26}, {5, 3, 8, 8}, {.stride = 8}}, 1).expect_right();
  Trial({{3, 4, 4, 18}, {6, 2, 2, 9}, {.stride = {2, 9}, .groups = 2}}, 1).expect_right();
}

TEST(Conv2d, MatchesPlainLoopsOnLargeLayers) {
  if (is_emulated()) GTEST_SKIP() << "The emulator is too slow for these.";
  for (const Case& c : large_cases()) {
    for (const double density : {1.0, 0.5, 0.03}) Trial(c, density).expect_right();
  }
}

TEST(Conv2d, MatchesPlainLoopsWithEveryFormOfWinograd) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "These are the CPU's methods.";
  const Case cases[] = {{{64, 48, 2, 2}, {48, 48, 3, 3}, {.padding = 1}},
                        {{17, 32, 6, 5}, {35, 32, 3, 3}, {.padding = 1}},
                        {{7, 20, 29, 32}, {17, 20, 3, 3}, {.padding = {2, 1}}},
                        {{9, 17, 11, 12}, {20, 17, 5, 5}, {.padding = {2, 0}}}};
  const Profiler profiler;
  for (const Case& c : cases) Trial(c, 1).expect_right();
  std::set<std::string> kernels;
  for (const OpProfile& op : profiler.profile().ops) kernels.insert(op.kernel);
  for (const char* form : {"2x3", "3x3", "4x3", "2x5"}) {
    EXPECT_TRUE(kernels.contains(fmt::format("conv/winograd_{}", form))) << form;
  }
}

TEST(Conv2d, GivesTheSameBitsOnAnyNumberOfThreads) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "Threads are the CPU's.";
  std::vector<Case> cases = large_cases();
  cases.push_back({{7, 20, 29, 32}, {17, 20, 3, 3}, {.padding = 1}});
  for (const Case& c : cases) {
    for (const double density : {1.0, 0.2}) {
      const Trial trial(c, density);
      set_num_threads(1);
      const Results alone = trial.run();
      set_num_threads(3);
      const Results shared = trial.run();
      for (std::size_t i = 0; i < alone.size(); ++i) {
        EXPECT_TRUE(same_bits(shared[i], alone[i])) << c.describe() << ", result " << i;
      }
    }
  }
}

TEST(Conv2d, TrainsAsPyTorchDoesWholeMaskedOrSparse) {
  const PyTorchFixture fixture("conv");
  for (const std::string_view form : {"whole", "masked", "sparse"}) {
    for (const Mode mode : {Mode::eager, Mode::compiled}) {
      SCOPED_TRACE(form);
      nn::Sequential model{
          nn::Conv2d(2, 4, {3, 2},
                     {.stride = {2, 1}, .padding = 1, .activation = Activation::relu}),
          nn::Identity{},
          nn::Conv2d(4, 8, 2, {.dilation = 2, .groups = 4, .bias = false}),
          [](const Tensor& x) { return flatten(x, 2); },
          nn::Conv1d(8, 3, 3, {.stride = 2, .padding = 2}),
          nn::Flatten{},
          nn::Linear(18, 2)};
      fixture.initialize(model);
      if (form != "whole") nn::prune(model, 0.3);
      if (form == "sparse") nn::to_sparse(model, {.always = true});
      nn::Sgd sgd(model, {.lr = 0.1, .momentum = 0.9});
      fixture.expect_training(form == "whole" ? "whole" : "pruned", model, mode,
                              [&](Gradients& applied) {
                                Tensor loss = mse_loss(model(fixture["x"]), fixture["target"]);
                                applied = backward(loss);
                                sgd.update(applied);
                                return loss;
                              });
    }
  }
}

TEST(Conv2d, TakesOneImageWithoutABatchAxis) {
  const Tensor x = noise({2, 5, 4});
  const Tensor weight = noise({3, 2, 2, 2});
  EXPECT_TRUE(same_bits(conv2d(x, weight), conv2d(unsqueeze(x, 0), weight)[0]));
}

TEST(Conv2d, GivesTheBiasForAnInputWithoutChannels) {
  const Tensor y = conv2d(noise({1, 0, 2, 2}), noise({2, 0, 2, 1}), floats({-1, 3}),
                          {.activation = Activation::relu});
  EXPECT_TRUE(holds(y, {0, 0, 3, 3}));
}

TEST(Conv2d, NamesWhatDoesNotFit) {
  const Tensor x = noise({2, 4, 5, 5});
  const Tensor weight = noise({6, 4, 3, 3});
  EXPECT_TRUE(throws([&] { conv2d(x, noise({6, 3, 3, 3})); }, {"conv2d", "4 channels", "takes 3"}));
  EXPECT_TRUE(throws([&] { conv2d(x, weight, {}, {.groups = 4}); }, {"6 output", "4 groups"}));
  EXPECT_TRUE(throws([&] { conv2d(x, weight, {}, {.stride = 0}); }, {"stride is 0"}));
  EXPECT_TRUE(throws([&] { conv2d(x, weight, {}, {.dilation = 3}); }, {"spans 7", "height of 5"}));
  EXPECT_TRUE(throws([&] { conv2d(x, weight, noise(4)); }, {"the bias", "[6]"}));
  EXPECT_TRUE(throws([&] { conv1d(x, weight); }, {"conv1d", "[batch, in, length]"}));
  EXPECT_TRUE(throws([&] { conv2d(x, weight, {}, {.padding = 1 << 19}); }, {"2^31"}));
  EXPECT_TRUE(throws([] { nn::Conv2d(4, 6, 3, {.groups = 3}); }, {"Conv2d", "3 groups"}));
}

}  // namespace
}  // namespace reprise::test
