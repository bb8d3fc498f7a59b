// The work-stealing thread pool behind `parallel_for`.
//
// A job's tasks are dealt out in one contiguous share a thread, so that from kernel to kernel a
// core meets the rows that it already has in cache. Whoever finishes, the caller included, takes
// tasks from the other shares: a job never waits for a worker that is asleep or has lost its core,
// only for tasks already begun. Workers spin briefly between jobs and then sleep.
//
// While cores are reserved for other threads, as many workers stand aside. One that competed for a
// core could lose it in the middle of a task, and hold up the job for a whole time slice.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "cpu/runtime/support.h"
#include "reprise/kernels/detail/core_sharing.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(200);
constexpr int kSpinsPerClockRead = 64;
constexpr int kSpinsBeforeYield = 2000;
constexpr std::int64_t kMaxTasks = 0xffffffff;

alignas(cpu::kCacheLine) std::atomic<int> reserved_cores = 0;
std::atomic<std::uint32_t> recalls = 0;  // What the workers that stand aside wait on.
thread_local bool runs_serially = false;

void recall_workers() {
  ++recalls;
  recalls.notify_all();
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A range of tasks in one atomic word. Its owner takes from the front and others from the back.
class alignas(cpu::kCacheLine) Share {
 public:
  static constexpr std::int64_t kNone = -1;

  // Only a thread that holds one of the tasks may read these: until it is done, the job stays.
  TaskFunction function = nullptr;
  const void* context = nullptr;

  void deal(std::uint64_t begin, std::uint64_t end) { range_.store(end << 32 | begin); }
  bool has_tasks() const { return has_tasks(range_.load()); }

  std::int64_t take(bool as_owner) {
    std::uint64_t range = range_.load(std::memory_order_relaxed);
    while (has_tasks(range)) {
      const std::uint64_t rest = as_owner ? range + 1 : range - (std::uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest)) return as_owner ? begin(range) : end(rest);
    }
    return kNone;
  }

 private:
  static std::int64_t begin(std::uint64_t range) { return static_cast<std::uint32_t>(range); }
  static std::int64_t end(std::uint64_t range) { return static_cast<std::uint32_t>(range >> 32); }
  static bool has_tasks(std::uint64_t range) { return begin(range) < end(range); }

  std::atomic<std::uint64_t> range_ = 0;
};

