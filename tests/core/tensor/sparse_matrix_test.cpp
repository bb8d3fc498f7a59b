// Building sparse matrices. Their products are in the op table.
#include "support/testing.h"

namespace reprise::test {
namespace {

/// [[0, 2, 0], [0, 0, 0], [1, 0, 3 + 4]], given out of order.
SparseMatrix example(const Tensor& values = floats({3, 2, 1, 4})) {
  return SparseMatrix::from_coo(int64s({2, 0, 2, 2}), int64s({2, 1, 0, 2}), values, {3, 3});
}

TEST(SparseMatrix, SortsItsEntriesAndKeepsRepeatedOnes) {
  const SparseMatrix a = example();
  EXPECT_EQ(a.shape(), Shape(3, 3));
  EXPECT_EQ(a.nnz(), 4);
  EXPECT_EQ(a.device(), test_device());
  EXPECT_TRUE(holds(a.row_offsets(), {0, 1, 1, 4}));
  EXPECT_TRUE(holds(a.row_indices(), {0, 2, 2, 2}));
  EXPECT_TRUE(holds(a.column_indices(), {1, 0, 2, 2}));
  EXPECT_TRUE(holds(a.values(), {2, 1, 3, 4}));
  EXPECT_TRUE(holds(a.to_dense(), {0, 2, 0, 0, 0, 0, 1, 0, 7}));
}

TEST(SparseMatrix, SendsGradientsToTheValuesInTheOrderGiven) {
  const Tensor values = track(floats({3, 2, 1, 4}));
  const Tensor y = matmul(example(values), floats({10, 20, 30}, {3, 1}));
  EXPECT_TRUE(holds(backward(sum(y)) [values], { 30, 20, 10, 30 }));
}

TEST(SparseMatrix, TakesCsrWithUnsortedColumns) {
  const SparseMatrix a =
      SparseMatrix::from_csr(int64s({0, 0, 2}), int64s({2, 0}), floats({5, 6}), {2, 3});
  EXPECT_TRUE(holds(a.column_indices(), {0, 2}));
  EXPECT_TRUE(holds(a.to_dense(), {0, 0, 0, 6, 0, 5}));
}

TEST(SparseMatrix, KeepsWhatIsNotZeroOfADenseOne) {
  const Tensor dense = track(floats({0, kNan, -1, 0, 0, 2}, {2, 3}));
  const SparseMatrix a = SparseMatrix::from_dense(transpose(dense));
  EXPECT_EQ(a.nnz(), 3);
  EXPECT_TRUE(same_bits(a.to_dense(), transpose(dense)));
  EXPECT_TRUE(holds(backward(sum(a.values())) [dense], { 0, 1, 1, 0, 0, 1 }));
}

TEST(SparseMatrix, SelectsRowsOrColumnsAsADenseOneDoes) {
  const Tensor index = int64s({2, 0, 2});
  for (const int dim : {0, 1}) {
    const Tensor values = track(floats({3, 2, 1, 4}));
    const Tensor part = index_select(example(values), dim, index).to_dense();
    const Tensor expected = index_select(example(values).to_dense(), dim, index);
    EXPECT_TRUE(same_bits(part, expected));
    EXPECT_TRUE(same_bits(backward(sum(part))[values], backward(sum(expected))[values]));
  }
  EXPECT_TRUE(throws([] { index_select(example(), 1, int64s({3})); }, {"index_select", "is 3"}));
}

TEST(SparseMatrix, DoesNotMultiplyByTheZerosThatItLeavesOut) {
  const SparseMatrix a = SparseMatrix::from_dense(floats({2, 0}, {1, 2}));
  EXPECT_TRUE(holds(matmul(a, floats({3, kNan}, {2, 1})), {6}));
}

TEST(SparseMatrix, RefusesAnEntryOutsideItsShape) {
  const auto build = [](std::int64_t row, std::int64_t column) {
    SparseMatrix::from_coo(int64s({0, row}), int64s({0, column}), floats({1, 1}), {2, 3});
  };
  EXPECT_TRUE(
      throws([&] { build(2, 0); }, {"from_coo: the row at position 1 is 2", "less than 2"}));
  EXPECT_TRUE(throws([&] { build(0, -1); }, {"from_coo: the column at position 1 is -1"}));
  EXPECT_TRUE(throws([&] { build(0, 1LL << 32); }, {"from_coo", "4294967296"}));
}

TEST(SparseMatrix, RefusesOffsetsThatDoNotDescribeItsEntries) {
  const auto build = [](std::initializer_list<std::int64_t> offsets) {
    SparseMatrix::from_csr(int64s(offsets), int64s({0, 1}), floats({1, 1}), {2, 3});
  };
  EXPECT_TRUE(
      throws([&] { build({0, 2}); }, {"from_csr: the offsets must have shape [3], not [2]"}));
  EXPECT_TRUE(throws([&] { build({1, 1, 2}); }, {"from_csr: the offsets run from 1 to 2"}));
  EXPECT_TRUE(throws([&] { build({0, 3, 2}); }, {"from_csr: the offset at position 1 is 3"}));
  EXPECT_TRUE(throws([&] { build({0, 1, 1}); }, {"from_csr: the offsets run from 0 to 1"}));
  EXPECT_TRUE(throws(
      [] { SparseMatrix::from_csr(int64s({0, 2, 1, 2}), int64s({0, 1}), floats({1, 1}), {3, 3}); },
      {"from_csr: the offsets fall from 2 to 1 at row 1"}));
}

TEST(SparseMatrix, RefusesOperandsOfTheWrongShape) {
  EXPECT_TRUE(throws([] { example(floats({1, 2})); }, {"from_coo", "[2]"}));
  EXPECT_TRUE(throws([] { example().with_values(floats({1, 2})); },
                     {"the values must have shape [4], not [2]"}));
  EXPECT_TRUE(throws([] { matmul(example(), counting({2, 4})); }, {"matmul", "[3, 3]", "[2, 4]"}));
  EXPECT_TRUE(throws([] { matmul(example(), counting({3, 4}), {.bias = counting({3})}); },
                     {"matmul", "bias", "[3]"}));
}

TEST(SparseMatrix, DropsStoredEntriesAndKeepsItsPattern) {
  const SparseMatrix kept = dropout(SparseMatrix::from_dense(filled({20, 20}, 1)), 0.5);
  EXPECT_EQ(kept.nnz(), 400);
  EXPECT_TRUE(all((kept.values() == 0) | (kept.values() == 2)).item<bool>());
  EXPECT_NEAR(mean(kept.values()).item(), 1, 0.25);
}

TEST(SparseMatrix, IsAnArgumentOfACompiledStep) {
  const Tensor x = floats({1, 10, 100}, {3, 1});
  auto step = compile([&](const SparseMatrix& a) { return matmul(a, x); });
  for (const std::int64_t column : {0, 0, 1, 2, 1}) {
    const auto a = SparseMatrix::from_coo(int64s({0}), int64s({column}), floats({1}), {1, 3});
    EXPECT_EQ(step(a).item(), x[column].item());
  }
  EXPECT_EQ(step.stats().replays, 3);
}

}  // namespace
}  // namespace reprise::test
