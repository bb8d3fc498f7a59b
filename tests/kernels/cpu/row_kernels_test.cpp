// CPU paths that only some sizes take. The operands are small integers, so results are exact.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "support/testing.h"

namespace reprise::test {
namespace {

Tensor small_numbers(const Shape& shape) { return randint(shape, -3, 4).to(DType::float32); }

TEST(CpuRows, SumsAndExtremaAlongTheLastAxisMatchThoseDownColumns) {
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    for (const std::int64_t length : {1, 3, 4, 8, 9, 16, 31, 64, 77, 4097}) {
      const Tensor x = small_numbers({6, length});
      assign(x[1][length - 1], 9);
      assign(x[2][length - 1], -INFINITY);
      assign(x[3], -0.0);
      assign(slice(x[4], 0, length / 2), NAN);
      const Tensor columns = contiguous(transpose(x));
      SCOPED_TRACE(to_string(set) + ", " + std::to_string(length));
      EXPECT_TRUE(is_close(sum(x, 1), sum(columns, 0), {0, 0}));
      for (const auto& [along, down] :
           {std::pair(max(x, 1), max(columns, 0)), std::pair(min(x, 1), min(columns, 0))}) {
        EXPECT_TRUE(same_bits(along.values, down.values));
        EXPECT_TRUE(same_bits(along.indices, down.indices));
        EXPECT_EQ(along.indices[4].item<int>(), length / 2);
      }
    }
  }
}

template <class T>
void expect_stable_orders(const std::vector<T>& choices) {
  for (const std::int64_t length : {47, 48, 1000}) {
    const Tensor x = index_select(tensor(choices), 0, randint(length, 0, std::ssize(choices)));
    const std::vector<T> values = x.to_vector<T>();
    for (const bool descending : {false, true}) {
      std::vector<std::int64_t> order(length);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](std::int64_t i, std::int64_t j) {
        const T a = values[descending ? j : i], b = values[descending ? i : j];
        return a < b || (std::isnan(b) && !std::isnan(a));
      });
      EXPECT_EQ(argsort(x, {0, descending}).to_vector<std::int64_t>(), order) << length;
      order.resize(20);
      EXPECT_EQ(topk(x, 20, {0, descending}).indices.to_vector<std::int64_t>(), order) << length;
    }
  }
}

TEST(CpuRows, SortsShortAndLongRowsStablyWhicheverBytesDiffer) {
  using Limits = std::numeric_limits<std::int64_t>;
  expect_stable_orders<float>({kNan, -kNan, kInf, -kInf, 0.f, -0.f, 1, 1.0000001f, -1, -1.01f});
  expect_stable_orders<std::int64_t>({Limits::min(), Limits::max(), -1, 0, 1, 256, 1 << 30});
  expect_stable_orders<std::int64_t>({1, 2, 3});
  expect_stable_orders<std::int64_t>({7});
}

