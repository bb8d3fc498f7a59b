// Making, reading and printing tensors.
#include <array>
#include <list>
#include <sstream>

#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Tensor, IsUndefinedByDefault) {
  const Tensor nothing;
  EXPECT_FALSE(nothing.defined());
  EXPECT_EQ(nothing.numel(), 0);
  EXPECT_TRUE(throws([&] { exp(nothing); }, {"exp", "undefined"}));
}

TEST(Tensor, DescribesItself) {
  const Tensor x = zeros({2, 3, 4}, {.dtype = DType::int32, .device = test_device()});
  EXPECT_EQ(x.shape(), Shape(2, 3, 4));
  EXPECT_EQ(x.strides(), Strides(12, 4, 1));
  EXPECT_EQ(x.rank(), 3);
  EXPECT_EQ(x.numel(), 24);
  EXPECT_EQ(x.size(-1), 4);
  EXPECT_EQ(x.dtype(), DType::int32);
  EXPECT_EQ(x.device(), test_device());
  EXPECT_TRUE(throws([&] { x.size(3); }, {"size: the axis 3", "[2, 3, 4]"}));
}

TEST(Tensor, TakesItsShapeFromNumbersListsAndRows) {
  EXPECT_EQ(tensor(2.5f).shape(), Shape());
  EXPECT_EQ(tensor({1.f, 2.f, 3.f}).shape(), Shape(3));
  const Tensor rows = tensor({{1, 2, 3}, {4, 5, 6}}, test_device());
  EXPECT_EQ(rows.shape(), Shape(2, 3));
  EXPECT_TRUE(holds(rows, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(tensor(std::vector<std::vector<float>>()).shape(), Shape(0, 0));
}

TEST(Tensor, TakesItsTypeFromTheContainer) {
  EXPECT_EQ(tensor(std::vector<double>{1}).dtype(), DType::float32);
  EXPECT_EQ(tensor(std::array<int, 1>{1}).dtype(), DType::int32);
  EXPECT_EQ(tensor(std::list<std::size_t>{1}).dtype(), DType::int64);
  EXPECT_EQ(tensor(std::vector<std::uint8_t>{1}).dtype(), DType::uint8);
  EXPECT_TRUE(same_bits(tensor(std::vector<bool>{true, false}), tensor({true, false})));
}

TEST(Tensor, CopiesTheContainer) {
  std::vector<float> values{1, 2};
  const Tensor x = tensor(values, test_device());
  values[0] = 9;
  EXPECT_TRUE(holds(x, {1, 2}));
}

TEST(Tensor, RefusesValuesThatDoNotFillTheShape) {
  EXPECT_TRUE(
      throws([] { floats({1, 2, 3}, {2, 2}); }, {"tensor: shape [2, 2] has 4 elements, but 3"}));
  EXPECT_TRUE(throws([] { tensor({{1, 2}, {3}}); }, {"tensor", "row 1"}));
}

TEST(Tensor, RefusesAShapeThatCannotExist) {
  EXPECT_TRUE(throws([] { zeros({2, -1}); }, {"[2, -1]"}));
  EXPECT_TRUE(throws([] { empty({1LL << 40, 1LL << 40}); },
                     {"[1099511627776, 1099511627776] is too large"}));
  EXPECT_TRUE(throws([] { expand(zeros({1}), {1LL << 32, 1LL << 32}); },
                     {"expand", "[4294967296, 4294967296]", "2^60"}));
  EXPECT_TRUE(throws([] { unsqueeze(zeros({1, 1, 1, 1, 1, 1, 1, 1}), 0); }, {"at most 8 axes"}));
  EXPECT_TRUE(throws([] { Dims(2, 3).insert(3, 1); }, {"at 3 in [2, 3]"}));
  EXPECT_TRUE(throws([] { Dims(2, 3).erase(2); }, {"[2, 3] has no axis 2"}));
}

TEST(Tensor, IsReadInRowMajorOrderAsAnyType) {
  const Tensor x = transpose(floats({0, 1.5, 2, 3}, {2, 2}));
  EXPECT_EQ(x.to_vector(), (std::vector<float>{0, 2, 1.5, 3}));
  EXPECT_EQ(x.to_vector<double>(), (std::vector<double>{0, 2, 1.5, 3}));
  EXPECT_EQ(x.to_vector<int>(), (std::vector<int>{0, 2, 1, 3}));
  EXPECT_EQ(x.to_vector<bool>(), (std::vector<bool>{false, true, true, true}));
  EXPECT_EQ(x[1][0].item(), 1.5);
}

TEST(Tensor, HasAnItemOnlyIfItHasOneElement) {
  EXPECT_EQ(floats({7}, {1, 1}).item<int>(), 7);
  EXPECT_TRUE(throws([] { counting({2, 3}).item(); }, {"item", "[2, 3]"}));
  EXPECT_TRUE(throws([] { counting({0}).item(); }, {"item", "[0]"}));
}

TEST(Tensor, KeepsLargeIntegersExact) {
  constexpr std::int64_t kOdd = (1LL << 60) + 1;
  const Tensor x = int64s({kOdd, 2});
  EXPECT_EQ((x + kOdd)[0].item<std::int64_t>(), 2 * kOdd);
  EXPECT_EQ(sum(x).item<std::int64_t>(), kOdd + 2);
  EXPECT_EQ(max(-x * -1).item<std::int64_t>(), kOdd);
  EXPECT_EQ(abs(-x)[0].item<std::int64_t>(), kOdd);
  EXPECT_EQ(full_like(x, kOdd)[1].item<std::int64_t>(), kOdd);
  EXPECT_TRUE(holds(x == kOdd - 1, {0, 0}));
}

TEST(Tensor, ComparesWithANumberOutsideItsType) {
  const Tensor bytes = int64s({0, 44, 255}).to(DType::uint8);
  EXPECT_TRUE(holds(bytes < 300, {1, 1, 1}));
  EXPECT_TRUE(holds(bytes == -1, {0, 0, 0}));
}

TEST(Tensor, ConvertsAFloatBeyondAnIntegerTypeToTheNearerEndAndNanToZero) {
  const Tensor x = floats({-kInf, -1e19F, -2.5, kNan, 2.5, 256, 0x1p31, 0x1p63, kInf});
  EXPECT_TRUE(holds(x.to(DType::uint8), {0, 0, 0, 0, 2, 255, 255, 255, 255}));
  EXPECT_EQ(x.to_vector<std::int32_t>(),
            (std::vector{INT32_MIN, INT32_MIN, -2, 0, 2, 256, INT32_MAX, INT32_MAX, INT32_MAX}));
  EXPECT_EQ(x.to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{INT64_MIN, INT64_MIN, -2, 0, 2, 256, 1LL << 31, INT64_MAX,
                                       INT64_MAX}));
  EXPECT_EQ(Scalar(1e300).as<std::int64_t>(), INT64_MAX);
}

TEST(Tensor, CannotBeAssignedToAsATemporaryView) {
  EXPECT_TRUE((std::is_assignable_v<Tensor&, Tensor>));
  EXPECT_FALSE((std::is_assignable_v<decltype(Tensor()[0]), Tensor>));
  EXPECT_FALSE((std::is_assignable_v<decltype(Tensor()[0]), const Tensor&>));
}

TEST(Tensor, LendsItsMemoryAsASpan) {
  const Tensor x = zeros({2, 2});
  x[1].span<float>()[0] = 5;
  EXPECT_TRUE(holds(x, {0, 0, 5, 0}));
  EXPECT_TRUE(throws([&] { x.span<const std::int32_t>(); }, {"span", "float32", "int32"}));
  EXPECT_TRUE(throws([&] { transpose(x).span<const float>(); }, {"span", "contiguous"}));
}

TEST(Tensor, SharesItsMemoryWithCopiesButNotWithClones) {
  const Tensor x = floats({1, 2});
  const Tensor same[] = {x, x.detach(), x.to(x.dtype()), x.to(x.device()), contiguous(x)};
  const Tensor cloned = clone(x);
  assign(x, 7);
  for (const Tensor& alias : same) EXPECT_TRUE(holds(alias, {7, 7}));
  EXPECT_TRUE(holds(cloned, {1, 2}));
}

TEST(Tensor, CompoundAssignmentLeavesOtherNamesAlone) {
  const Tensor x = floats({1, 2});
  Tensor y = x;
  y += 3;
  y *= x;
  y -= 2;
  y /= 4;
  EXPECT_TRUE(holds(y, {0.5, 2}));
  EXPECT_TRUE(holds(x, {1, 2}));
}

TEST(Tensor, TravelsToTheGpuAndBackWithItsGradient) {
  REPRISE_SKIP_WITHOUT_GPU();
  const Tensor x = track(tensor({{1.f, 2.f}, {3.f, 4.f}}));
  const Tensor there = on_device(transpose(x));
  EXPECT_EQ(there.device(), test_device());
  EXPECT_TRUE(holds(there.to(Device::cpu()), {1, 3, 2, 4}));

  const Tensor gradient = backward(sum(square(there)))[x];
  EXPECT_EQ(gradient.device(), Device::cpu());
  EXPECT_TRUE(holds(gradient, {2, 4, 6, 8}));
}

TEST(Tensor, NeverMovesToAnotherDeviceByItself) {
  REPRISE_SKIP_WITHOUT_GPU();
  const Tensor there = counting({2, 2});
  const Tensor here = ones({2, 2});
  EXPECT_TRUE(throws([&] { there + here; }, {"add", "cuda:0", "cpu"}));
  EXPECT_TRUE(throws([&] { matmul(here, there); }, {"matmul", "cuda:0", "cpu"}));
  EXPECT_TRUE(throws([&] { index_select(there, 0, tensor({0})); }, {"index_select", "cpu"}));
  EXPECT_TRUE(throws([&] { there.span<const float>(); }, {"span", "cuda:0"}));
}

TEST(Arange, CountsInIntegersUnlessGivenAFraction) {
  EXPECT_EQ(arange(3).dtype(), DType::int64);
  EXPECT_EQ(arange(0, 3, 0.5).dtype(), DType::float32);
  EXPECT_TRUE(same_bits(arange(2, {.dtype = DType::float32}), tensor({0.f, 1.f})));
  EXPECT_TRUE(throws([] { arange(0, 3, 0); }, {"arange", "step"}));
}

TEST(Linspace, HitsBothEndsExactly) {
  const Tensor x = linspace(0.1, 0.7, 49, {.device = test_device()});
  EXPECT_EQ(x[0].item(), 0.1f);
  EXPECT_EQ(x[-1].item(), 0.7f);
  EXPECT_EQ(linspace(-1, 0, 50)[-1].item(), 0.f);  // In double, 49 * (1 / 49) is less than 1.
}

TEST(Printing, AlignsTheElementsAsPyTorchDoes) {
  EXPECT_EQ(to_string(tensor({{1.5f, -2.f}, {30.f, 4.f}})),
            "tensor([[ 1.5000, -2.0000],\n"
            "        [30.0000,  4.0000]])");
  EXPECT_EQ(to_string(tensor({1.f, 20.f})), "tensor([ 1., 20.])");
  EXPECT_EQ(to_string(tensor(0.25f)), "tensor(0.2500)");
  EXPECT_EQ(to_string(arange(8, 11)), "tensor([ 8,  9, 10], dtype=int64)");
}

TEST(Printing, ShowsTinyNumbersAndThoseThatAreNotFinite) {
  EXPECT_TRUE(contains(to_string(floats({1e-9f, 1, kNan, -kInf})), {"1.0000e-09", "nan", "-inf"}));
}

TEST(Printing, LeavesOutTheMiddleOfALargeTensor) {
  EXPECT_EQ(to_string(arange(2000)),
            "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=int64)");
}

TEST(Printing, SaysWhatTheElementsCannot) {
  EXPECT_TRUE(contains(to_string(zeros({0, 3})), {"[]", "0, 3"}));
  EXPECT_TRUE(contains(to_string(tensor({1, 2})), {"int32"}));
  EXPECT_TRUE(contains(to_string(Tensor()), {"undefined"}));
  std::ostringstream out;
  out << floats({1});
  EXPECT_EQ(out.str().find("cuda:0") != std::string::npos, test_device().is_cuda()) << out.str();
}

TEST(Shape, ComesFromAVectorOfSizes) {
  EXPECT_EQ(zeros(std::vector<std::int64_t>{2, 3}).shape(), Shape(2, 3));
  EXPECT_EQ(reshape(zeros(6), std::vector{3, -1}).shape(), Shape(3, 2));
  EXPECT_TRUE(throws([] { zeros(std::vector<std::size_t>(9, 1)); }, {"8"}));
}

TEST(Tensor, AnIntegerReachesADoubleWithoutRounding) {
  const Tensor x = tensor({std::int64_t{16'777'217}}, test_device());
  EXPECT_EQ(x.item<double>(), 16'777'217);
  EXPECT_EQ(x.to_vector<double>(), std::vector<double>{16'777'217});
}

}  // namespace
}  // namespace reprise::test
