// A loader's loops: where they begin and end, and how long they wait.
#include <chrono>
#include <optional>
#include <utility>

#include "loader/batch_maker.h"
#include "loader/prefetcher.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/detail/profiling.h"
#include "reprise/data/loader.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/fork.h"

namespace reprise::detail {

using data::LoaderPosition;
using data::LoaderStats;

class LoaderEngine::Impl {
 public:
  Impl(std::unique_ptr<const BatchSource> source, const data::LoaderOptions& options)
      : maker_(std::move(source), options),
        queue_options_{.workers = options.workers, .prefetch = options.prefetch},
        prefetcher_(std::make_unique<Prefetcher>(maker_, queue_options_)) {}
  ~Impl() { abandon_inherited_prefetcher(); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  std::int64_t size() const { return maker_.sampler().batches(); }
  LoaderPosition position() const { return position_; }

  std::uint64_t begin_loop() {
    refuse_in_compiled_step("Loader");
    maker_.check_size();
    const bool was_left_early = has_looped_ && position_.batch > 0;
    if (was_left_early || size() == 0) seek({.epoch = position_.epoch + 1});
    has_looped_ = true;
    remaining_ = size() - position_.batch;
    given_at_.reset();
    return ++loop_;
  }

  std::shared_ptr<AnyBatch> next(std::uint64_t loop) {
    refuse_in_compiled_step("Loader");
    if (loop != loop_) {
      fail(
          "Loader: this loop cannot go on after an error, a seek or the start of another loop. "
          "For a loop inside a loop, use two loaders.");
    }
    batch_ = nullptr;
    const Clock::time_point asked_at = Clock::now();
    std::optional<double> step_seconds;
    if (given_at_) stats_.loop_seconds += step_seconds.emplace(seconds(asked_at - *given_at_));
    given_at_.reset();
    if (remaining_ == 0) return nullptr;

    MadeBatch made = take(step_seconds);
    const Clock::time_point given_at = given_at_.emplace(Clock::now());
    stats_.wait_seconds += seconds(given_at - asked_at);
    stats_.loop_seconds += seconds(given_at - asked_at);
    ++stats_.batches;
    --remaining_;
    position_ = maker_.sampler().after(position_);

    // Replacing `upload_` waits for the previous upload, which keeps the host from running ever
    // further ahead of a GPU on ever more pinned memory. It is a wait for earlier steps, and counts
    // as part of this step.
    upload_ = std::move(made.upload);
    batch_ = std::move(made.batch);
    return batch_;
  }

  void seek(const LoaderPosition& position) {
    if (position.epoch < 0 || position.batch < 0 ||
        (position.batch >= size() && position.batch > 0)) {
      fail(
          "Loader: cannot seek to batch {} of epoch {}: both count from 0, and an epoch has {} "
          "batches. Use the dataset and options with which the position was saved.",
          position.batch, position.epoch, size());
    }
    restart_at(position);
    has_looped_ = false;
  }

  std::uint64_t seed() const { return maker_.sampler().seed(); }
  void restore_seed(std::uint64_t seed) {
    restart_at(position_);  // No worker reads the sampler now.
    maker_.sampler().restore_seed(seed);
  }

  LoaderStats stats() {
    LoaderStats stats = stats_;
    stats.workers = prefetcher().workers();
    return stats;
  }
  void reset_stats() { stats_ = {}; }

 private:
  using Clock = std::chrono::steady_clock;

  static double seconds(Clock::duration time) {
    return std::chrono::duration<double>(time).count();
  }

  /// In a forked child the prefetcher's workers are gone, and may have left its queue locked or
  /// half written. So it can be neither used nor destroyed.
  void abandon_inherited_prefetcher() {
    if (std::exchange(fork_depth_, fork_depth()) == fork_depth()) return;
    [[maybe_unused]] const Prefetcher* abandoned = prefetcher_.release();
  }

  Prefetcher& prefetcher() {
    abandon_inherited_prefetcher();
    if (prefetcher_ == nullptr) {
      prefetcher_ = std::make_unique<Prefetcher>(maker_, queue_options_);
      prefetcher_->restart_at(position_);
    }
    return *prefetcher_;
  }

  /// After an error the position is still that of the batch, so a seek can retry or skip it.
  MadeBatch take(std::optional<double> step_seconds) {
    try {
      LoaderWait wait;
      MadeBatch made = prefetcher().take(step_seconds, wait.watch());
      if (wait.watch()) wait.set_workers(prefetcher().workers());
      if (made.error) std::rethrow_exception(made.error);
      if (made.upload != nullptr) made.upload->transfer->join_compute_stream();
      return made;
    } catch (...) {
      restart_at(position_);
      throw;
    }
  }

  void restart_at(const LoaderPosition& position) {
    prefetcher().restart_at(position);
    position_ = position;
    ++loop_;
  }

  BatchMaker maker_;
  data::LoaderOptions queue_options_;
  std::unique_ptr<Prefetcher> prefetcher_;
  std::uint64_t fork_depth_ = fork_depth();
  LoaderPosition position_;
  bool has_looped_ = false;  // Since the last seek.
  std::uint64_t loop_ = 0;
  std::int64_t remaining_ = 0;
  std::shared_ptr<AnyBatch> batch_;
  std::unique_ptr<Upload> upload_;
  std::optional<Clock::time_point> given_at_;
  LoaderStats stats_;
};

LoaderEngine::LoaderEngine(std::unique_ptr<const BatchSource> source,
                           const data::LoaderOptions& options)
    : impl_(std::make_unique<Impl>(std::move(source), options)) {}
LoaderEngine::LoaderEngine(LoaderEngine&&) noexcept = default;
LoaderEngine& LoaderEngine::operator=(LoaderEngine&&) noexcept = default;
LoaderEngine::~LoaderEngine() = default;

LoaderEngine::Impl& LoaderEngine::impl() const {
  if (impl_ == nullptr) fail("Loader: this one has been moved from.");
  return *impl_;
}

std::uint64_t LoaderEngine::begin_loop() { return impl().begin_loop(); }
std::shared_ptr<AnyBatch> LoaderEngine::next(std::uint64_t loop) { return impl().next(loop); }
std::int64_t LoaderEngine::size() const { return impl().size(); }
LoaderPosition LoaderEngine::position() const { return impl().position(); }
void LoaderEngine::seek(const LoaderPosition& position) { impl().seek(position); }
std::uint64_t LoaderEngine::seed() const { return impl().seed(); }
void LoaderEngine::restore_seed(std::uint64_t seed) { impl().restore_seed(seed); }
LoaderStats LoaderEngine::stats() const { return impl().stats(); }
void LoaderEngine::reset_stats() { impl().reset_stats(); }

}  // namespace reprise::detail