TEST(CpuRows, SortsARowThatThreadsShareAndTakesItsTop) {
  const Tensor keys = randint(60'000, -(std::int64_t{1} << 40), std::int64_t{1} << 40);
  for (const Tensor& x : {keys, keys.to(DType::float32), round(randn(60'000) * 50)}) {
    const std::vector<double> values = x.to_vector<double>();
    std::vector<std::int64_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int64_t i) { return values[i]; });
    EXPECT_EQ(argsort(x).to_vector<std::int64_t>(), order);
    order.resize(100);
    EXPECT_EQ(topk(x, 100, {.largest = false}).indices.to_vector<std::int64_t>(), order);
  }
}

TEST(CpuRows, AnElementwiseOpReadsAnyMixOfLayoutsAcrossTilesAndTasks) {
  const Shape shape{3, 70, 5, 67};
  const auto layouts = [&] {
    return std::vector<Tensor>{randn(shape),
                               permute(randn({70, 5, 67, 3}), {3, 0, 1, 2}),
                               permute(randn({3, 5, 67, 70}), {0, 3, 1, 2}),
                               slice(randn({3, 70, 5, 140}), 3, 2, 69),
                               slice(randn({3, 70, 5, 134}), 3, 0, kEnd, 2),
                               expand(randn({3, 70, 1, 1}), shape),
                               expand(randn({67}), shape)};
  };
  const auto by_hand = [&](const Tensor& x, std::int64_t i) {
    return x[i / 67 / 5 / 70][i / 67 / 5 % 70][i / 67 % 5][i % 67].item();
  };
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    for (const Tensor& a : layouts()) {
      const std::vector<float> left = a.to_vector();
      for (std::int64_t i = 0; i < a.numel(); i += 97) ASSERT_EQ(left[i], by_hand(a, i));
      for (const Tensor& b : layouts()) {
        std::vector<float> expected = b.to_vector();
        std::ranges::transform(left, expected, expected.begin(), std::minus());
        ASSERT_EQ((a - b).to_vector(), expected)
            << to_string(a.strides()) << to_string(b.strides());
        ASSERT_TRUE(all((a < b) == (tensor(expected, shape) < 0)).item<bool>());
      }
    }
  }
}

TEST(CpuRows, CatAndPadKeepTheLayoutThatTheirInputsShare) {
  const Tensor x = permute(randn({4, 5, 6, 3}), {3, 0, 1, 2});
  const Tensor plain = contiguous(x);
  EXPECT_EQ(cat({x, x}, 1).strides(), Strides({1, 90, 18, 3}));
  EXPECT_EQ(pad(x, {1, 1}).strides(), Strides({1, 120, 24, 3}));
  EXPECT_TRUE(cat({x, plain}, 1).is_contiguous());
  EXPECT_EQ(cat({x, x}, 1).to_vector(), cat({plain, plain}, 1).to_vector());
  EXPECT_EQ(pad(x, {1, 1}).to_vector(), pad(plain, {1, 1}).to_vector());
}

TEST(CpuRows, BatchesOfTinyProductsAreRightInEitherLayout) {
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    for (const auto& [m, k, n] : {std::array{1, 2, 1}, {3, 5, 4}, {8, 8, 16}, {8, 9, 7}}) {
      const Tensor a = small_numbers({700, m, k});
      for (const Tensor& b : {small_numbers({700, k, n}), transpose(small_numbers({700, n, k}))}) {
        EXPECT_TRUE(all(matmul(a, b) == sum(unsqueeze(a, 3) * unsqueeze(b, 1), 2)).item<bool>())
            << to_string(set) << ' ' << n;
      }
    }
  }
}

TEST(CpuRows, AWideSparseProductAddsItsBiasOnceToRowsOfAnyLength) {
  const Tensor lengths = unsqueeze(int64s({0, 1, 255, 256, 257, 600}), 1);
  const Tensor is_stored = arange(600) < lengths;
  const SparseMatrix pattern = SparseMatrix::from_dense(is_stored.to(DType::float32));
  const SparseMatrix a = pattern.with_values(small_numbers(sum(lengths).item<std::int64_t>()));
  const Tensor dense = a.to_dense();
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    for (const std::int64_t width : {64, 125, 300, 509}) {
      const Tensor x = small_numbers({600, width}), bias = small_numbers(width);
      const Tensor y = matmul(a, x, {bias, Activation::relu});
      EXPECT_TRUE(all(y == relu(matmul(dense, x) + bias)).item<bool>())
          << width << ", " << to_string(set);
    }
  }
}

TEST(CpuRows, ASparseProductWithAnOperandBeyondTheCacheIsRightInBothDirections) {
  constexpr std::int64_t kEntries = 300;
  for (const std::int64_t width : {40, 150}) {
    const std::int64_t side = (9 << 20) / 4 / width;
    // Few rows and columns are in use, so that each has several entries. The last are among them.
    const Tensor rows = side - 1 - randint(kEntries, 0, 40);
    const Tensor columns = side - 1 - randint(kEntries, 0, 40);
    const Tensor values = small_numbers(kEntries);
    const SparseMatrix a = SparseMatrix::from_coo(rows, columns, values, {side, side});
    const Tensor data = small_numbers({side, width});
    const auto plain_product = [&](const Tensor& to, const Tensor& from) {
      return scatter(unsqueeze(values, 1) * index_select(data, 0, from), 0, to, side);
    };
    const Tensor x = track(data);
    const Tensor y = matmul(a, x);
    EXPECT_TRUE(all(y == plain_product(rows, columns)).item<bool>()) << width;
    const Tensor dx = backward(y, {.gradient = data})[x];
    EXPECT_TRUE(all(dx == plain_product(columns, rows)).item<bool>()) << width;
  }
}

}  // namespace
}  // namespace reprise::test
