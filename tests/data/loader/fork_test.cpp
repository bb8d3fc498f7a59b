#include <sys/wait.h>
#include <unistd.h>

#include "data/loader/loader_fixture.h"
#include "reprise/data/cached.h"

namespace reprise::test {
namespace {

using data::Loader;

#ifdef __SANITIZE_ADDRESS__
constexpr bool kHasAddressSanitizer = true;
#else
constexpr bool kHasAddressSanitizer = false;
#endif
constexpr const char* kLockedAllocator =
    "GCC's AddressSanitizer leaves its allocator locked in a child if another thread was in it.";

/// Whether `work` returns true in a forked child. One that hangs is ended by the alarm.
template <class Work>
bool succeeds_in_child(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    try {
      _exit(work() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(ForkedChild, GoesOnWithALoopOfItsParent) {
  if (kHasAddressSanitizer) GTEST_SKIP() << kLockedAllocator;
  const auto make = [] {
    return Loader(slow(40, itself), {.batch_size = 4, .shuffle = true, .workers = 2});
  };
  Loader alone = make();
  const Batches first = read_epoch(alone), second = read_epoch(alone);

  Loader loader = make();
  auto batch = loader.begin();
  const auto go_on = [&] {
    Batches read;
    for (; batch != loader.end(); ++batch) read.push_back(batch->to_vector<std::int64_t>());
    return read == first && read_epoch(loader) == second;
  };
  EXPECT_TRUE(succeeds_in_child(go_on));
  EXPECT_TRUE(go_on());
}

TEST(ForkedChild, DestroysALoaderWhoseWorkersItLacks) {
  auto loader =
      std::make_unique<Loader<Tensor>>(slow(40, itself), data::LoaderOptions{.workers = 2});
  read_epoch(*loader);
  EXPECT_TRUE(succeeds_in_child([&] {
    loader = nullptr;
    return true;
  }));
}

TEST(ForkedChild, ComputesWhateverOtherThreadsWereDoing) {
  if (kHasAddressSanitizer) GTEST_SKIP() << kLockedAllocator;
  set_num_threads(2);
  const data::Cached cached(generated(4, [](std::int64_t index) { return full({2}, index); }));
  const auto compute = [&] {
    const Tensor a = ones({128, 128});
    return matmul(a, a)[0][0].item() == 128 && cached[3][0].item() == 3;
  };
  const std::jthread others[] = {std::jthread([&](const std::stop_token& stop) {
                                   while (!stop.stop_requested()) compute();
                                 }),
                                 std::jthread([&](const std::stop_token& stop) {
                                   while (!stop.stop_requested()) empty(cached[1].shape());
                                 })};
  ASSERT_TRUE(compute());
  for (int round = 0; round < 30; ++round) {
    ASSERT_TRUE(succeeds_in_child([&] {
      set_num_threads(2 + round % 2);
      return compute();
    }));
  }
}

}  // namespace
}  // namespace reprise::test
