// Prefetching: worker threads make batches ahead of the training step.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "loader/batch_maker.h"
#include "loader/staffing.h"
#include "reprise/core/detail/profiling.h"
#include "reprise/kernels/detail/core_sharing.h"

namespace reprise::detail {

/// A bounded queue of batches, in order and on across epochs, and the threads that fill it. Its
/// members are for one thread, the consumer.
class Prefetcher {
 public:
  Prefetcher(const BatchMaker& maker, const data::LoaderOptions& options);
  ~Prefetcher();
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// The next batch. `step_seconds` is how long the consumer spent on the previous batch, if it is
  /// known.
  MadeBatch take(std::optional<double> step_seconds, const LoaderWatch& watch);
  /// Empties the queue and leaves the workers idle until `take` asks for the batch at `position`.
  void restart_at(const data::LoaderPosition& position);
  int workers() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Slot {
    data::LoaderPosition position;
    std::optional<MadeBatch> made = std::nullopt;
  };

  int capacity() const;
  int queued() const { return static_cast<int>(queue_.size()); }
  Slot& claim();
  void fill(Slot& slot, Lock& lock);
  void call_workers();
  void set_busy(int count);
  void work();

  const BatchMaker& maker_;
  const std::optional<int> prefetch_;
  const bool has_workers_;

  mutable std::mutex mutex_;
  std::condition_variable work_to_do_, progress_;
  std::deque<Slot> queue_;  // Batches that are made or being made.
  data::LoaderPosition unclaimed_;
  Staffing staffing_;
  LoaderWatch watch_;
  std::uint64_t claims_ = 0;
  int busy_ = 0;   // Workers that have been called and have not gone back to sleep.
  int calls_ = 0;  // The busy workers that have yet to wake.
  cpu::ReservedCores cores_;
  std::atomic<bool> called_off_ = false;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace reprise::detail
