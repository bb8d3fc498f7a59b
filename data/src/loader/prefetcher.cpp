// Prefetching through a bounded producer-consumer queue. A thread that makes a batch first claims
// the next slot of the queue, so batches come out in order whichever thread is quickest. The
// consumer is one of the makers: it never waits for a batch that no one has begun, and with no
// workers it makes them all.
#include "loader/prefetcher.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {
namespace {

constexpr int kMaxWorkers = 1024;
constexpr int kSlotsPerWorker = 2;
constexpr int kSpareSlots = 4;
constexpr int kSlotsPerWaking = 3;
// Timing a batch takes four system calls, which a cheap one would feel.
constexpr std::uint64_t kCheapBatchesPerTiming = 16;

}  // namespace

Prefetcher::Prefetcher(const BatchMaker& maker, const data::LoaderOptions& options)
    : maker_(maker),
      prefetch_(options.prefetch),
      has_workers_(options.workers != 0),
      staffing_(options.workers, usable_cores()) {
  if (const int count = options.workers.value_or(0); count < 0 || count > kMaxWorkers) {
    fail("Loader: workers is {}, but must be from 0 to {}, or left out.", count, kMaxWorkers);
  }
  if (const int count = prefetch_.value_or(1); count < 1) {
    fail("Loader: prefetch is {}, but must be at least 1. To make nothing ahead, set workers to 0.",
         count);
  }
}

Prefetcher::~Prefetcher() {
  {
    const Lock lock(mutex_);
    called_off_ = true;
    stopping_ = true;
  }
  work_to_do_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

int Prefetcher::workers() const {
  const Lock lock(mutex_);
  return std::min(staffing_.workers(), capacity());
}

int Prefetcher::capacity() const {
  return prefetch_.value_or(kSlotsPerWorker * staffing_.workers() + kSpareSlots);
}

MadeBatch Prefetcher::take(std::optional<double> step_seconds, const LoaderWatch& watch) {
  Lock lock(mutex_);
  watch_ = watch;
  if (step_seconds) staffing_.record_step(*step_seconds);
  if (queue_.empty()) {
    Slot& slot = claim();
    call_workers();
    fill(slot, lock);
  } else {
    staffing_.record_delivery(queue_.front().made.has_value());
  }
  std::optional<MadeBatch>& first = queue_.front().made;
  while (!first) {
    call_workers();
    // The next epoch may never be asked for, so it is not worth being late for this one.
    if (staffing_.is_short_handed() && queued() + calls_ < capacity() &&
        unclaimed_.epoch == queue_.front().position.epoch) {
      fill(claim(), lock);
    } else {
      progress_.wait(lock);
    }
  }
  MadeBatch made = *std::move(first);
  queue_.pop_front();
  call_workers();
  return made;
}

void Prefetcher::restart_at(const data::LoaderPosition& position) {
  Lock lock(mutex_);
  called_off_ = true;
  progress_.wait(lock, [&] { return busy_ == 0; });
  called_off_ = false;
  queue_.clear();
  unclaimed_ = position;
}

Prefetcher::Slot& Prefetcher::claim() {
  ++claims_;
  return queue_.emplace_back(Slot{std::exchange(unclaimed_, maker_.sampler().after(unclaimed_))});
}

void Prefetcher::fill(Slot& slot, Lock& lock) {
  const LoaderWatch watch = watch_;
  const bool timed = (has_workers_ || watch) &&
                     (!staffing_.are_batches_cheap() || claims_ % kCheapBatchesPerTiming == 0);
  lock.unlock();
  const double start = watch.now();
  MadeBatch made = maker_.make(slot.position, called_off_, timed);
  watch.add_batch(start);
  if (made.cost) watch.add_cost(made.cost->computing, made.cost->asleep);
  lock.lock();
  if (made.cost && !called_off_) staffing_.record_batch(*made.cost);
  slot.made = std::move(made);
}

/// Workers are left asleep until several slots are free, since each waking has a cost.
void Prefetcher::call_workers() {
  const int workers = staffing_.workers();
  if (queued() > std::max(capacity() - kSlotsPerWaking, workers + 1)) return;
  while (busy_ < workers && queued() + calls_ < capacity()) {
    if (std::ssize(threads_) == busy_) {
      try {
        threads_.emplace_back([this] { work(); });
      } catch (const std::system_error& error) {
        fail("Loader: cannot start worker {}: {}. Ask for fewer.", busy_ + 1, error.what());
      }
    }
    ++calls_;
    set_busy(busy_ + 1);
    work_to_do_.notify_one();
  }
}

void Prefetcher::set_busy(int count) {
  busy_ = count;
  cores_.set(staffing_.cores_for(busy_));
}

void Prefetcher::work() {
  cpu::keep_thread_off_pool();
  Lock lock(mutex_);
  while (true) {
    work_to_do_.wait(lock, [&] { return calls_ > 0 || stopping_; });
    if (stopping_) return;
    --calls_;
    while (!called_off_ && busy_ <= staffing_.workers() && queued() < capacity()) {
      fill(claim(), lock);
      set_busy(busy_);  // The batch may have shown that workers take up more or less of a core.
      progress_.notify_one();
    }
    set_busy(busy_ - 1);
    progress_.notify_one();
  }
}

}  // namespace reprise::detail
