#include "reprise/kernels/detail/indexing.h"

#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "operands.h"
#include "reprise/core/creation.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/random.h"

namespace reprise::test {
namespace {

using detail::Combine;
using detail::Gather;
using detail::Scatter;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

template <class T>
Tensor column(const std::vector<T>& values) {
  return tensor(values, {1, values.size(), 1});
}

TEST(Gather, CopiesElementsAndWholeRowsOfEveryType) {
  for (const DType dtype : {DType::uint8, DType::float32, DType::int64}) {
    for (const int inner : {3, 16}) {
      const Shape shape{2, 50, inner};
      const Tensor y = zeros(shape, {.dtype = dtype});
      const Tensor x = small_integers({2, 9, inner}, dtype);
      const Tensor rows = expand(randint({1, 50, 1}, 0, 9).to(DType::int32), shape);
      EXPECT_TRUE(agrees_with_cpu(Gather{y, x, rows}));
      EXPECT_TRUE(agrees_with_cpu(Gather{y, misaligned(x), rows}));
      EXPECT_TRUE(agrees_with_cpu(Gather{y, x, randint(shape, 0, 9)}));
    }
  }
}

TEST(Gather, SkipsABadIndexAndReportsItOnce) {
  GpuLaunch launch(Gather{zeros({1, 3, 1}), column<float>({5, 6}), column<int>({1, 77, 0})});
  launch.run();
  EXPECT_TRUE(throws([&] { launch.result(); }, {"gather", "77"}));
  EXPECT_TRUE(holds(launch.result(), {6, 0, 5}));
}

TEST(Scatter, CombinesAsTheCpuDoesInBothModes) {
  for (const bool fixed : {false, true}) {
    set_deterministic(fixed);
    for (const DType dtype : {DType::float32, DType::int64}) {
      for (const Combine combine : {Combine::sum, Combine::min, Combine::max}) {
        const Shape shape{2, 30, 5};
        EXPECT_TRUE(
            agrees_with_cpu(Scatter{zeros({2, 12, 5}, {.dtype = dtype}),
                                    small_integers(shape, dtype), randint(shape, 0, 11), combine}));
      }
    }
  }
}

TEST(Scatter, TreatsInfinitiesAndNansAsTheCpuDoesInBothModes) {
  const Tensor x = column<float>(
      {1, kNotANumber, -1, -kNotANumber, kInf, 2, -kInf, 3, kInf, -kInf, -0.5, -0.25});
  const Tensor index = column<int>({0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5});
  for (const bool fixed : {false, true}) {
    set_deterministic(fixed);
    for (const Combine combine : {Combine::sum, Combine::min, Combine::max}) {
      EXPECT_TRUE(agrees_with_cpu(Scatter{zeros({1, 7, 1}), x, index, combine}));
    }
  }
}

TEST(Scatter, DeterministicSumsDoNotDependOnOrderOrScale) {
  set_deterministic(true);
  const Tensor index = column<int>({0, 0, 0, 1, 1, 1});
  const auto sums = [&](const std::vector<float>& terms) {
    return GpuLaunch(Scatter{zeros({1, 2, 1}), column(terms), index}).run().result();
  };
  // Added as floats, the small term is lost in the first order and kept in the second.
  EXPECT_TRUE(holds(sums({0x1p30, 1, -0x1p30, 0x1p30, -0x1p30, 1}), {1, 1}));
  EXPECT_TRUE(
      holds(sums({0x1p127, 0x1p127, -0x1p127, 0x1p-126, 0x1p-126, 0x1p-125}), {0x1p127, 0x1p-124}));
}

}  // namespace
}  // namespace reprise::test
