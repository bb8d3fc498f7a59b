// Sampling: Fisher-Yates shuffles, weighted draws with replacement, bucketing by length, sharding
// and random splits.
#include "loader/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "reprise/core/detail/thread_scopes.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

/// SplitMix64 (Steele, Lea and Flood, 2014). The standard library's shuffle and distributions
/// differ between implementations, and a saved position must mean the same everywhere.
class SplitMix {
 public:
  explicit SplitMix(std::uint64_t seed) : state_(seed) {}

  /// The seed of stream `number` within stream `seed`.
  static std::uint64_t derive(std::uint64_t seed, std::uint64_t number) {
    return mix(mix(seed + kIncrement) + number * kIncrement);
  }

  /// In [0, limit). The bias is below limit / 2^64.
  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>(static_cast<__uint128_t>(next()) * limit >> 64);
  }
  /// In [0, 1).
  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  static constexpr std::uint64_t kIncrement = 0x9E3779B97F4A7C15;

  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }
  std::uint64_t next() { return mix(state_ += kIncrement); }

  std::uint64_t state_;
};

enum class Purpose : std::uint8_t { sample_order, batch_order, sample, batch, split };

std::uint64_t seed_for(Purpose purpose, std::uint64_t seed, std::int64_t epoch) {
  return SplitMix::derive(SplitMix::derive(seed, static_cast<std::uint64_t>(purpose)), epoch);
}

std::vector<std::int64_t> count_up_to(std::int64_t count) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), std::int64_t{0});
  return numbers;
}

/// Puts a random choice of `count` items, in random order, at the front.
void shuffle_front(std::vector<std::int64_t>& items, std::int64_t count, std::uint64_t seed) {
  SplitMix random(seed);
  for (std::int64_t i = 0; i < count; ++i) {
    std::swap(items[i], items[i + random.below(std::ssize(items) - i)]);
  }
}

void require_positive(const char* option, std::int64_t value) {
  if (value < 1) fail("Loader: {} is {}, but must be at least 1.", option, value);
}

void require_one_per_sample(const char* option, std::int64_t count, std::int64_t dataset_size) {
  if (count == 0 || count == dataset_size) return;
  fail(
      "Loader: there are {} {} for {} samples. Give one for each sample of the dataset, even with "
      "a subset.",
      count, option, dataset_size);
}

void check(const data::LoaderOptions& options, std::int64_t dataset_size) {
  if (dataset_size < 0) fail("Loader: the dataset's size is {}, which is negative.", dataset_size);
  require_positive("batch_size", options.batch_size);
  require_positive("epoch_size", options.epoch_size.value_or(1));
  require_positive("bucket_batches", options.bucket_batches);
  require_positive("shard.size", options.shard.size);
  if (options.shard.rank < 0 || options.shard.rank >= options.shard.size) {
    fail("Loader: shard.rank is {}, but must be from 0 to {}.", options.shard.rank,
         options.shard.size - 1);
  }
  require_one_per_sample("weights", std::ssize(options.weights), dataset_size);
  require_one_per_sample("lengths", std::ssize(options.lengths), dataset_size);
  if (!options.weights.empty() && !options.replacement) {
    fail("Loader: weights are for sampling with replacement. Set replacement too.");
  }
  if (!options.subset) return;
  for (const std::int64_t index : *options.subset) {
    if (index >= 0 && index < dataset_size) continue;
    fail("Loader: the subset has index {}, but the dataset has {} samples.", index, dataset_size);
  }
}

}  // namespace

Sampler::Sampler(std::int64_t dataset_size, const data::LoaderOptions& options)
    : options_(options),
      seed_(options.seed.value_or(last_manual_seed())),
      // Processes often give manual_seed their rank, so shards cannot count on it to agree.
      shared_seed_(options.shard.size > 1 && !options.replacement ? options.seed.value_or(0)
                                                                  : seed_),
      candidates_(options.subset ? std::ssize(*options.subset) : dataset_size) {
  check(options, dataset_size);
  if (candidates_ == 0) return;
  count_batches();
  accumulate_weights();
}

void Sampler::restore_seed(std::uint64_t seed) {
  if (options_.seed || options_.shard.size > 1) return;
  seed_ = shared_seed_ = seed;
  recent_ = {};
}

void Sampler::count_batches() {
  samples_ = options_.epoch_size.value_or(candidates_);
  if (!options_.replacement) samples_ = std::min(samples_, candidates_);
  const std::int64_t shards = options_.shard.size;
  if (options_.drop_last && samples_ / shards < options_.batch_size) {
    fail(
        "Loader: drop_last leaves no batch, since batch_size is {} and an epoch has {} samples{}. "
        "Use a smaller batch, or keep the last.",
        options_.batch_size, samples_, shards > 1 ? fmt::format(" for {} shards", shards) : "");
  }
  round_size_ = std::min(options_.batch_size, samples_) * shards;
  if (options_.drop_last) samples_ -= samples_ % round_size_;
  batches_ = ceil_div(samples_, round_size_);
  if (samples_ < batches_ * shards) {
    fail(
        "Loader: {} samples in batches of {} cannot give {} shards the same number of batches. Use "
        "fewer shards, a larger batch or drop_last.",
        samples_, options_.batch_size, shards);
  }
}

void Sampler::accumulate_weights() {
  if (options_.weights.empty()) return;
  double total = 0;
  for (std::int64_t i = 0; i < candidates_; ++i) {
    const double weight = options_.weights[candidate(i)];
    if (!(weight >= 0)) {
      fail("Loader: sample {} has weight {}, but a weight is at least 0.", candidate(i), weight);
    }
    cumulative_weights_.push_back(total += weight);
  }
  if (total == 0 || std::isinf(total)) {
    fail("Loader: the weights add up to {}, but the sum must be positive and finite.", total);
  }
  for (double& weight : cumulative_weights_) weight /= total;
}