class ThreadPool {
 public:
  explicit ThreadPool(int threads) : shares_(threads), cores_(std::max(threads, usable_cores())) {
    try {
      for (int self = 1; self < threads; ++self)
        workers_.emplace_back([this, self] { work(self); });
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start {} threads: {}. Ask for fewer with set_num_threads.", threads,
           error.what());
    }
  }
  ~ThreadPool() { stop(); }

  int size() const { return static_cast<int>(shares_.size()); }

  void run(std::int64_t count, TaskFunction function, const void* context) {
    unfinished_.store(count, std::memory_order_relaxed);
    const std::int64_t parts = std::min<std::int64_t>(size(), count);
    for (std::int64_t i = parts - 1; i >= 0; --i) {
      shares_[i].function = function;
      shares_[i].context = context;
      shares_[i].deal(count * i / parts, count * (i + 1) / parts);
    }
    if (has_sleepers_.load() && has_sleepers_.exchange(false)) wake();

    drain(0);
    for (int spins = 0; unfinished_.load(std::memory_order_acquire) > 0;) {
      spins < kSpinsBeforeYield ? (++spins, relax()) : std::this_thread::yield();
    }
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  bool has_core(int self) const { return self == 0 || self < cores_ - reserved_cores.load(); }

  void drain(int self) {
    std::int64_t finished = 0;
    for (int step = 0; step < size(); ++step) {
      Share& share = shares_[(self + step) % size()];
      for (; has_core(self); ++finished) {
        const std::int64_t task = share.take(step == 0);
        if (task == Share::kNone) break;
        try {
          share.function(share.context, task);
        } catch (...) {
          if (!failed_.exchange(true)) failure_ = std::current_exception();
        }
      }
    }
    if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
  }

  void work(int self) {
    const cpu::FlushDenormals flush;
    cpu::thread_buffer();  // Allocated here, and not in the middle of some later step.
    while (wait_for_tasks(self)) drain(self);
  }

  /// False once the pool stops.
  bool wait_for_tasks(int self) {
    const Share& share = shares_[self];
    auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (true) {
      if (!has_core(self)) {
        if (!stand_aside(self)) return false;
        deadline = std::chrono::steady_clock::now() + kSpinTime;
      }
      for (int spin = 0; spin < kSpinsPerClockRead; ++spin) {
        if (share.has_tasks()) return true;
        relax();
      }
      if (std::chrono::steady_clock::now() < deadline) continue;
      const std::uint32_t seen = wake_calls_.load();
      has_sleepers_.store(true);
      if (stopping_.load()) return false;
      if (!share.has_tasks()) wake_calls_.wait(seen);
      deadline = std::chrono::steady_clock::now() + kSpinTime;
    }
  }

  /// Sleeps until this worker has a core again. False once the pool stops.
  bool stand_aside(int self) {
    while (true) {
      const std::uint32_t seen = recalls.load();
      if (stopping_.load()) return false;
      if (has_core(self)) return true;
      recalls.wait(seen);
    }
  }

  void wake() {
    ++wake_calls_;
    wake_calls_.notify_all();
  }

  void stop() {
    stopping_ = true;
    wake();
    recall_workers();
    for (std::thread& worker : workers_) worker.join();
  }

  std::vector<Share> shares_;
  int cores_;
  std::vector<std::thread> workers_;
  alignas(cpu::kCacheLine) std::atomic<std::int64_t> unfinished_ = 0;
  alignas(cpu::kCacheLine) std::atomic<std::uint32_t> wake_calls_ = 0;
  std::atomic<bool> has_sleepers_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

// The pool is never destroyed at exit: a static object's destructor may still run ops, and a forked
// child has no workers to join.
ThreadPool* pool = nullptr;
std::atomic_flag pool_is_taken;

/// A forked child has neither the workers nor the threads that held the pool or borrowed its cores.
/// It starts a pool of its own.
void abandon_pool() {
  // Still reachable, so that a leak checker does not report it.
  [[maybe_unused]] static ThreadPool* volatile abandoned = nullptr;
  abandoned = std::exchange(pool, nullptr);
  pool_is_taken.clear();
  reserved_cores = 0;
}

[[gnu::constructor]] void forget_pool_at_fork() { pthread_atfork(nullptr, nullptr, abandon_pool); }

}  // namespace

void run_tasks(std::int64_t count, TaskFunction function, const void* closure) {
  const int threads = num_threads();
  if (count <= 1 || count > kMaxTasks || threads == 1 || runs_serially ||
      pool_is_taken.test_and_set(std::memory_order_acquire)) {
    for (std::int64_t task = 0; task < count; ++task) function(closure, task);
    return;
  }
  struct Release {
    ~Release() { pool_is_taken.clear(std::memory_order_release); }
  } const release;
  if (pool == nullptr || pool->size() != threads) {
    delete std::exchange(pool, nullptr);
    pool = new ThreadPool(threads);
  }
  pool->run(count, function, closure);
}

void cpu::keep_thread_off_pool() { runs_serially = true; }

cpu::RunAlone::RunAlone(bool alone)
    : before_(std::exchange(runs_serially, runs_serially || alone)) {}
cpu::RunAlone::~RunAlone() { runs_serially = before_; }

void cpu::ReservedCores::set(int cores) {
  const int change = cores - std::exchange(cores_, cores);
  if (change != 0) reserved_cores += change;
  if (change < 0) recall_workers();
}

}  // namespace reprise::detail
