// What a replayed step does not do. It is a program of its own because it replaces operator new.
#include <dlfcn.h>
#include <sys/prctl.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "nn/classifier.h"
#include "support/process_memory.h"
#include "support/runtime_calls.h"

namespace {
std::atomic<std::int64_t> heap_allocations = 0;
}

void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++heap_allocations;
  return std::malloc(std::max<std::size_t>(bytes, 1));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace reprise::test {
namespace {

class ReplayedSteps : public testing::Test {
 protected:
  static constexpr int kCount = 15;

  ReplayedSteps() {
    for (int i = 0; i < 16; ++i) step(batches[i % 2]);
  }

  void take_them() {
    for (int i = 0; i < kCount; ++i) step(batches[i % 2]);
  }

  void TearDown() override { EXPECT_EQ(step.stats().why_eager, ""); }

  Classifier run;
  const Tensor batches[2] = {Classifier::batch(), Classifier::batch()};
  Compiled<std::function<Tensor(const Tensor&)>> step{
      [this](const Tensor& x) { return run.step(x); }, {}};
};

TEST_F(ReplayedSteps, AskTheSystemForNoTensorMemory) {
  const MemoryStats before = memory_stats(test_device());
  take_them();
  EXPECT_EQ(memory_stats(test_device()).system_allocations, before.system_allocations);
  EXPECT_EQ(memory_stats(test_device()).in_use_bytes, before.in_use_bytes);
}

TEST_F(ReplayedSteps, TouchTheHeapNoMoreThanTheirOpsDo) {
  if (is_emulated()) GTEST_SKIP() << "The emulator itself uses the heap.";
  run.step(batches[0]);
  const std::int64_t start = heap_allocations;
  for (int i = 0; i < kCount; ++i) run.step(batches[i % 2]);
  const std::int64_t middle = heap_allocations;
  take_them();
  EXPECT_LE(heap_allocations - middle, middle - start);
}

TEST_F(ReplayedSteps, DoNotTouchTheHeapIfStatic) {
  if (is_emulated()) GTEST_SKIP() << "The emulator itself uses the heap.";
  step = {[this](const Tensor& x) { return run.step(x); }, {.assume_static = true}};
  take_them();
  const std::int64_t before = heap_allocations;
  ASSERT_GT(before, 0);
  take_them();
  EXPECT_EQ(heap_allocations, before);
}

TEST_F(ReplayedSteps, AreOneGraphLaunchEachAndNeverWait) {
  if (!is_emulated()) GTEST_SKIP() << "Only the emulator counts calls to the CUDA runtime.";
  const emulator::CallCounts calls = runtime_calls_of([&] { take_them(); });
  EXPECT_EQ(calls.graph_launches, kCount);
  EXPECT_EQ(calls.vendor_calls, 0);
  EXPECT_EQ(calls.allocations, 0);
  EXPECT_EQ(calls.frees, 0);
  EXPECT_EQ(calls.synchronizations, 0);
  // Outside the graph, the live values and the batch go in and the loss comes out.
  EXPECT_LE(calls.kernel_launches + calls.copies + calls.memsets, 3 * kCount);
}

TEST_F(ReplayedSteps, NeverWaitUnderAProfilerThatStillTimesThem) {
  if (!is_emulated()) GTEST_SKIP() << "Only the emulator counts calls to the CUDA runtime.";
  const Profiler profiler;
  take_them();
  const emulator::CallCounts calls = runtime_calls_of([&] { take_them(); });
  EXPECT_EQ(calls.drains, 0);
  EXPECT_EQ(calls.graph_launches, kCount);
  const Profile profile = profiler.profile();
  EXPECT_EQ(std::ssize(profile.step_samples), profile.steps);
  EXPECT_GT(profile.median_step_seconds, 0);
  EXPECT_EQ(profile.ops.at(0).timed_calls * profile.steps, 2 * profile.ops.at(0).calls);
}

TEST(ReplayedUpdate, OfAThousandTensorsNeverWaits) {
  if (!is_emulated()) GTEST_SKIP() << "Only the emulator counts calls to the CUDA runtime.";
  std::vector<Parameter> weights;
  weights.reserve(1000);
  for (int i = 0; i < 1000; ++i) weights.emplace_back(floats({1}));
  nn::Sgd sgd(weights, {.lr = 0.25});
  auto step = compile(
      [&] { sgd.update(backward(sum(cat(std::vector<Tensor>(weights.begin(), weights.end()))))); });
  for (int call = 0; call < 3; ++call) step();
  EXPECT_EQ(runtime_calls_of([&] { step(); }).synchronizations, 0);
  EXPECT_EQ(weights.back().value().item(), 0);
}

TEST_F(ReplayedSteps, HoldTheProcessFlatThroughALongProfiledRun) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // Or the system may round the heap up by megabytes.
  const int steps = is_emulated() ? 100 : 100'000;
  const Profiler profiler;
  const auto train = [&](int count) {
    for (int i = 0; i < count; ++i) {
      const Tensor batch = Classifier::batch();
      Profiler::record("loss", (i % 20 == 0 ? run.step(batch) : step(batch)).item());
    }
  };
  train(steps / 5);  // It fills the profile's timeline and curves.
  const MemoryStats tensors = memory_stats(test_device());
  const std::int64_t resident = process_memory().resident_bytes;
  ASSERT_GT(resident, 0);

  train(steps - steps / 5);
  EXPECT_EQ(memory_stats(test_device()).in_use_bytes, tensors.in_use_bytes);
  EXPECT_EQ(memory_stats(test_device()).system_allocations, tensors.system_allocations);
  // The emulator and the sanitizers keep memory of their own.
  if (is_emulated() || dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr) return;
  // Under four bytes a step. A GPU's driver grows its pools by megabytes at a time.
  const std::int64_t most = test_device().is_cuda() ? 4 << 20 : 256 << 10;
  EXPECT_LT(process_memory().resident_bytes - resident, most);
}

}  // namespace
}  // namespace reprise::test
