// Running out of memory, and tensors of more than 2^31 elements.
#include <fmt/format.h>
#include <sys/resource.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "support/process_memory.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

constexpr std::int64_t kMebibyte = 1 << 20;

Tensor bytes(const Shape& shape) { return empty(shape, {DType::uint8, test_device()}); }

/// While it lives, the test's device has room for little more than `mebibytes`.
class MemoryCap {
 public:
  explicit MemoryCap(std::int64_t mebibytes) {
    getrlimit(RLIMIT_AS, &previous_);
    empty_cache(test_device());
    test_device().is_cpu() ? limit_address_space(mebibytes) : fill_gpu_but_for(mebibytes);
    empty_cache(test_device());
  }
  ~MemoryCap() {
    setrlimit(RLIMIT_AS, &previous_);
    ballast_.clear();
    empty_cache(test_device());
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;

 private:
  void limit_address_space(std::int64_t mebibytes) const {
    rlimit limit = previous_;
    limit.rlim_cur = process_memory().mapped_bytes + mebibytes * kMebibyte;
    EXPECT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  }

  void fill_gpu_but_for(std::int64_t mebibytes) {
    const Tensor kept_free = bytes({mebibytes * kMebibyte});
    for (std::int64_t size = 1024 * kMebibyte; size >= kMebibyte;) {
      try {
        ballast_.push_back(bytes({size}));
      } catch (const OutOfMemory&) {
        size /= 2;
      }
    }
  }

  rlimit previous_{};
  std::vector<Tensor> ballast_;
};

/// Twice the sum of x, by way of two temporaries with a mebibyte for each element. It touches
/// next to none of them.
Tensor hungry(const Tensor& x) {
  const auto spread = [&] { return select(bytes({x.size(0), kMebibyte}), 1, 0); };
  const Tensor first = spread();
  assign(first, x);
  const Tensor second = spread();
  assign(second, first);
  return sum(first) + sum(second);
}

class OutOfRoom : public testing::Test {
 protected:
  void SetUp() override {
    if (test_device().is_cuda() && !is_emulated()) {
      GTEST_SKIP() << "Filling a real GPU would starve its other users.";
    }
    set_num_threads(1);  // A thread's stack counts against the cap too.
  }

  /// Enough for a plan to be made and replayed.
  void expect_to_run(std::int64_t batch, int calls = 4) {
    for (int call = 0; call < calls; ++call) {
      EXPECT_EQ(step(filled({batch}, 1)).item(), 2 * batch);
    }
  }

  Compiled<std::function<Tensor(const Tensor&)>> step{hungry, {}};
};

TEST_F(OutOfRoom, GivesWhatWasAskedForAndWhatIsHeld) {
  const Tensor held = bytes({64 * kMebibyte});
  const MemoryCap cap(64);
  const double in_use = static_cast<double>(memory_stats(test_device()).in_use_bytes) / kMebibyte;
  EXPECT_THROW(bytes({128 * kMebibyte}), OutOfMemory);
  EXPECT_TRUE(throws([] { bytes({128 * kMebibyte}); },
                     {"empty: out of memory on " + to_string(test_device()), "needs 128.0 MB",
                      fmt::format("hold {:.1f} MB", in_use), "smaller batch"}));
}

TEST_F(OutOfRoom, ForAVectorOnTheHostIsTheSameError) {
  if (kIsSanitized) GTEST_SKIP() << "A sanitizer ends the program where `new` would throw.";
  const Tensor wide = expand(zeros({}), {std::int64_t{1} << 48});
  EXPECT_THROW(wide.to_vector(), OutOfMemory);
  EXPECT_TRUE(throws([&] { wide.to_vector(); }, {"to_vector", "needs 1073741824.0 MB", "slice"}));
}

TEST_F(OutOfRoom, InARecordingLeavesNothingHeldAndASmallerBatchGoesOn) {
  const MemoryCap cap(192);
  const std::size_t before = memory_stats(test_device()).in_use_bytes;
  EXPECT_THROW(step(filled({128}, 1)), OutOfMemory);
  EXPECT_EQ(memory_stats(test_device()).in_use_bytes, before);

  expect_to_run(16, 1);
  EXPECT_LT(memory_stats(test_device()).cached_bytes, 128U * kMebibyte);
  expect_to_run(16, 3);
  EXPECT_EQ(step.stats().replays, 2);
}

TEST_F(OutOfRoom, ForAPlansArenaLosesNeitherThatPlanNorASmallerOne) {
  expect_to_run(128, 2);
  {
    const MemoryCap cap(192);
    EXPECT_TRUE(throws([&] { step(filled({128}, 1)); }, {"out of memory", "needs 128.0"}));
    expect_to_run(64);
    EXPECT_EQ(step.stats().replays, 2);
  }
  expect_to_run(128, 1);
  EXPECT_EQ(step.stats().replays, 3);
}

TEST_F(OutOfRoom, BesideTheArenaAShortLastBatchTakesItsPlace) {
  const MemoryCap cap(320);
  for (int epoch = 0; epoch < 3; ++epoch) {
    expect_to_run(128);
    expect_to_run(96, 1);
  }
  EXPECT_EQ(step.stats().replays, 11);
}

constexpr std::int64_t kBeyond32Bits = (std::int64_t{1} << 31) + 5;

TEST(HugeTensor, IsReachedAtItsFarEnd) {
  const Tensor x = bytes({2, kBeyond32Bits});
  const Tensor last_column = select(x, 1, -1);
  assign(last_column, floats({7, 9}));
  EXPECT_TRUE(holds(select(last_column, 0, 1), {9}));
  EXPECT_TRUE(holds(index_select(x, 1, int64s({kBeyond32Bits - 1})), {7, 9}));
  EXPECT_TRUE(holds(gather(reshape(x, {-1}), 0, int64s({2 * kBeyond32Bits - 1})), {9}));
}

TEST(HugeTensor, IsWrittenWholeByOneLaunch) {
  if (is_emulated()) GTEST_SKIP() << "It is too large for the emulator.";
  const Tensor x = bytes({kBeyond32Bits + 1});
  assign(x[-1], 0);
  assign(slice(x, 0, 0, kBeyond32Bits), 3);
  EXPECT_TRUE(holds(slice(x, 0, -8), {3, 3, 3, 3, 3, 3, 3, 0}));
  EXPECT_TRUE(holds(x[0], {3}));
}

TEST(HugeTensor, IsRefusedWherePositionsHave32Bits) {
  const Tensor one = filled({1, 1, 1, 1}, 1);
  EXPECT_TRUE(throws([&] { conv2d(expand(one, {kBeyond32Bits, 1, 1, 1}), one); },
                     {"conv2d", "2147483653", "2^31", "smaller"}));
  EXPECT_TRUE(throws(
      [] { SparseMatrix::from_coo(int64s({0}), int64s({0}), floats({1}), {1, kBeyond32Bits}); },
      {"2147483653", "sparse matrix"}));
}

}  // namespace
}  // namespace reprise::test
