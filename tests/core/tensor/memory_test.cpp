// The caching allocator.
#include "support/testing.h"

namespace reprise::test {
namespace {

constexpr std::size_t kMiB = 1 << 20;

MemoryStats stats() { return memory_stats(test_device()); }

Tensor bytes(std::size_t count) { return empty({count}, {DType::uint8, test_device()}); }

TEST(Memory, IsInUseUntilTheLastViewIsGone) {
  const std::size_t before = stats().in_use_bytes;
  Tensor view = slice(bytes(kMiB), 0, 0, 1);
  EXPECT_GE(stats().in_use_bytes, before + kMiB);
  view = {};
  EXPECT_EQ(stats().in_use_bytes, before);
  EXPECT_GE(stats().peak_in_use_bytes, before + kMiB);
}

TEST(Memory, IsCachedUntilTheCacheIsEmptied) {
  bytes(kMiB);
  EXPECT_GE(stats().cached_bytes, kMiB);
  const std::int64_t requests = stats().system_allocations;
  bytes(kMiB);
  EXPECT_EQ(stats().system_allocations, requests);

  empty_cache(test_device());
  EXPECT_EQ(stats().cached_bytes, 0U);
  bytes(kMiB);
  EXPECT_EQ(stats().system_allocations, requests + 1);
}

TEST(Memory, InUseSurvivesEmptyingTheCache) {
  const Tensor x = floats({1, 2}) * 2;
  empty_cache(test_device());
  EXPECT_TRUE(holds(x + 1, {3, 5}));
}

TEST(Memory, IsNotRequestedByASteadyEagerLoop) {
  const Tensor weight = track(noise({8, 8}));
  const auto step = [&] { return backward(sum(tanh(matmul(noise({4, 8}), weight)))); };
  step();
  const MemoryStats before = stats();
  for (int i = 0; i < 5; ++i) step();
  EXPECT_EQ(stats().system_allocations, before.system_allocations);
  EXPECT_EQ(stats().in_use_bytes, before.in_use_bytes);
}

TEST(Memory, SavedForBackwardIsFreedByIt) {
  const Tensor x = track(filled({4096}, 1));
  const std::size_t before = stats().in_use_bytes;
  const Tensor loss = sum(exp(exp(x)));
  EXPECT_GE(stats().in_use_bytes, before + std::size_t{2} * 4096 * sizeof(float));
  EXPECT_EQ(backward(loss).size(), 1U);
  EXPECT_LT(stats().in_use_bytes, before + 4096 * sizeof(float));
}

TEST(OutOfMemory, NamesTheDeviceAndDamagesNothing) {
  const Tensor x = floats({1, 2});
  const std::size_t before = stats().in_use_bytes;
  EXPECT_THROW(bytes(std::size_t{1} << 50), OutOfMemory);
  EXPECT_TRUE(throws([] { bytes(std::size_t{1} << 50); },
                     {"out of memory on " + to_string(test_device())}));
  EXPECT_EQ(stats().in_use_bytes, before);
  EXPECT_TRUE(holds(x * 2, {2, 4}));
}

}  // namespace
}  // namespace reprise::test