data::LoaderPosition Sampler::after(const data::LoaderPosition& position) const {
  if (position.batch + 1 < batches_) return {position.epoch, position.batch + 1};
  return {position.epoch + 1, 0};
}

/// A last round that would leave some shard without a sample takes some from the round before.
std::int64_t Sampler::start_of(std::int64_t round) const {
  if (round == batches_) return samples_;
  return std::min(round * round_size_, samples_ - options_.shard.size);
}

BatchRecipe Sampler::recipe(const data::LoaderPosition& position) const {
  const std::shared_ptr<const Epoch> order = epoch(position.epoch);
  const std::int64_t round = order->rounds[position.batch];
  const std::int64_t first = start_of(round) + options_.shard.rank;
  const std::int64_t count = ceil_div(start_of(round + 1) - first, options_.shard.size);
  const std::uint64_t seed = seed_for(Purpose::sample, seed_, position.epoch);

  BatchRecipe recipe{std::vector<std::int64_t>(count), std::vector<std::uint64_t>(count)};
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t place = first + i * options_.shard.size;
    recipe.indices[i] = order->samples[place];
    // A sample that is drawn twice is to be augmented in two ways.
    recipe.sample_seeds[i] =
        SplitMix::derive(seed, options_.replacement ? place : recipe.indices[i]);
  }
  recipe.batch_seed = seed_for(Purpose::batch, recipe.sample_seeds[0], position.epoch);
  return recipe;
}

std::shared_ptr<const Sampler::Epoch> Sampler::epoch(std::int64_t number) const {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Epoch>& held = recent_[number % 2];
  if (held != nullptr && held->number == number) return held;
  held = nullptr;

  Epoch order{.number = number,
              .samples = choose_samples(seed_for(Purpose::sample_order, shared_seed_, number)),
              .rounds = count_up_to(batches_)};
  if (!options_.lengths.empty()) {
    sort_buckets(order.samples);
    if (options_.shuffle || options_.replacement) {
      shuffle_front(order.rounds, batches_, seed_for(Purpose::batch_order, seed_, number));
    }
  } else if (options_.shuffle && seed_ != shared_seed_) {
    shuffle_own_share(order.samples, seed_for(Purpose::sample_order, seed_, number));
  }
  held = std::make_shared<const Epoch>(std::move(order));
  return held;
}

void Sampler::shuffle_own_share(std::vector<std::int64_t>& samples, std::uint64_t seed) const {
  std::vector<std::int64_t> places;
  for (std::int64_t round = 0; round < batches_; ++round) {
    for (std::int64_t place = start_of(round) + options_.shard.rank; place < start_of(round + 1);
         place += options_.shard.size) {
      places.push_back(place);
    }
  }
  std::vector<std::int64_t> share(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) share[i] = samples[places[i]];
  shuffle_front(share, std::ssize(share), seed);
  for (std::size_t i = 0; i < places.size(); ++i) samples[places[i]] = share[i];
}

std::vector<std::int64_t> Sampler::choose_samples(std::uint64_t seed) const {
  if (!options_.replacement) {
    auto samples = options_.subset ? *options_.subset : count_up_to(candidates_);
    if (options_.shuffle) shuffle_front(samples, samples_, seed);
    samples.resize(samples_);
    return samples;
  }
  SplitMix random(seed);
  const std::vector<double>& limits = cumulative_weights_;
  std::vector<std::int64_t> samples(samples_);
  for (std::int64_t& sample : samples) {
    sample = candidate(limits.empty()
                           ? random.below(candidates_)
                           : std::ranges::upper_bound(limits, random.unit()) - limits.begin());
  }
  return samples;
}

void Sampler::sort_buckets(std::vector<std::int64_t>& samples) const {
  const std::int64_t bucket = std::min(options_.bucket_batches, batches_) * round_size_;
  for (std::int64_t start = 0; start < samples_; start += bucket) {
    std::stable_sort(
        samples.begin() + start, samples.begin() + std::min(start + bucket, samples_),
        [&](std::int64_t a, std::int64_t b) { return options_.lengths[a] < options_.lengths[b]; });
  }
}

}  // namespace reprise::detail

namespace reprise::data {

std::vector<std::vector<std::int64_t>> random_split(std::int64_t count,
                                                    const std::vector<double>& fractions,
                                                    std::uint64_t seed) {
  using detail::fail;
  constexpr double kTolerance = 1e-6;
  if (count < 0) fail("random_split: the count {} is negative.", count);
  double total = 0;
  for (const double fraction : fractions) {
    if (!(fraction >= 0)) fail("random_split: a fraction is {}, but must be at least 0.", fraction);
    total += fraction;
  }
  if (std::abs(total - 1) > kTolerance) {
    fail("random_split: the fractions add up to {:.7g}, but must add up to 1.", total);
  }

  std::vector<std::int64_t> order = detail::count_up_to(count);
  detail::shuffle_front(order, count, detail::seed_for(detail::Purpose::split, seed, 0));
  std::vector<std::vector<std::int64_t>> parts;
  double so_far = 0;
  auto begin = order.begin();
  for (const double fraction : fractions) {
    so_far += fraction;
    const auto end = order.begin() + std::llround(so_far / total * static_cast<double>(count));
    std::sort(begin, end);
    parts.emplace_back(begin, end);
    begin = end;
  }
  return parts;
}

}  // namespace reprise::data
