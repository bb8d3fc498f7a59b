// The data loader: shuffles, batches and prefetches a dataset on worker threads, and uploads the
// batches to their device.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>

#include "reprise/data/dataset.h"
#include "reprise/data/detail/loader_engine.h"
#include "reprise/data/loader_options.h"
#include "reprise/kernels/fields.h"

namespace reprise::data {

/// A batch, by the epoch and its number in that epoch, both from 0. With the options and the seed,
/// it decides all that a loader gives from there on.
struct LoaderPosition {
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
  REPRISE_FIELDS(epoch, batch)

  friend bool operator==(const LoaderPosition&, const LoaderPosition&) = default;
};

struct LoaderStats {
  std::int64_t batches = 0;
  /// How long loops stood still for a batch, making it themselves included.
  double wait_seconds = 0;
  /// The whole time in loops: `wait_seconds`, and the loops' bodies.
  double loop_seconds = 0;
  int workers = 0;  ///< In use now.

  double wait_fraction() const { return loop_seconds > 0 ? wait_seconds / loop_seconds : 0; }
};

/// Makes batches ahead of the step, on other threads. Each loop over it is one epoch.
///
///     data::Loader loader(dataset, {.batch_size = 256, .shuffle = true, .device = device});
///     for (int epoch = 0; epoch < 10; ++epoch) {
///       for (const auto& batch : loader) step(batch);
///     }
///
/// The batches, and the random numbers that the dataset draws, are the same for any number of
/// workers. An exception from the dataset comes out of the loop in place of its batch. After a loop
/// that was left early, the next one begins the next epoch. One thread uses a loader at a time.
template <class Batch>
class Loader {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    /// To keep the batch, copy or move it. Its tensors are never written again.
    Batch& operator*() const { return static_cast<detail::BatchOf<Batch>&>(*batch_).value; }
    Batch* operator->() const { return &**this; }
    Iterator& operator++() {
      batch_ = nullptr;  // So that its memory can serve the next.
      batch_ = engine_->next(loop_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batch_ == nullptr; }

   private:
    friend class Loader;
    explicit Iterator(detail::LoaderEngine& engine)
        : engine_(&engine), loop_(engine.begin_loop()), batch_(engine.next(loop_)) {}

    detail::LoaderEngine* engine_;
    std::uint64_t loop_;
    std::shared_ptr<detail::AnyBatch> batch_;
  };

  /// From a SampleDataset or a BatchDataset. A dataset that is a temporary or moved is kept. Any
  /// other is borrowed, and must outlive the loader.
  template <class Dataset>
    requires SampleDataset<Dataset> || BatchDataset<Dataset>
  explicit Loader(Dataset&& dataset, const LoaderOptions& options = {})
      : engine_(detail::make_source(std::forward<Dataset>(dataset)), options) {
    static_assert(std::same_as<detail::BatchFrom<Dataset>, Batch>);
  }

  /// `collate` makes a batch from a `std::span<const Sample>`, in the workers.
  template <SampleDataset Dataset, class Collate>
    requires(!std::same_as<Collate, LoaderOptions>)
  Loader(Dataset&& dataset, Collate collate, const LoaderOptions& options = {})
      : engine_(detail::make_source(std::forward<Dataset>(dataset), std::move(collate)), options) {
    static_assert(std::same_as<detail::BatchFrom<Dataset, Collate>, Batch>);
  }

  Iterator begin() { return Iterator(engine_); }
  std::default_sentinel_t end() const { return {}; }
  /// The number of batches in an epoch.
  std::int64_t size() const { return engine_.size(); }

  /// The batch after the last one given: what a checkpoint saves.
  LoaderPosition position() const { return engine_.position(); }
  /// Makes the next loop begin at `position`. What was made ahead is dropped, and until that loop
  /// no worker touches the dataset.
  void seek(const LoaderPosition& position) { engine_.seek(position); }

  /// The seed in the options, or else the one that the loader took from `manual_seed`.
  std::uint64_t seed() const { return engine_.seed(); }
  /// Replaces a seed from `manual_seed` with the one that an earlier run had, as a checkpoint does.
  /// A loader keeps a seed of its own, and so does a shard, since the saved one may be another's.
  void restore_seed(std::uint64_t seed) { engine_.restore_seed(seed); }

  LoaderStats stats() const { return engine_.stats(); }
  void reset_stats() { engine_.reset_stats(); }

 private:
  detail::LoaderEngine engine_;
};

template <class Dataset>
  requires SampleDataset<Dataset> || BatchDataset<Dataset>
Loader(Dataset&&, const LoaderOptions& = {}) -> Loader<detail::BatchFrom<Dataset>>;

template <SampleDataset Dataset, class Collate>
  requires(!std::same_as<Collate, LoaderOptions>)
Loader(Dataset&&, Collate, const LoaderOptions& = {})
    -> Loader<detail::BatchFrom<Dataset, Collate>>;

}  // namespace reprise::data
