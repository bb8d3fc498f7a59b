// What a plan does with chains, sums and small launches on the test's device. It changes no bit.
#include <functional>

#include "support/testing.h"

namespace reprise::test {
namespace {

using Results = std::vector<Tensor>;

/// The launches of a replay, which is checked against the step itself.
std::int64_t launches_of(const std::function<Results(const Tensor&)>& step,
                         const Shape& shape = {37, 52}) {
  auto compiled = compile(step);
  for (int call = 0; call < 3; ++call) {
    const Tensor x = on_device(randn(shape));
    const Results expected = step(x);
    const Results actual = compiled(x);
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(same_bits(actual.at(i), expected[i])) << "result " << i;
  }
  EXPECT_EQ(compiled.stats().replays, 1) << compiled.stats().why_eager;
  return compiled.stats().launches;
}

/// The CPU has no cost of launching to save.
void expect_on_a_gpu(std::int64_t launches, std::int64_t expected) {
  if (test_device().is_cuda()) {
    EXPECT_EQ(launches, expected);
  }
}

TEST(SmallLaunches, AChainTakesBroadcastsSlicesAndEveryNarrowType) {
  for (const Shape& shape : {Shape{37, 52}, Shape{5, 67}}) {
    const Tensor row = noise({shape[1]}), column = noise({shape[0], 1});
    const Tensor shifted = slice(noise({shape[0], shape[1] + 1}), 1, 1);
    const Tensor halves = noise(shape).to(DType::bfloat16);
    const auto step = [&](const Tensor& x) {
      const Tensor z = x * row + column - shifted;
      const Tensor rough = z.to(DType::bfloat16) * halves;
      const Tensor is_positive = z > 0;
      return Results{where(is_positive, gelu(z), rough), rough, is_positive,
                     (z * 9).to(DType::int32)};
    };
    EXPECT_EQ(launches_of(step, shape), 1);
  }
}

TEST(SmallLaunches, AFusedDropoutDrawsTheSameMask) {
  for (const Shape& shape : {Shape{37, 52}, Shape{3, 7}}) {
    const auto step = [](const Tensor& x) {
      manual_seed(7);
      return Results{dropout(exp(x), 0.4) + x, sum(dropout(x * 2, 0.5), 0)};
    };
    expect_on_a_gpu(launches_of(step, shape), 1);
  }
}

TEST(SmallLaunches, ASumEndsAChainInOnePassOrTwo) {
  for (const Shape& shape : {Shape{37, 52}, Shape{700, 53}, Shape{2, 17001}}) {
    for (const int axis : {0, 1}) {
      const auto step = [=](const Tensor& x) { return Results{mean(square(x - 1), axis)}; };
      expect_on_a_gpu(launches_of(step, shape), 1);
    }
    expect_on_a_gpu(launches_of([](const Tensor& x) { return Results{sum(abs(x))}; }, shape), 1);
  }
}

TEST(SmallLaunches, IndependentSumsOfAnyShapesAreOneLaunch) {
  const auto step = [](const Tensor& x) {
    Results sums;
    for (int rows = 1; rows <= 37; ++rows) sums.push_back(sum(slice(x, 0, 0, rows), rows % 2));
    return sums;
  };
  expect_on_a_gpu(launches_of(step), 1);
}

TEST(SmallLaunches, ThePiecesOfACatAreOneLaunchAlongAnyAxis) {
  const Tensor other = noise({37, 52});
  for (const int axis : {0, 1}) {
    expect_on_a_gpu(launches_of([&](const Tensor& x) { return Results{cat({x, other, x}, axis)}; }),
                    1);
  }
}

TEST(SmallLaunches, TinyOnesThatNeedEachOtherRunInTurnInOneLaunch) {
  const auto step = [](const Tensor& x) { return Results{x / sqrt(sum(square(x - mean(x))) + 1)}; };
  expect_on_a_gpu(launches_of(step, {19, 30}), 1);
}

TEST(SmallLaunches, OverlappingWritesAndWritesToStateKeepTheirOrder) {
  const Tensor state = noise({37, 52});
  launches_of([&](const Tensor& x) {
    assign(state, x);
    const Tensor before = sum(state, 0);
    const Tensor y = x * 2;
    assign(slice(y, 1, 0, 30), 1);
    assign(slice(y, 1, 29), slice(x, 1, 29));
    assign(state, 3);
    return Results{before, y, sum(state, 1)};
  });
}

TEST(SmallLaunches, IntegersAreComputedOnceUnlessTheirSourceChanges) {
  const Tensor state = noise({37, 52});
  auto twice = compile([&] { return state.to(DType::int64) * state.to(DType::int64); });
  for (int call = 0; call < 3; ++call)
    EXPECT_TRUE(same_bits(twice(), state.to(DType::int64) * state.to(DType::int64)));
  EXPECT_EQ(twice.stats().dropped_launches, 1);
  launches_of([&](const Tensor& x) {
    assign(state, x * 9);
    const Tensor before = state.to(DType::int64);
    assign(state, x * -9);
    return Results{before - state.to(DType::int64)};
  });
}

}  // namespace
}  // namespace reprise::test
