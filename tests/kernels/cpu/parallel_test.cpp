// The thread pool, through `parallel_for`.
#include <atomic>
#include <chrono>
#include <latch>
#include <limits>
#include <thread>
#include <vector>

#include "support/testing.h"

namespace reprise::test {
namespace {

using kernels::parallel_for;

void expect_each_item_once(std::int64_t count, std::int64_t grain) {
  std::vector<int> visits(count);
  parallel_for(count, grain, [&](std::int64_t begin, std::int64_t end) {
    EXPECT_EQ(begin % grain, 0);
    EXPECT_EQ(end, std::min(count, begin + grain));
    for (std::int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_EQ(visits, std::vector<int>(count, 1));
}

TEST(ParallelFor, CoversTheItemsInTheSameRangesAtAnyThreadCount) {
  for (const int threads : {1, 2, 5}) {
    set_num_threads(threads);
    for (const std::int64_t count : {0, 1, 2, 7, 1000}) {
      for (const std::int64_t grain : {1, 3, 2000}) expect_each_item_once(count, grain);
    }
  }
}

TEST(ParallelFor, TakesAnyGrain) {
  std::int64_t items = 0;
  parallel_for(7, INT64_MAX, [&](auto begin, auto end) { items += end - begin; });
  EXPECT_EQ(items, 7);
}

TEST(ParallelFor, WakesWorkersThatHaveGoneToSleep) {
  constexpr int kThreads = 3;
  set_num_threads(kThreads);
  for (int round = 0; round < 3; ++round) {
    std::latch all_are_here(kThreads);
    std::atomic<int> elsewhere = 0;
    parallel_for(kThreads, 1, [&, caller = std::this_thread::get_id()](auto, auto) {
      all_are_here.arrive_and_wait();
      elsewhere += std::this_thread::get_id() != caller ? 1 : 0;
    });
    EXPECT_EQ(elsewhere, kThreads - 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(ParallelFor, RunsANestedCallOnTheCallingThread) {
  set_num_threads(3);
  std::atomic<int> calls = 0;
  parallel_for(6, 1, [&](auto, auto) {
    parallel_for(4, 1, [&, outer = std::this_thread::get_id()](auto, auto) {
      EXPECT_EQ(std::this_thread::get_id(), outer);
      ++calls;
    });
  });
  EXPECT_EQ(calls, 24);
}

TEST(ParallelFor, ServesSeveralCallersAtOnce) {
  set_num_threads(3);
  const auto repeat = [] {
    for (int i = 0; i < 200; ++i) expect_each_item_once(50, 2);
  };
  const std::jthread callers[] = {std::jthread(repeat), std::jthread(repeat)};
}

TEST(ParallelFor, PassesAnExceptionToTheCallerAndGoesOnWorking) {
  set_num_threads(3);
  for (const std::int64_t bad : {0, 50, 99}) {
    const auto body = [bad](std::int64_t begin, std::int64_t) {
      if (begin == bad) throw Error("a bad item");
    };
    EXPECT_TRUE(throws([&] { parallel_for(100, 1, body); }, {"a bad item"}));
    expect_each_item_once(100, 1);
  }
}

TEST(Denormals, AreFlushedInsideKernelsAlone) {
  const volatile float smallest = std::numeric_limits<float>::min();
  EXPECT_TRUE(all(full(100'000, smallest) * 0.5 == 0).item<bool>());
  EXPECT_GT(smallest * 0.5f, 0);
}

}  // namespace
}  // namespace reprise::test
