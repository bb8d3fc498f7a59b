// An op refuses bad arguments at the call, giving its name, the values and the cause.
#include "support/testing.h"

namespace reprise::test {
namespace {

class OpError : public testing::Test {
 protected:
  const Tensor x = counting({2, 3});
  const Tensor index = int64s({0, 1});
};

TEST_F(OpError, NamesShapesThatDoNotBroadcast) {
  EXPECT_TRUE(throws([&] { x + counting({2}); }, {"add", "[2, 3]", "[2]"}));
  EXPECT_TRUE(throws([&] { where(x > 0, x, counting({4})); }, {"where", "[2, 3]", "[4]"}));
  EXPECT_TRUE(throws([&] { expand(x, {2, 4}); }, {"expand", "[2, 3]", "[2, 4]"}));
}

TEST_F(OpError, NamesAWrongType) {
  EXPECT_TRUE(throws([&] { where(x, x, x); }, {"where", "bool", "float32"}));
  EXPECT_TRUE(throws([&] { x & x; }, {"bool", "float32"}));
  EXPECT_TRUE(throws([&] { matmul(index, x); }, {"matmul", "int64"}));
  EXPECT_TRUE(throws([&] { index_select(x, 0, floats({0})); }, {"index_select", "float32"}));
}

TEST_F(OpError, NamesAnAxisThatIsNotThere) {
  EXPECT_TRUE(
      throws([&] { sum(x, 2); },
             {"sum: the axis 2 is out of range for shape [2, 3]: it must be from -2 to 1."}));
  EXPECT_TRUE(throws([&] { softmax(x, -3); }, {"softmax: the axis -3"}));
  EXPECT_TRUE(throws([&] { cumsum(x, 2); }, {"cumsum: the axis 2"}));
  EXPECT_TRUE(throws([&] { transpose(x, 0, 2); }, {"transpose: the axis 2"}));
  EXPECT_TRUE(throws([&] { sort(x, {.dim = 2}); }, {"sort: the axis 2"}));
  EXPECT_TRUE(throws([&] { unsqueeze(x, 3); }, {"unsqueeze: the axis 3", "from -3 to 2"}));
}

TEST_F(OpError, NamesAnAxisGivenTwice) {
  EXPECT_TRUE(throws([&] { mean(x, {1, -1}); }, {"mean", "twice"}));
  EXPECT_TRUE(throws([&] { permute(x, {0, 0}); }, {"permute", "[0, 0]"}));
}

TEST_F(OpError, NamesTheInnerSizesOfAProduct) {
  EXPECT_TRUE(throws([] { matmul(filled({32, 128}, 0), filled({64, 10}, 0)); },
                     {"matmul: cannot multiply [32, 128] by [64, 10]: the inner sizes 128 and 64 "
                      "differ."}));
  EXPECT_TRUE(
      throws([] { matmul(counting({2, 1, 1}), counting({3, 1, 1})); }, {"matmul", "[2] with [3]"}));
  EXPECT_TRUE(throws([&] { matmul(x[0][0], x); }, {"matmul", "[]"}));
  EXPECT_TRUE(throws([&] { linear(x, counting({3, 2})); }, {"linear", "[2, 3]", "[3, 2]"}));
  EXPECT_TRUE(throws([&] { linear(x, x, counting({3})); }, {"linear", "bias", "[3]"}));
}

TEST_F(OpError, NamesAViewThatDoesNotFit) {
  EXPECT_TRUE(throws([&] { reshape(x, {4, 2}); }, {"reshape", "[2, 3]", "[4, 2]"}));
  EXPECT_TRUE(throws([&] { reshape(x, {-1, -1}); }, {"reshape", "[-1, -1]"}));
  EXPECT_TRUE(throws([&] { reshape(counting({0}), {0, -1}); }, {"reshape", "[0, -1]"}));
  EXPECT_TRUE(throws([&] { squeeze(x, 1); }, {"squeeze", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { select(x, 1, 3); }, {"select: the position 3", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { slice(x, 1, 0, 2, 0); }, {"slice", "step"}));
  EXPECT_TRUE(throws([&] { split(x, 0); }, {"split: the size of a piece is 0"}));
  EXPECT_TRUE(throws([&] { split_with_sizes(x, {1, 1}, 1); },
                     {"split: the sizes add up to 2", "length 3"}));
}

TEST_F(OpError, NamesPartsThatCannotBeJoined) {
  EXPECT_TRUE(throws([] { cat({}); }, {"cat: the list of tensors is empty"}));
  EXPECT_TRUE(throws([&] { cat({x, counting({2, 4})}); }, {"cat", "[2, 3]", "[2, 4]"}));
  EXPECT_TRUE(throws([&] { stack({x, counting({1, 3})}); }, {"stack", "[2, 3]", "[1, 3]"}));
  EXPECT_TRUE(throws([&] { pad(x, {1, 1, 1}); }, {"pad", "[1, 1, 1]"}));
}

TEST_F(OpError, SaysThatNothingHasNoLargestElement) {
  EXPECT_TRUE(throws([] { max(counting({0})); }, {"max", "[0]"}));
  EXPECT_TRUE(throws([] { argmin(counting({2, 0}), 1); }, {"argmin", "[2, 0]"}));
  EXPECT_TRUE(throws([&] { topk(x, 4); }, {"topk: cannot take 4", "from 0 to 3"}));
}

TEST_F(OpError, NamesAnIndexOfTheWrongShape) {
  EXPECT_TRUE(throws([&] { gather(x, 1, index); }, {"gather", "[2]", "[2, 3]"}));
  EXPECT_TRUE(
      throws([&] { index_select(x, 0, reshape(index, {1, 2})); }, {"index_select", "[1, 2]"}));
  EXPECT_TRUE(throws([&] { scatter(x, 1, index, 4); }, {"scatter", "[2]", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { scatter(x, 0, index, -1); }, {"scatter", "-1"}));
}

TEST_F(OpError, NamesAnImpossibleDistribution) {
  EXPECT_TRUE(throws([&] { dropout(x, 1.5); }, {"dropout", "1.5"}));
  EXPECT_TRUE(throws([&] { dropout(x, kNan); }, {"dropout", "nan"}));
  EXPECT_TRUE(throws([] { randint({2}, 3, 3); }, {"randint: [3, 3) is empty"}));
  EXPECT_TRUE(throws([] { uniform({2}, 2, 1); }, {"uniform: [2, 1) is not a range"}));
  EXPECT_TRUE(throws([] { normal({2}, 0, -1); }, {"normal", "-1"}));
}

TEST(BadIndex, ThrowsFromItsOpOnTheCpu) {
  EXPECT_TRUE(
      throws([] { index_select(ones({3}), 0, tensor({3})); }, {"index_select: the index 3"}));
  EXPECT_TRUE(holds(ones({1}), {1}));
}

TEST(BadIndex, ThrowsOnceAtTheNextHostRead) {
  if (test_device().is_cpu()) GTEST_SKIP() << "On the CPU the op itself throws.";
  const Tensor y = index_select(floats({5, 6, 7}), 0, int64s({2, 3, 0}));
  EXPECT_TRUE(
      throws([&] { y.to_vector(); }, {"index_select: the index 3 is out of range", "less than 3"}));
  EXPECT_TRUE(holds(y, {7, 0, 5}));
}

TEST(BadIndex, ThrowsWhenTheDeviceIsAwaited) {
  const auto await = [] {
    gather(floats({5, 6}), 0, int64s({-1}));
    synchronize(test_device());
  };
  EXPECT_TRUE(throws(await, {"gather: the index -1"}));
}

TEST(BadIndex, IsNotTruncatedToThirtyTwoBits) {
  EXPECT_TRUE(
      throws([] { index_select(floats({5, 6}), 0, int64s({1LL << 32})).item(); }, {"4294967296"}));
}

TEST(BadIndex, IsReportedByScatter) {
  const Tensor index = int64s({0, 1'000'000, 0});
  EXPECT_TRUE(throws([&] { scatter(floats({1, 2, 4}), 0, index, 2).to_vector(); },
                     {"scatter: the index 1000000"}));
}

TEST(BadIndex, IsReportedByOneHot) {
  EXPECT_TRUE(throws([] { one_hot(int64s({4}), 4).to_vector(); }, {"one_hot: the index 4"}));
}

TEST(BadIndex, IsReportedFromAnyThreadOrBlock) {
  set_num_threads(3);
  const Tensor index = zeros({is_emulated() ? 2'000 : 200'000}, {DType::int32, test_device()});
  assign(index[-1], 9);
  EXPECT_TRUE(throws([&] { gather(floats({5}), 0, index).to_vector(); }, {"the index 9"}));
}

TEST(BadIndex, IsReportedFromAReplayedStep) {
  const Tensor table = floats({5, 6});
  auto look_up = compile([&](const Tensor& index) { return index_select(table, 0, index); });
  for (int call = 0; call < 4; ++call) EXPECT_EQ(look_up(int64s({1})).item(), 6);
  EXPECT_TRUE(throws([&] { look_up(int64s({2})).item(); }, {"index_select: the index 2"}));
  EXPECT_EQ(look_up(int64s({0})).item(), 5);
}

}  // namespace
}  // namespace reprise::test
