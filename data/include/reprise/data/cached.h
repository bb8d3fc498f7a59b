// An in-memory cache around a dataset whose samples are costly to make.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "reprise/core/walk.h"
#include "reprise/data/dataset.h"
#include "reprise/data/detail/batch_source.h"

namespace reprise::data {

struct CacheOptions {
  /// Samples are kept as they come until they take this many bytes. Later ones are made again each
  /// time.
  std::size_t max_bytes = std::size_t{1} << 30;
};

struct CacheStats {
  std::int64_t samples = 0;  ///< The number in the cache.
  std::size_t bytes = 0;
  std::int64_t hits = 0;
  std::int64_t misses = 0;
};

}  // namespace reprise::data

namespace reprise::detail {

/// Samples of any one type, by index. Threads may share it.
class SampleCache {
 public:
  SampleCache(std::int64_t size, const data::CacheOptions& options);
  SampleCache(SampleCache&&) noexcept;
  SampleCache& operator=(SampleCache&&) noexcept;
  ~SampleCache();

  /// Null if the sample is not in the cache.
  const void* find(std::int64_t index) const;
  /// Keeps the sample if there is room. `fields` and `own_bytes` tell its size.
  void offer(std::int64_t index, std::shared_ptr<const void> sample, ConstModelRef fields,
             std::size_t own_bytes) const;
  data::CacheStats stats() const;

  /// How many random numbers this thread has drawn.
  static std::uint64_t draws();
  static void require_no_draws_since(std::uint64_t before, std::int64_t index);

 private:
  struct State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace reprise::detail

namespace reprise::data {

/// A dataset that keeps the samples of a costly one in memory. They share their tensors with the
/// cache, so do not write to them. It throws if making a sample draws a random number, which would
/// then be the same in every epoch: augment in a dataset that reads this one.
template <SampleDataset Dataset>
class Cached {
 public:
  using Sample = detail::SampleOf<Dataset>;

  /// Keeps or borrows the dataset as a Loader does.
  explicit Cached(Dataset&& dataset, const CacheOptions& options = {})
      : dataset_(std::forward<Dataset>(dataset)), cache_(size(), options) {}

  std::int64_t size() const { return std::as_const(dataset_).size(); }

  Sample operator[](std::int64_t index) const {
    if (const void* held = cache_.find(index)) return *static_cast<const Sample*>(held);
    const std::uint64_t draws = detail::SampleCache::draws();
    const auto sample = std::make_shared<const Sample>(std::as_const(dataset_)[index]);
    detail::SampleCache::require_no_draws_since(draws, index);
    cache_.offer(index, sample, *sample, sizeof(Sample));
    return *sample;
  }

  CacheStats stats() const { return cache_.stats(); }

 private:
  Dataset dataset_;
  detail::SampleCache cache_;
};

template <class Dataset>
Cached(Dataset&&, const CacheOptions& = {}) -> Cached<Dataset>;

}  // namespace reprise::data
