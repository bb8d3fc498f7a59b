// A loader's workers: how far ahead they go, how many run, and how they share the cores.
#include <atomic>

#include "data/loader/loader_fixture.h"
#include "loader/staffing.h"
#include "reprise/kernels/detail/core_sharing.h"
#include "reprise/kernels/parallel.h"

namespace reprise::test {
namespace {

using data::Loader;

TEST(Workers, GoAheadIntoTheNextEpochButNoFurtherThanTheQueue) {
  std::atomic<int> made = 0;
  Loader loader(slow(2, [&](std::int64_t) { return ++made; }), {.workers = 2, .prefetch = 5});
  loader.begin();
  EXPECT_TRUE(eventually([&] { return made >= 5; }));
  for (int i = 0; i < 10; ++i) dawdle();
  EXPECT_LE(made, 1 + 5);
}

TEST(Workers, StopInTheMiddleOfABatchThatIsNoLongerWanted) {
  constexpr std::int64_t kBatch = 20000;  // Seconds of work, after the first.
  for (const bool destroyed : {false, true}) {
    std::atomic<int> made = 0;
    const auto sample = [&](std::int64_t index) {
      if (index == 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
      if (index >= kBatch) dawdle(), ++made;
      return index;
    };
    std::optional loader =
        Loader(generated(2 * kBatch, sample), {.batch_size = kBatch, .workers = 1, .prefetch = 1});
    loader->begin();
    ASSERT_TRUE(eventually([&] { return made > 0; }));
    destroyed ? loader.reset() : loader->seek({});
    const int when_stopped = made;
    EXPECT_LT(when_stopped, kBatch);
    for (int i = 0; i < 10; ++i) dawdle();
    EXPECT_EQ(made, when_stopped);
  }
}

/// Whether the pool's threads take any of some slow tasks.
bool gets_help() {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> helped = false;
  kernels::parallel_for(4, 1, [&](std::int64_t, std::int64_t) {
    dawdle();
    if (std::this_thread::get_id() != caller) helped = true;
  });
  return helped;
}

TEST(Workers, RunTheirOpsAlone) {
  set_num_threads(usable_cores() + 4);
  const std::thread::id loop = std::this_thread::get_id();
  std::atomic<int> in_workers = 0;
  const auto sample = [&](std::int64_t index) {
    if (std::this_thread::get_id() == loop) return index;
    EXPECT_FALSE(gets_help());
    ++in_workers;
    return index;
  };
  Loader loader(slow(8, sample), {.workers = 1});
  loader.begin();
  EXPECT_TRUE(eventually([&] { return in_workers >= 3; }));
}

TEST(ReservedCores, KeepsThePoolsThreadsOutUntilItEnds) {
  const int threads = std::max(2, usable_cores());
  set_num_threads(threads);
  {
    detail::cpu::ReservedCores loan;
    loan.set(threads + 1);
    for (int i = 0; i < 5; ++i) EXPECT_FALSE(gets_help());
    set_num_threads(threads + 1);  // A pool can be replaced while its threads stand aside.
    EXPECT_FALSE(gets_help());
  }
  EXPECT_TRUE(eventually(gets_help));
}

constexpr double kMs = 1e-3;
constexpr detail::BatchCost kCheap{.wall = 0.02 * kMs, .computing = 0.02 * kMs};
constexpr detail::BatchCost kHeavy{.wall = 4 * kMs, .computing = 4 * kMs};
constexpr detail::BatchCost kSleepy{.wall = 4 * kMs, .computing = 0.1 * kMs, .asleep = 3.9 * kMs};

detail::Staffing staffed(std::optional<int> workers, int cores, const detail::BatchCost& cost,
                         double step_seconds) {
  detail::Staffing staffing(workers, cores);
  staffing.record_batch(cost);
  staffing.record_step(step_seconds);
  return staffing;
}

TEST(Staffing, LeavesCheapBatchesToTheLoop) {
  EXPECT_EQ(staffed(8, 16, kCheap, kMs).workers(), 0);
  EXPECT_EQ(staffed({}, 16, kCheap, kMs).workers(), 0);
}

TEST(Staffing, GivesWorkersThatComputeAllCoresButTheSteps) {
  EXPECT_EQ(staffed(8, 1, kHeavy, kMs).workers(), 0);
  EXPECT_EQ(staffed(8, 2, kHeavy, kMs).workers(), 1);
  EXPECT_EQ(staffed(8, 16, kHeavy, kMs).workers(), 8);
  EXPECT_EQ(staffed(8, 16, kHeavy, kMs).cores_for(3), 3);
  EXPECT_TRUE(staffed(8, 2, kHeavy, kMs).is_short_handed());
  EXPECT_FALSE(staffed(8, 16, kHeavy, kMs).is_short_handed());
  // Batches that are slow for want of a core are no reason for more workers.
  EXPECT_EQ(staffed({}, 2, {.wall = 12 * kMs, .computing = 4 * kMs}, kMs).workers(), 1);
}

TEST(Staffing, LetsWorkersThatSleepOutnumberTheCores) {
  EXPECT_EQ(staffed(8, 1, kSleepy, kMs).workers(), 8);
  EXPECT_EQ(staffed(8, 1, kSleepy, kMs).cores_for(8), 0);
  EXPECT_EQ(staffed({}, 2, kSleepy, 0).workers(), 16);
}

TEST(Staffing, FollowsTheWaitUpAndDown) {
  detail::Staffing staffing = staffed({}, 2, kSleepy, 1.1 * kMs);
  EXPECT_EQ(staffing.workers(), 5);
  for (int i = 0; i < 20; ++i) staffing.record_step(10 * kMs);
  EXPECT_EQ(staffing.workers(), 1);
  for (int i = 0; i < 60; ++i) staffing.record_batch(kCheap);
  EXPECT_EQ(staffing.workers(), 0);
  staffing.record_batch(kSleepy);
  EXPECT_EQ(staffing.workers(), 1);
}

}  // namespace
}  // namespace reprise::test
