// Seeds, distributions and dropout. Statistical bounds are five standard errors.
#include <cmath>
#include <thread>

#include "support/testing.h"

namespace reprise::test {
namespace {

std::int64_t sample_size() { return is_emulated() ? 6'001 : 150'001; }

double five_standard_errors(double stddev) {
  return 5 * stddev / std::sqrt(static_cast<double>(sample_size()));
}

double mean_of(const Tensor& x) { return mean(x).item(); }

RandomOptions here() { return {.device = test_device()}; }

/// One draw of every random op.
std::vector<Tensor> draw_everything(Device device, std::int64_t count) {
  Generator generator(7);
  const RandomOptions options{device, &generator};
  const Tensor x = linspace(-1, 1, count).to(device);
  return {rand({count}, options),
          randn({count}, options),
          uniform({count}, -3, 5, options),
          normal({count}, 2, 0.3, options),
          randint({count}, -5, 1LL << 40, options),
          randperm(count / 8, options),
          dropout(x, 0.3, {.generator = &generator}),
          dropout(x, 0.6, {Activation::relu, &generator})};
}

void expect_same_bits(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(same_bits(actual[i], expected[i])) << "draw " << i;
  }
}

TEST(Random, RepeatsAfterTheSameSeedOnly) {
  manual_seed(5);
  const Tensor first = noise({8});
  EXPECT_FALSE(any(noise({8}) == first).item<bool>());
  manual_seed(5);
  EXPECT_TRUE(same_bits(noise({8}), first));
  manual_seed(5 + (1ULL << 32));
  EXPECT_FALSE(any(noise({8}) == first).item<bool>());
}

TEST(Random, ResumesFromASavedState) {
  Generator generator(3);
  const RandomOptions options{test_device(), &generator};
  rand({1000}, options);
  const Generator::State saved = generator.state();
  EXPECT_EQ(saved.draws, 1U);
  const Tensor next = rand({4}, options);
  generator.set_state(saved);
  EXPECT_TRUE(same_bits(rand({4}, options), next));
  EXPECT_EQ(default_generator().state().draws, 0U);
}

TEST(Random, TakesTheShapeAndDeviceOfAnotherTensor) {
  const Tensor x = zeros({2, 3}, {.device = test_device()});
  Generator ours(3);
  Generator theirs(3);
  EXPECT_TRUE(same_bits(rand_like(x, {&ours}), rand({2, 3}, {test_device(), &theirs})));
  EXPECT_TRUE(same_bits(randn_like(x, {&ours}), randn({2, 3}, {test_device(), &theirs})));
  EXPECT_EQ(randn_like(x).device(), test_device());
  EXPECT_TRUE(throws([] { rand_like({}); }, {"rand_like", "undefined"}));
}

TEST(Random, GivesEachThreadAStreamOfItsOwn) {
  Tensor drawn[2];
  for (Tensor& x : drawn) std::thread([&] { x = noise({8}); }).join();
  EXPECT_FALSE(any(drawn[0] == drawn[1]).item<bool>());
  EXPECT_EQ(default_generator().state().draws, 0U);
}

TEST(Random, DrawsTheSameBitsOnEveryDeviceInstructionSetAndThreadCount) {
  for (const std::int64_t count : {std::int64_t{0}, std::int64_t{9}, sample_size()}) {
    const std::vector<Tensor> expected = draw_everything(test_device(), count);
    for (const InstructionSet set : supported_instruction_sets()) {
      for (const int threads : {1, 3}) {
        SCOPED_TRACE(to_string(set) + " on " + std::to_string(threads));
        set_instruction_set(set);
        set_num_threads(threads);
        expect_same_bits(draw_everything(Device::cpu(), count), expected);
      }
    }
  }
}

TEST(Random, DrawsTheSameBitsWhenReplayed) {
  const auto draw = [] { return noise({5}) + rand({5}, here()) + randperm(5, here()); };
  std::vector<Tensor> eager(10);
  for (Tensor& x : eager) x = draw();
  manual_seed(0);
  auto step = compile(draw);
  for (const Tensor& expected : eager) EXPECT_TRUE(same_bits(step(), expected));
  EXPECT_EQ(step.stats().replays, 8);

  manual_seed(0);
  EXPECT_TRUE(same_bits(step(), eager[0]));
}

TEST(Uniform, FillsItsRangeEvenly) {
  const Tensor x = uniform({sample_size()}, -3, 5, here());
  EXPECT_TRUE(all((x >= -3) & (x < 5)).item<bool>());
  for (const double quantile : {0.01, 0.3, 0.5, 0.99}) {
    EXPECT_NEAR(mean_of(x < -3 + 8 * quantile), quantile,
                five_standard_errors(std::sqrt(quantile * (1 - quantile))));
  }
}

TEST(Uniform, NeverRoundsUpToItsUpperEnd) {
  // Only four floats lie in this range.
  EXPECT_LT(max(uniform({500}, 1 << 23, (1 << 23) + 4, here())).item(), (1 << 23) + 4);
}

TEST(Normal, HasTheMomentsOfAGaussianAndIndependentNeighbours) {
  const Tensor z = (normal({sample_size()}, 2, 3, here()) - 2) / 3;
  EXPECT_NEAR(mean_of(z), 0, five_standard_errors(1));
  EXPECT_NEAR(mean_of(square(z)), 1, five_standard_errors(std::sqrt(2)));
  EXPECT_NEAR(mean_of(square(z) * z), 0, five_standard_errors(std::sqrt(15)));
  EXPECT_NEAR(mean_of(square(square(z))), 3, five_standard_errors(std::sqrt(96)));
  EXPECT_NEAR(mean_of(slice(z, 0, 1) * slice(z, 0, 0, -1)), 0, five_standard_errors(1));
}

TEST(Randint, DrawsEachValueOfItsRangeEquallyOften) {
  const Tensor x = randint({sample_size()}, -1, 2, here());
  EXPECT_EQ(x.dtype(), DType::int64);
  EXPECT_TRUE(is_close(mean(one_hot(x + 1, 3), 0), {1. / 3, 1. / 3, 1. / 3},
                       {.absolute = five_standard_errors(0.48)}));
}

TEST(Randperm, ShufflesEveryNumberOnce) {
  const Tensor order = randperm(200, here());
  const Tensor in_order = arange(200, {.device = test_device()});
  EXPECT_TRUE(same_bits(sort(order).values, in_order));
  EXPECT_LT(sum(order == in_order).item<int>(), 10);
}

TEST(Dropout, DropsItsShareAndScalesTheRest) {
  const Tensor y = dropout(filled({sample_size()}, 3), 0.25);
  EXPECT_TRUE(all((y == 0) | (y == 4)).item<bool>());
  EXPECT_NEAR(mean_of(y == 0), 0.25, five_standard_errors(0.44));
}

TEST(Dropout, MasksTheGradientAsItMaskedTheValuesInAnyLayout) {
  const Tensor x = track(filled({9, 31}, 1));
  const Tensor y = dropout(transpose(x), 0.5);
  const Tensor dy = transpose(noise({9, 31}));
  EXPECT_TRUE(is_close(transpose(backward(y, {.gradient = dy})[x]), dy * y));
}

TEST(Dropout, FusedWithReluEqualsTheTwoOps) {
  const Tensor x = track(noise({301}));
  const Tensor dy = noise({301});
  manual_seed(1);
  const Tensor fused = dropout(x, 0.4, {.activation = Activation::relu});
  manual_seed(1);
  const Tensor apart = dropout(relu(x), 0.4);
  EXPECT_TRUE(is_close(fused, apart, {0, 0}));
  EXPECT_TRUE(is_close(backward(fused, {dy})[x], backward(apart, {dy})[x], {0, 0}));
}

TEST(Dropout, DrawsANewMaskOnEachReplay) {
  const Tensor x = track(filled({1000}, 1));
  auto step = compile([&] {
    const Tensor y = dropout(x, 0.5);
    return std::pair(y, backward(sum(y))[x]);
  });
  Tensor previous = filled({1000}, 0);
  for (int call = 0; call < 5; ++call) {
    const auto [y, dx] = step();
    EXPECT_TRUE(all((y == 0) | (y == 2)).item<bool>());
    EXPECT_TRUE(same_bits(dx, y));
    EXPECT_NEAR(mean_of(y != previous), 0.5, 0.08);
    previous = y;
  }
  EXPECT_EQ(step.stats().replays, 3);
}

}  // namespace
}  // namespace reprise::test
