// A loader's loops: what they give for any number of workers, and how they end and resume.
#include <set>
#include <stdexcept>

#include "data/loader/loader_fixture.h"
#include "nn/classifier.h"
#include "support/runtime_calls.h"

namespace reprise::test {
namespace {

using data::Loader;
using data::LoaderOptions;
using data::LoaderPosition;

std::int64_t draw(std::int64_t /*index*/) { return randint(1, 0, INT64_MAX).item<std::int64_t>(); }

/// Fills a whole batch with its first index.
struct Blocks {
  std::int64_t count;

  std::int64_t size() const { return count; }
  Tensor batch(data::Indices indices) const {
    dawdle();
    return full({indices.size(), 8}, indices[0]);
  }
};

TEST(Loader, DrawsOtherNumbersForEachSampleAndEpochButNotForEachWorkerCount) {
  std::set<Batches> outcomes;
  for (const std::optional<int> workers : kWorkerCounts) {
    Loader loader(slow(8, draw), {.shuffle = true, .device = test_device(), .workers = workers});
    Batches both = read_epoch(loader);
    for (const Numbers& batch : read_epoch(loader)) both.push_back(batch);
    EXPECT_EQ(std::set(both.begin(), both.end()).size(), 16);
    outcomes.insert(both);
  }
  EXPECT_EQ(outcomes.size(), 1);
}

TEST(Loader, DrawsTheSameForASampleInWhicheverBatch) {
  Loader all(generated(4, draw), {.batch_size = 4});
  Loader one(generated(4, draw), {.subset = Numbers{2}});
  EXPECT_EQ(read_epoch(one)[0][0], read_epoch(all)[0][2]);

  Loader repeated(generated(1, draw), {.epoch_size = 2, .replacement = true});
  const Batches twice = read_epoch(repeated);
  EXPECT_NE(twice[0], twice[1]);
}

TEST(Loader, DrawsTheSameForAWholeBatchWithAnyWorkerCount) {
  struct Noise {
    static int size() { return 8; }
    static Tensor batch(data::Indices /*indices*/) { return dawdle(), randint(1, 0, INT64_MAX); }
  };
  Loader alone(Noise(), {.batch_size = 2, .workers = 0});
  Loader helped(Noise(), {.batch_size = 2, .workers = 3});
  const Batches first = read_epoch(alone);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 4);
  EXPECT_EQ(read_epoch(helped), first);
  EXPECT_NE(read_epoch(helped), first);
}

TEST(Loader, KeepsTheLoopsModesGeneratorAndProfileApartFromTheDataset) {
  const auto sample = [](std::int64_t) {
    rand(1);
    const TrainMode training;
    return tensor(is_training() && !is_grad_enabled());
  };
  Loader loader(generated(1, sample), {.workers = 0});
  const EvalMode evaluating;
  const Profiler profiler;
  const Tensor batch = *loader.begin();
  EXPECT_TRUE(profiler.profile().ops.empty());
  EXPECT_TRUE(batch.item<bool>());
  EXPECT_TRUE(!is_training() && is_grad_enabled());
  EXPECT_EQ(default_generator().state().draws, 0);
}

TEST(Loader, StatesNoModeForItsDataset) {
  const auto sample = [](std::int64_t) { return dropout(ones({4}), 0.5); };
  for (const std::optional<int> workers : kWorkerCounts) {
    Loader loader(slow(6, sample), {.workers = workers});
    EXPECT_TRUE(throws([&] { loader.begin(); }, {"dropout", "dataset", "EvalMode", "TrainMode"}));
  }
}

Batches shuffled(LoaderOptions options = {}) {
  options.batch_size = 8;
  options.shuffle = true;
  Loader loader(generated(49, itself), options);
  return read_epoch(loader);
}

TEST(Loader, WithoutASeedTakesTheLastManualSeedAndDrawsNothing) {
  manual_seed(7);
  rand({1});
  const Batches order = shuffled();
  EXPECT_EQ(default_generator().state().draws, 1);
  EXPECT_EQ(order, shuffled({.seed = 7}));
  std::thread([&] {
    EXPECT_EQ(shuffled(), order);
    manual_seed(8);
    EXPECT_NE(shuffled(), order);
    EXPECT_EQ(shuffled({.seed = 7}), order);
  }).join();
  EXPECT_EQ(shuffled(), order);
}

TEST(Loader, ShardsCoverTheDatasetOnceThoughEachRankHasItsOwnManualSeed) {
  Numbers read;
  for (int rank = 0; rank < 3; ++rank) {
    manual_seed(1 + rank);
    const Batches order = shuffled({.shard = {rank, 3}});
    for (const Numbers& batch : order) read.insert(read.end(), batch.begin(), batch.end());
    manual_seed(100 + rank);
    EXPECT_NE(shuffled({.shard = {rank, 3}}), order);
  }
  std::ranges::sort(read);
  EXPECT_EQ(read, arange(49).to_vector<std::int64_t>());
}

TEST(Loader, GivesTheBatchesBeforeAnErrorAndThenTheError) {
  const auto sample = [](std::int64_t index) {
    if (index == 5) throw std::out_of_range("five");
    return index;
  };
  for (const std::optional<int> workers : kWorkerCounts) {
    Loader loader(slow(12, sample), {.batch_size = 2, .device = test_device(), .workers = workers});
    auto batch = loader.begin();
    EXPECT_TRUE(holds(*batch, {0, 1}));
    EXPECT_TRUE(holds(*++batch, {2, 3}));
    EXPECT_THROW(++batch, std::out_of_range);
    EXPECT_EQ(loader.position(), (LoaderPosition{0, 2}));

    loader.seek({0, 3});
    EXPECT_EQ(read_epoch(loader), (Batches{{6, 7}, {8, 9}, {10, 11}}));
  }
}

TEST(Loader, ReportsABadIndexWithTheBatchWhoseOpMetIt) {
  const auto sample = [](std::int64_t index) { return index_select(ones(2), 0, tensor({index})); };
  for (const std::optional<int> workers : kWorkerCounts) {
    Loader loader(slow(6, sample), {.workers = workers});
    auto batch = loader.begin();
    EXPECT_TRUE(holds(*++batch, {1}));
    EXPECT_TRUE(throws([&] { ++batch; }, {"index_select", "2"}));
  }
}

TEST(Loader, NeverOverwritesABatch) {
  for (const std::optional<int> workers : kWorkerCounts) {
    Loader loader(Blocks{12}, {.device = test_device(), .workers = workers, .prefetch = 1});
    std::vector<Tensor> kept;
    std::vector<Tensor> sums;  // A GPU has yet to compute these when their batches are let go.
    for (const Tensor& batch : loader) {
      dawdle();
      if (sums.size() % 3 == 0) kept.push_back(batch);
      sums.push_back(sum(batch));
    }
    for (int i = 0; i < 12; ++i) EXPECT_EQ(sums[i].item(), 8 * i);
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(is_close(kept[i], full({1, 8}, 3 * i)));
  }
}

TEST(Loader, BeginsTheNextEpochAfterALoopThatWasLeft) {
  const LoaderOptions options{.batch_size = 2, .shuffle = true, .device = test_device()};
  Loader whole(slow(10, itself), options);
  read_epoch(whole);
  Loader left(slow(10, itself), options);
  left.begin();
  EXPECT_EQ(left.position(), (LoaderPosition{0, 1}));
  EXPECT_EQ(read_epoch(left), read_epoch(whole));
  EXPECT_EQ(left.position(), (LoaderPosition{2, 0}));
}

TEST(Loader, ResumesFromASavedPosition) {
  const LoaderOptions options{.batch_size = 2, .shuffle = true, .seed = 3};
  Loader original(slow(10, draw), options);
  read_epoch(original);
  auto batch = original.begin();
  ++batch;
  Loader resumed(slow(10, draw), options);
  resumed.seek(original.position());

  Batches rest;
  while (++batch != original.end()) rest.push_back(batch->to_vector<std::int64_t>());
  EXPECT_EQ(rest.size(), 3);
  EXPECT_EQ(read_epoch(resumed), rest);
  EXPECT_EQ(read_epoch(resumed), read_epoch(original));
  EXPECT_TRUE(throws([&] { resumed.seek({1, 5}); }, {"batch 5 of epoch 1", "has 5 batches"}));
}

TEST(Loader, RefusesMisuse) {
  std::vector<int> samples = {1, 2, 3};
  Loader loader(samples, {.workers = 0});
  auto outer = loader.begin();
  read_epoch(loader);
  EXPECT_TRUE(holds(*outer, {1}));
  EXPECT_TRUE(throws([&] { ++outer; }, {"Loader", "another loop"}));
  EXPECT_TRUE(throws([&] { compile([&] { loader.begin(); })(); }, {"Loader", "compiled step"}));
  samples.pop_back();
  EXPECT_TRUE(throws([&] { loader.begin(); }, {"had 3 samples and now has 2"}));
}

TEST(Loader, CountsBatchesAndTheWaitForThem) {
  Loader loader(slow(6, itself), {.batch_size = 2, .workers = 0});
  read_epoch(loader);
  const data::LoaderStats stats = loader.stats();
  EXPECT_EQ(stats.batches, 3);
  EXPECT_EQ(stats.workers, 0);
  EXPECT_GT(stats.wait_fraction(), 0);
  EXPECT_LT(stats.wait_fraction(), 1);
  loader.reset_stats();
  EXPECT_EQ(loader.stats().wait_seconds, 0);
}

TEST(Loader, FeedsAStepThatIsCapturedWhileTwoWorkersPrefetch) {
  set_deterministic(true);
  const auto losses_of = [](int workers, bool compiled) {
    manual_seed(1);
    Classifier run;
    auto step = compile([&](const Tensor& x) { return run.step(x); }, {.enabled = compiled});
    Loader loader(slow(24, [](std::int64_t) { return randn(Classifier::kFeatures); }),
                  {.batch_size = 4, .device = test_device(), .workers = workers, .prefetch = 100});
    std::vector<Tensor> losses;
    for (const Tensor& batch : loader) losses.push_back(step(batch));
    EXPECT_EQ(step.stats().replays, compiled ? 4 : 0) << step.stats().why_eager;
    return stack(losses);
  };
  EXPECT_TRUE(same_bits(losses_of(2, true), losses_of(0, false)));
}

TEST(Loader, MovesViewsAndEmptyTensorsToTheDevice) {
  const Tensor table = reshape(arange(6), {2, 3});
  const auto views = [&](std::span<const std::int64_t> /*samples*/) {
    return std::vector{transpose(table, 0, 1), select(clone(table), 1, 1), zeros({0, 2}), table[1]};
  };
  Loader loader(generated(1, itself), views, {.device = test_device()});
  const std::vector<Tensor>& batch = *loader.begin();
  for (const Tensor& x : batch) EXPECT_EQ(x.device(), test_device());
  EXPECT_TRUE(holds(batch[0], {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(batch[1], {1, 4}));
  EXPECT_EQ(batch[2].shape(), Shape(0, 2));
  EXPECT_TRUE(holds(batch[3], {3, 4, 5}));
}

TEST(Loader, ReusesItsMemoryAndGivesItAllBack) {
  const auto in_use = [] { return memory_stats(test_device()).in_use_bytes; };
  const auto allocations = [] { return memory_stats(test_device()).system_allocations; };
  const std::size_t held_before = in_use();
  const std::int64_t allocations_before = allocations();
  {
    Loader loader(Blocks{60}, {.device = test_device(), .workers = 2, .prefetch = 3});
    EXPECT_EQ(read_epoch(loader).size(), 60);
    EXPECT_LE(allocations() - allocations_before, 8);
  }
  EXPECT_EQ(in_use(), held_before);
}

TEST(Loader, FillsPinnedMemoryAndCopiesItOnce) {
  if (!is_emulated()) GTEST_SKIP() << "It needs the emulator's counts.";
  Loader loader(Blocks{5}, {.device = test_device(), .workers = 0});
  read_epoch(loader);
  empty_cache();
  const std::int64_t pageable = memory_stats().system_allocations;
  const emulator::CallCounts calls = runtime_calls_of([&] {
    for (const Tensor& batch : loader) EXPECT_EQ(batch.device(), test_device());
  });
  // Each wait is for the copy of the batch before.
  EXPECT_EQ(calls.synchronizations, 5);
  EXPECT_EQ(calls.copies, 5);
  EXPECT_EQ(calls.allocations + calls.frees + calls.kernel_launches, 0);
  EXPECT_EQ(memory_stats().system_allocations, pageable);
}

}  // namespace
}  // namespace reprise::test
