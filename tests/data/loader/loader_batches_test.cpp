// What is in a loader's batches: sampling, collation and the cache.
#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <set>

#include "data/loader/loader_fixture.h"
#include "reprise/data/cached.h"

namespace reprise::test {
namespace {

using data::Loader;
using data::LoaderOptions;

Loader<Tensor> numbers(std::int64_t count, const LoaderOptions& options) {
  return Loader(generated(count, itself), options);
}

Batches first_epoch(std::int64_t count, const LoaderOptions& options) {
  Loader loader = numbers(count, options);
  Batches batches = read_epoch(loader);
  EXPECT_EQ(std::ssize(batches), loader.size());
  return batches;
}

Numbers sorted(const Batches& batches) {
  Numbers all;
  for (const Numbers& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
  std::ranges::sort(all);
  return all;
}

Numbers up_to(std::int64_t count) {
  Numbers all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

TEST(Sampling, GoesInOrderAndKeepsAShortLastBatchUnlessTold) {
  EXPECT_EQ(first_epoch(5, {.batch_size = 2}), (Batches{{0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(first_epoch(5, {.batch_size = 2, .drop_last = true}), (Batches{{0, 1}, {2, 3}}));
  EXPECT_EQ(first_epoch(2, {.batch_size = INT64_MAX}), (Batches{{0, 1}}));
  EXPECT_EQ(first_epoch(0, {.batch_size = 2}), Batches{});
}

TEST(Sampling, ShufflesBySeedAndEpoch) {
  Loader loader = numbers(50, {.batch_size = 8, .shuffle = true, .seed = 1});
  const Batches first = read_epoch(loader);
  const Batches second = read_epoch(loader);
  EXPECT_EQ(sorted(first), up_to(50));
  EXPECT_EQ(sorted(second), up_to(50));
  EXPECT_NE(first, second);
  EXPECT_EQ(first_epoch(50, {.batch_size = 8, .shuffle = true, .seed = 1}), first);
  EXPECT_NE(first_epoch(50, {.batch_size = 8, .shuffle = true, .seed = 2}), first);
  EXPECT_NE(first_epoch(50, {.batch_size = 8, .shuffle = true, .seed = 2}), second);
}

TEST(Sampling, MakesEveryOrderAsLikely) {
  Loader loader = numbers(3, {.batch_size = 3, .shuffle = true});
  std::multiset<Batches> seen;
  for (int epoch = 0; epoch < 1200; ++epoch) seen.insert(read_epoch(loader));
  for (const Batches& order : std::set(seen.begin(), seen.end())) {
    EXPECT_NEAR(seen.count(order), 200, 45);
  }
}

TEST(Sampling, CutsAnEpochShortWithOtherSamplesEachTime) {
  EXPECT_EQ(first_epoch(9, {.batch_size = 2, .epoch_size = 3}), (Batches{{0, 1}, {2}}));
  EXPECT_EQ(first_epoch(2, {.batch_size = 2, .epoch_size = 30}), (Batches{{0, 1}}));
  Loader loader = numbers(100, {.batch_size = 4, .shuffle = true, .epoch_size = 8});
  const Numbers first = sorted(read_epoch(loader));
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 8);
  EXPECT_NE(sorted(read_epoch(loader)), first);
}

TEST(Sampling, DrawsWithReplacementByWeight) {
  const Numbers drawn = sorted(first_epoch(4, {.batch_size = 500,
                                               .subset = Numbers{3, 1, 0},
                                               .epoch_size = 4000,
                                               .replacement = true,
                                               .weights = {1, 0, 50, 3}}));
  EXPECT_NEAR(std::ranges::count(drawn, 0), 1000, 100);
  EXPECT_EQ(std::ranges::count(drawn, 0) + std::ranges::count(drawn, 3), 4000);

  const Numbers even = sorted(first_epoch(1000, {.batch_size = 500, .replacement = true}));
  EXPECT_NEAR(std::set(even.begin(), even.end()).size(), 632, 40);  // 1 - 1 / e of them.
}

TEST(Sampling, SplitsIntoSubsetsThatShareNothing) {
  const Batches parts = data::random_split(21, {0.7, 0.2, 0.1}, 5);
  EXPECT_EQ(sorted(parts), up_to(21));
  EXPECT_EQ(parts[0].size(), 15);
  EXPECT_EQ(parts[1].size(), 4);
  EXPECT_NE(data::random_split(21, {0.7, 0.2, 0.1}, 6), parts);
  EXPECT_EQ(sorted(first_epoch(21, {.shuffle = true, .subset = parts[1]})), parts[1]);
  EXPECT_EQ(first_epoch(21, {.subset = Numbers{}}), Batches{});
  EXPECT_TRUE(throws([] { data::random_split(9, {0.8, 0.1}); }, {"random_split", "0.9"}));
  EXPECT_TRUE(throws([] { data::random_split(9, {2, -1}); }, {"random_split", "-1"}));
}

TEST(Sampling, PutsSimilarLengthsTogetherInNoOrderOfLength) {
  Numbers lengths = up_to(120);
  for (std::int64_t& length : lengths) length %= 10;
  const auto lengths_by_batch = [&](std::int64_t bucket_batches) {
    Batches batches = first_epoch(
        120,
        {.batch_size = 4, .shuffle = true, .lengths = lengths, .bucket_batches = bucket_batches});
    EXPECT_EQ(sorted(batches), up_to(120));
    for (Numbers& batch : batches) {
      for (std::int64_t& index : batch) index = lengths[index];
    }
    return batches;
  };
  const auto is_even = [](const Numbers& batch) { return batch.front() == batch.back(); };
  EXPECT_TRUE(std::ranges::all_of(lengths_by_batch(30), is_even));
  EXPECT_FALSE(std::ranges::is_sorted(lengths_by_batch(30)));
  EXPECT_FALSE(std::ranges::all_of(lengths_by_batch(2), is_even));
}

TEST(Sampling, GivesShardsEachSampleOnceAndAsManyBatches) {
  constexpr int kShards = 3;
  for (std::int64_t count = kShards; count <= 20; ++count) {
    Batches all;
    for (int rank = 0; rank < kShards; ++rank) {
      const Batches own =
          first_epoch(count, {.batch_size = 2, .shuffle = true, .shard = {rank, kShards}});
      EXPECT_EQ(std::ssize(own), (count + 5) / 6);
      for (const Numbers& batch : own) EXPECT_TRUE(batch.size() == 1 || batch.size() == 2);
      all.insert(all.end(), own.begin(), own.end());
    }
    EXPECT_EQ(sorted(all), up_to(count));
  }
}

TEST(Sampling, GivesShardsTogetherTheBatchesOfOneProcess) {
  const Batches whole = first_epoch(12, {.batch_size = 4, .shuffle = true});
  const Batches left = first_epoch(12, {.batch_size = 2, .shuffle = true, .shard = {0, 2}});
  const Batches right = first_epoch(12, {.batch_size = 2, .shuffle = true, .shard = {1, 2}});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(sorted({left[i], right[i]}), sorted({whole[i]}));
}

TEST(Sampling, RefusesOptionsThatMakeNoSense) {
  const auto refuses = [](const LoaderOptions& options, std::string_view text) {
    return throws([&] { numbers(3, options); }, {"Loader", text});
  };
  EXPECT_TRUE(refuses({.batch_size = 0}, "batch_size is 0"));
  EXPECT_TRUE(refuses({.batch_size = 4, .drop_last = true}, "drop_last leaves no batch"));
  EXPECT_TRUE(refuses({.workers = -1}, "workers is -1"));
  EXPECT_TRUE(refuses({.prefetch = 0}, "prefetch is 0"));
  EXPECT_TRUE(refuses({.subset = Numbers{3}}, "index 3"));
  EXPECT_TRUE(refuses({.epoch_size = 0}, "epoch_size is 0"));
  EXPECT_TRUE(refuses({.weights = {1, 1, 1}}, "Set replacement"));
  EXPECT_TRUE(refuses({.replacement = true, .weights = {1}}, "1 weights for 3"));
  EXPECT_TRUE(refuses({.replacement = true, .weights = {1, kNan, 1}}, "sample 1 has weight"));
  EXPECT_TRUE(refuses({.replacement = true, .weights = {0, 0, 0}}, "add up to 0"));
  EXPECT_TRUE(refuses({.lengths = {1, 2}}, "2 lengths for 3"));
  EXPECT_TRUE(refuses({.shard = {2, 2}}, "shard.rank is 2"));
  EXPECT_TRUE(refuses({.shard = {0, 2}}, "same number of batches"));
  EXPECT_TRUE(refuses({.batch_size = 2, .shard = {0, 4}}, "same number of batches"));
}

struct Pair {
  Tensor x, y;
  REPRISE_FIELDS(x, y)
};

struct Labelled {
  Pair pair;
  int label = 0;
  std::array<double, 2> place = {};
  REPRISE_FIELDS(pair, label, place)
};

TEST(Collate, StacksAStructOfTensorsIntoTheSameStruct) {
  const Tensor square = counting({2, 2});
  const std::vector<Pair> samples = {{.x = square}, {.x = transpose(square, 0, 1)}};
  const Pair batch = data::collate(std::span(samples));
  EXPECT_EQ(batch.x.shape(), Shape(2, 2, 2));
  EXPECT_TRUE(holds(batch.x, {0, 1, 2, 3, 0, 2, 1, 3}));
  EXPECT_FALSE(batch.y.defined());
}

TEST(Collate, TurnsNumbersIntoTensorsAndTheirStructIntoATuple) {
  const Tensor rows = tensor({{1.f, 2.f}, {3.f, 4.f}});
  const std::vector<Labelled> samples = {{{rows[0], tensor(true)}, 7, {0.5, 1}},
                                         {{rows[1], tensor(false)}, 8, {2, 3}}};
  Loader loader(samples, {.batch_size = 2, .device = test_device()});
  const auto& [pair, label, place] = *loader.begin();
  EXPECT_TRUE(same_bits(pair.x, rows));
  EXPECT_TRUE(same_bits(pair.y, tensor({true, false})));
  EXPECT_TRUE(same_bits(label, tensor({7, 8})));
  EXPECT_TRUE(same_bits(place, tensor({{0.5f, 1.f}, {2.f, 3.f}})));
  for (const Tensor& x : {pair.x, pair.y, label, place}) EXPECT_EQ(x.device(), test_device());
}

TEST(Collate, NamesTheFieldThatDiffers) {
  const std::vector<std::pair<Pair, std::vector<int>>> shapes = {{{.y = zeros(2)}, {}},
                                                                 {{.y = zeros(3)}, {}}};
  EXPECT_TRUE(throws([&] { data::collate(std::span(shapes)); }, {"\"0.y\"", "[3]", "[2]", "pads"}));
  const Batches ragged = {{1}, {1, 2}};
  EXPECT_TRUE(throws([&] { data::collate(std::span(ragged)); }, {"sample 1 is 2 long"}));
  EXPECT_TRUE(throws([] { data::collate(std::span<const int>()); }, {"no samples"}));
}

TEST(Collate, CanBeAFunctionThatPacksRaggedSamples) {
  const Batches texts = {{5, 6, 7}, {}, {8}};
  const auto pack = [](std::span<const Numbers> samples) {
    Numbers tokens;
    Numbers offsets = {0};
    for (const Numbers& text : samples) {
      tokens.insert(tokens.end(), text.begin(), text.end());
      offsets.push_back(std::ssize(tokens));
    }
    return Pair{tensor(tokens), tensor(offsets)};
  };
  EXPECT_EQ(Loader(texts, pack).size(), 3);
  Loader loader(texts, pack, {.batch_size = 3, .device = test_device()});
  const Pair batch = *loader.begin();
  EXPECT_TRUE(holds(batch.x, {5, 6, 7, 8}));
  EXPECT_TRUE(holds(batch.y, {0, 3, 3, 4}));
}

TEST(TensorDataset, GivesTheSameRowsOfEachFromAnyDevice) {
  const data::TensorDataset rows(counting({4, 2}), tensor({10, 11, 12, 13}));
  Loader loader(rows, {.batch_size = 2, .device = test_device(), .subset = Numbers{3, 1}});
  const auto& [x, y] = *loader.begin();
  EXPECT_TRUE(holds(x, {6, 7, 2, 3}));
  EXPECT_TRUE(holds(y, {13, 11}));
  EXPECT_TRUE(throws([] { data::TensorDataset(zeros(3), zeros({2, 3})); }, {"[3]", "[2, 3]"}));
}

TEST(Cached, MakesEachSampleOnce) {
  std::atomic<int> made = 0;
  const data::Cached cached(slow(12, [&](std::int64_t index) { return ++made, tensor(index); }));
  Loader loader(cached, {.batch_size = 4, .workers = 0});
  const Batches first = read_epoch(loader);
  Loader shuffled(cached, {.batch_size = 2, .shuffle = true, .workers = 3});
  EXPECT_EQ(sorted(read_epoch(shuffled)), sorted(first));
  EXPECT_EQ(made, 12);
  EXPECT_EQ(cached.stats().misses, 12);
  EXPECT_GE(cached.stats().hits, 12);
}

TEST(Cached, StaysUnderItsCapAndStillGivesEverySample) {
  const auto row = [](std::int64_t index) { return full(1024, index)[0]; };  // It holds 4 KB.
  const data::Cached cached(slow(12, row), {.max_bytes = 15000});
  Loader loader(cached, {.batch_size = 2, .shuffle = true, .workers = 3});
  for (int epoch = 0; epoch < 3; ++epoch) EXPECT_EQ(sorted(read_epoch(loader)), up_to(12));
  EXPECT_EQ(cached.stats().samples, 3);
  EXPECT_LE(cached.stats().bytes, 15000);
}

TEST(Cached, RefusesToFreezeRandomNumbers) {
  const data::Cached cached(generated(2, [](std::int64_t) { return rand(1); }));
  EXPECT_TRUE(throws([&] { cached[1]; }, {"Cached", "sample 1", "random"}));
  EXPECT_TRUE(throws([&] { cached[2]; }, {"Cached", "no sample 2"}));
}

}  // namespace
}  // namespace reprise::test
