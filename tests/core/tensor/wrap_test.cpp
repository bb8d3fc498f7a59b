// Tensors over other people's memory: plain buffers, DLPack and Eigen.
#include <array>
#include <vector>

#include "reprise/core/dlpack.h"
#include "reprise/core/eigen.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Wrap, SharesTheBufferBothWays) {
  std::vector<float> buffer{1, 2, 3, 4, 5, 6};
  const Tensor x = wrap(buffer.data(), {2, 3});
  buffer[0] = 7;
  EXPECT_TRUE(holds(sum(x, {1}), {12, 15}));
  assign(x[1], 0);
  EXPECT_EQ(buffer, (std::vector<float>{7, 2, 3, 0, 0, 0}));
  EXPECT_TRUE(holds(wrap(buffer.data(), {2}, {.strides = Strides{2}}), {7, 3}));
}

TEST(Wrap, HoldsTheOwnerUntilTheLastViewGoes) {
  auto buffer = std::make_shared<std::array<std::int64_t, 4>>();
  const std::weak_ptr<void> watcher = buffer;
  Tensor row = wrap(buffer->data(), {2, 2}, {.owner = buffer})[1];
  buffer.reset();
  EXPECT_FALSE(watcher.expired());
  row = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(Wrap, ConstMemoryCannotBeWritten) {
  const std::array<float, 2> buffer{1, 2};
  const Tensor x = wrap(buffer.data(), {2});
  EXPECT_TRUE(throws([&] { assign(x, 0); }, {"assign", "const memory"}));
  EXPECT_TRUE(throws([&] { x.span<float>(); }, {"const memory"}));
  EXPECT_TRUE(throws([&] { to_dlpack(x); }, {"to_dlpack", "const memory"}));
}

TEST(Wrap, AssignSeesThatTwoWrappingsOverlap) {
  std::vector<float> buffer = arange(1000.0).to_vector();
  assign(wrap(buffer.data() + 1, {999}), wrap(buffer.data(), {999}));
  EXPECT_TRUE(same_bits(wrap(buffer.data() + 1, {999}), arange(999.0)));
}

TEST(Wrap, ACompiledStepReadsWhatTheBufferHoldsNow) {
  std::array<float, 3> buffer{};
  const Tensor captured = wrap(buffer.data(), {1});
  auto step = compile([&](const Tensor& x) { return x + captured; });
  for (int call = 0; call < 5; ++call) {
    buffer = {static_cast<float>(call), 10, 20};
    EXPECT_EQ(step(wrap(&buffer[1 + call % 2], {1})).item<int>(), call + 10 + call % 2 * 10);
  }
  EXPECT_EQ(step.stats().replays, 3);
  EXPECT_TRUE(throws([&] { compile([&] { return wrap(buffer.data(), {3}); })(); },
                     {"wrap", "inside a compiled step"}));
}

TEST(Wrap, RefusesWhatIsNotAView) {
  float value = 0;
  EXPECT_TRUE(throws([&] { wrap(&value, {-1}); }, {"wrap", "[-1]", "negative"}));
  EXPECT_TRUE(throws([&] { wrap(&value, {1, 1}, {.strides = Strides{1}}); }, {"[1]", "[1, 1]"}));
  EXPECT_TRUE(throws([&] { wrap(&value, {2}, {.strides = Strides{-1}}); }, {"[-1]"}));
  EXPECT_TRUE(throws([] { wrap(static_cast<float*>(nullptr), {2}); }, {"null"}));
  EXPECT_EQ(wrap(static_cast<float*>(nullptr), {0, 2}).shape(), Shape(0, 2));
}

TEST(Dlpack, DescribesAViewAndKeepsItAlive) {
  DLManagedTensor* lent = to_dlpack(transpose(slice(counting({3, 4}), 0, 1)));
  const DLTensor& view = lent->dl_tensor;
  EXPECT_EQ(view.device.device_type, test_device().is_cpu() ? kDLCPU : kDLCUDA);
  EXPECT_EQ(view.dtype.code, kDLFloat);
  EXPECT_EQ(view.dtype.bits, 32);
  ASSERT_EQ(view.ndim, 2);
  EXPECT_EQ(Dims(view.shape[0], view.shape[1], view.strides[0], view.strides[1]), Dims(4, 2, 1, 4));
  filled({3, 4}, 0);  // It would take the memory, if that had been freed.
  EXPECT_TRUE(holds(from_dlpack(lent), {4, 8, 5, 9, 6, 10, 7, 11}));
}

TEST(Dlpack, TheVersionedFormCarriesWhetherMemoryIsReadOnly) {
#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
  float value = 1;
  assign(from_dlpack(to_dlpack_versioned(wrap(&value, {1}))), 2);
  EXPECT_EQ(value, 2);
  const Tensor fixed = from_dlpack(to_dlpack_versioned(wrap(&std::as_const(value), {1})));
  EXPECT_TRUE(throws([&] { assign(fixed, 3); }, {"const memory"}));
  DLManagedTensorVersioned* newer = to_dlpack_versioned(fixed);
  ++newer->version.major;
  EXPECT_TRUE(throws([&] { from_dlpack(newer); }, {"from_dlpack", "Ask the lender"}));
#else
  GTEST_SKIP() << "This dlpack.h is older than DLPack 1.";
#endif
}

TEST(Dlpack, ARoundTripSharesMemoryInEveryType) {
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64,
                            DType::float32, DType::bfloat16}) {
    const Tensor x = zeros({2}, {.dtype = dtype, .device = test_device()});
    assign(from_dlpack(to_dlpack(x))[1], 1);
    EXPECT_TRUE(holds(x, {0, 1})) << dtype;
  }
}

