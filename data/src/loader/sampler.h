// The sampler, which gives each batch its sample indices and random seeds.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "reprise/data/loader.h"
#include "reprise/kernels/detail/fork.h"

namespace reprise::detail {

/// What one batch is made from.
struct BatchRecipe {
  std::vector<std::int64_t> indices;
  std::vector<std::uint64_t> sample_seeds;
  std::uint64_t batch_seed = 0;
};

/// Says which samples each batch has. That depends on the options and the position alone, so any
/// thread may ask for any batch at any time.
class Sampler {
 public:
  /// Checks the options that it reads.
  Sampler(std::int64_t dataset_size, const data::LoaderOptions& options);

  std::int64_t batches() const { return batches_; }
  std::uint64_t seed() const { return seed_; }
  /// See `Loader::restore_seed`. No other thread may use the sampler meanwhile.
  void restore_seed(std::uint64_t seed);
  data::LoaderPosition after(const data::LoaderPosition& position) const;
  BatchRecipe recipe(const data::LoaderPosition& position) const;

 private:
  /// An epoch is cut into rounds, and a round is dealt out to the shards as one batch each.
  struct Epoch {
    std::int64_t number = 0;
    std::vector<std::int64_t> samples;
    std::vector<std::int64_t> rounds;  ///< In the order in which they are read.
  };

  void count_batches();
  void accumulate_weights();
  std::int64_t candidate(std::int64_t i) const {
    return options_.subset ? (*options_.subset)[i] : i;
  }
  std::int64_t start_of(std::int64_t round) const;

  std::shared_ptr<const Epoch> epoch(std::int64_t number) const;
  std::vector<std::int64_t> choose_samples(std::uint64_t seed) const;
  void sort_buckets(std::vector<std::int64_t>& samples) const;
  void shuffle_own_share(std::vector<std::int64_t>& samples, std::uint64_t seed) const;

  data::LoaderOptions options_;
  std::uint64_t seed_;
  /// Decides which samples go to which shard, and so must be the same in all of them.
  std::uint64_t shared_seed_;
  std::int64_t candidates_ = 0;
  std::vector<double> cumulative_weights_;
  std::int64_t samples_ = 0;  // In an epoch, over all shards.
  std::int64_t round_size_ = 0;
  std::int64_t batches_ = 0;

  mutable ForkSafeMutex mutex_;
  mutable std::array<std::shared_ptr<const Epoch>, 2> recent_;  // An even and an odd epoch.
};

}  // namespace reprise::detail
