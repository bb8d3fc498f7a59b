// The cache of samples behind data::Cached. Nothing is ever evicted. An epoch reads each sample
// once, so the hit rate is the same whichever samples are held, and LRU eviction would only lower
// it.
#include "reprise/data/cached.h"

#include <algorithm>
#include <mutex>
#include <span>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/fork.h"

namespace reprise::detail {
namespace {

/// Adds up the memory that a sample keeps alive: all of a tensor's, even if it views only part.
class Scales final : public FieldVisitor {
 public:
  std::size_t bytes() const { return bytes_; }

 private:
  void on_tensor(Tensor& x) override {
    const Storage* storage = TensorAccess::storage(x);
    if (storage == nullptr || std::ranges::find(seen_, storage) != seen_.end()) return;
    seen_.push_back(storage);
    bytes_ += sizeof(Storage) + std::max(storage->bytes, storage->capacity);
  }
  void on_value(std::span<const std::byte> value) override { bytes_ += value.size(); }

  std::size_t bytes_ = 0;
  std::vector<const Storage*> seen_;
};

}  // namespace

struct SampleCache::State {
  std::size_t max_bytes = 0;
  ForkSafeMutex mutex;
  std::vector<std::shared_ptr<const void>> samples;
  data::CacheStats stats;
};

SampleCache::SampleCache(std::int64_t size, const data::CacheOptions& options)
    : state_(std::make_unique<State>()) {
  if (size < 0) fail("Cached: the dataset's size is {}, which is negative.", size);
  state_->max_bytes = options.max_bytes;
  state_->samples.resize(size);
}
SampleCache::SampleCache(SampleCache&&) noexcept = default;
SampleCache& SampleCache::operator=(SampleCache&&) noexcept = default;
SampleCache::~SampleCache() = default;

SampleCache::State& SampleCache::state() const {
  if (state_ == nullptr) fail("Cached: this one has been moved from.");
  return *state_;
}

const void* SampleCache::find(std::int64_t index) const {
  State& cache = state();
  if (index < 0 || index >= std::ssize(cache.samples)) {
    fail("Cached: there is no sample {} among {}.", index, cache.samples.size());
  }
  const std::scoped_lock lock(cache.mutex);
  const void* sample = cache.samples[index].get();
  ++(sample != nullptr ? cache.stats.hits : cache.stats.misses);
  return sample;
}

void SampleCache::offer(std::int64_t index, std::shared_ptr<const void> sample,
                        ConstModelRef fields, std::size_t own_bytes) const {
  Scales scales;
  fields.accept(scales);
  const std::size_t bytes = own_bytes + scales.bytes();

  State& cache = state();
  const std::scoped_lock lock(cache.mutex);
  if (cache.samples[index] != nullptr || bytes > cache.max_bytes - cache.stats.bytes) return;
  cache.samples[index] = std::move(sample);
  cache.stats.bytes += bytes;
  ++cache.stats.samples;
}

data::CacheStats SampleCache::stats() const {
  State& cache = state();
  const std::scoped_lock lock(cache.mutex);
  return cache.stats;
}

std::uint64_t SampleCache::draws() { return default_generator().state().draws; }

void SampleCache::require_no_draws_since(std::uint64_t before, std::int64_t index) {
  if (draws() == before) return;
  fail(
      "Cached: sample {} draws random numbers, which the cache would repeat in every epoch. Cache "
      "only the part that does not, and draw them in a dataset that reads the cache.",
      index);
}

}  // namespace reprise::detail