TEST(Dlpack, CallsTheDeleterOnceWhetherItTakesTheTensorOrNot) {
  std::array<float, 3> values{1, 2, 3};
  std::int64_t length = 2;
  int deletions = 0;
  DLManagedTensor foreign{
      {values.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, sizeof(float)},
      &deletions,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  Tensor x = from_dlpack(&foreign);
  EXPECT_TRUE(holds(x, {2, 3}));
  EXPECT_EQ(deletions, 0);
  x = {};
  EXPECT_EQ(deletions, 1);
  foreign.dl_tensor.dtype.bits = 16;
  EXPECT_TRUE(throws([&] { from_dlpack(&foreign); }, {"from_dlpack", "16 bits", "float32"}));
  EXPECT_EQ(deletions, 2);
}

TEST(EigenMap, ViewsATensorWithItsStrides) {
  const Tensor x = counting({2, 3}).to(Device::cpu());
  EXPECT_EQ(eigen_map(transpose(x))(2, 1), 5);
  EXPECT_EQ(eigen_map(select(x, 1, 1)).sum(), 5);
  eigen_map<float>(x).row(0).setConstant(9);
  EXPECT_TRUE(holds(x, {9, 9, 9, 3, 4, 5}));
  EXPECT_TRUE(throws([] { eigen_map(zeros({1, 2, 3})); }, {"eigen_map", "[1, 2, 3]"}));
  EXPECT_TRUE(throws([] { eigen_map(arange(3)); }, {"is int64", "must be float32"}));
}

TEST(EigenMap, WrapsMatricesBlocksAndVectors) {
  Eigen::MatrixXf matrix(2, 3);
  matrix << 1, 2, 3, 4, 5, 6;
  EXPECT_TRUE(holds(wrap(matrix), {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(holds(wrap(matrix.rightCols(2)), {2, 3, 5, 6}));
  assign(wrap(matrix.row(1)), arange(3.0));
  EXPECT_EQ(matrix(1, 2), 2);
  EXPECT_TRUE(throws([&] { assign(wrap(std::as_const(matrix)), 0); }, {"const memory"}));
}

}  // namespace
}  // namespace reprise::test
