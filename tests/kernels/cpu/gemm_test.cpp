// Every path through the CPU's matrix product. The operands are small integers, so that any order
// of summation gives the exact result.
#include <vector>

#include "support/testing.h"

namespace reprise::test {
namespace {

struct Size {
  std::int64_t m, n, k;
};

Tensor small_integers(const Shape& shape, bool transposed = false) {
  if (transposed) return transpose(small_integers({shape[1], shape[0]}));
  return randint(shape, -3, 4).to(DType::float32);
}

Tensor plain_product(const Tensor& a, const Tensor& b) {
  Tensor c = zeros({a.size(0), b.size(1)});
  for (std::int64_t k = 0; k < a.size(1); ++k) c += slice(a, 1, k, k + 1) * b[k];
  return c;
}

/// Zeroes all but a share of the elements, and keeps the layout.
Tensor thinned(const Tensor& x, double density) {
  assign(x, where(rand(x.shape()) < density, x, 0));
  return x;
}

void expect_exact(const Size& size, double density = 1) {
  const Tensor bias = small_integers(size.n);
  for (const int layout : {0, 1, 2, 3}) {
    const Tensor a = thinned(small_integers({size.m, size.k}, (layout & 1) != 0), density);
    const Tensor b = small_integers({size.k, size.n}, (layout & 2) != 0);
    const Tensor expected = relu(plain_product(a, b) + bias);
    for (const InstructionSet set : supported_instruction_sets()) {
      set_instruction_set(set);
      EXPECT_TRUE(all(linear(a, transpose(b), bias, Activation::relu) == expected).item<bool>())
          << size.m << 'x' << size.n << 'x' << size.k << ", layout " << layout << ", "
          << to_string(set);
    }
  }
}

TEST(CpuGemm, HandlesEveryEdgeOfATile) {
  for (const std::int64_t m : {1, 5, 6, 7, 8, 9, 25}) {
    for (const std::int64_t n : {1, 4, 15, 16, 17, 47, 49, 64, 65}) expect_exact({m, n, 5});
  }
}

TEST(CpuGemm, PacksSeveralBlocksOfEachOperand) { expect_exact({101, 530, 260}); }

TEST(CpuGemm, StreamsAWideOperandForFewRows) { expect_exact({3, 1600, 70}); }

TEST(CpuGemm, TakesDotProductsForFewColumns) { expect_exact({37, 3, 100}); }

TEST(CpuGemm, SplitsALongInnerAxis) { expect_exact({40, 7, 2100}); }

TEST(CpuGemm, SkipsTheZerosOfASparseOperand) {
  expect_exact({101, 256, 256}, 0.2);
  expect_exact({70, 512, 267}, 0.2);
  expect_exact({70, 256, 64}, 0);
}

TEST(CpuGemm, GivesARowTheSameBitsAmongSparseRowsAndAmongDenseOnes) {
  const Tensor sparse = thinned(randn({40, 300}), 0.2);
  const Tensor b = randn({300, 256});
  const Tensor dense = randn({20, 300});
  set_num_threads(1);
  for (const InstructionSet set : supported_instruction_sets()) {
    if (set == InstructionSet::portable) continue;  // Eigen's rounding follows the size.
    set_instruction_set(set);
    const Tensor expected = matmul(sparse, b);
    EXPECT_TRUE(same_bits(slice(matmul(cat({dense, sparse}), b), 0, 20, 60), expected));
    // Here the first and the last row look sparse, and the others are not.
    const Tensor misleading = cat({slice(sparse, 0, 0, 1), dense, sparse});
    EXPECT_TRUE(same_bits(slice(matmul(misleading, b), 0, 21, 61), expected));
  }
}

TEST(CpuGemm, SkipsNoZeroThatMeetsAnInfinityAndNoNan) {
  const auto nans_in = [](const Tensor& x) { return sum(x != x).item<std::int64_t>(); };
  const auto with_one = [](const Shape& shape, float value) {
    std::vector<float> values(shape[0] * shape[1]);
    values[values.size() / 2 + 250] = value;
    return reshape(tensor(values), shape);
  };
  set_num_threads(1);
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    const Tensor infinite = with_one({256, 256}, kInf);
    EXPECT_EQ(nans_in(matmul(zeros({40, 256}), infinite)), 40) << to_string(set);
    const Tensor undefined = with_one({40, 256}, kNan);
    EXPECT_EQ(nans_in(matmul(undefined, ones({256, 256}))), 256) << to_string(set);
  }
}

TEST(CpuGemm, GivesTheSameBitsAtAnyThreadCount) {
  for (const Size size : {Size{150, 300, 70}, Size{20, 30, 5000}}) {
    const Tensor a = randn({size.m, size.k});
    const Tensor b = randn({size.k, size.n});
    for (const InstructionSet set : supported_instruction_sets()) {
      set_instruction_set(set);
      set_num_threads(1);
      const Tensor expected = matmul(a, b);
      for (const int threads : {2, 7}) {
        set_num_threads(threads);
        EXPECT_TRUE(same_bits(matmul(a, b), expected)) << threads << ", " << to_string(set);
      }
    }
  }
}

}  // namespace
}  // namespace reprise::test
