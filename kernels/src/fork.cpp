// The `pthread_atfork` handlers that count forks and keep every `ForkSafeMutex` usable in a child.
#include "reprise/kernels/detail/fork.h"

#include <pthread.h>

#include <memory>
#include <thread>
#include <utility>

namespace reprise::detail {
namespace {

constinit std::mutex list_mutex;
constinit ForkSafeMutex* first = nullptr;
constinit std::uint64_t depth = 0;  // Written only while the process has one thread.

}  // namespace

struct ForkHandlers {
  /// Takes all the mutexes or none, so that the order in which other threads nest them is no
  /// matter.
  static void lock_all() {
    while (true) {
      list_mutex.lock();
      const ForkSafeMutex* busy = try_to_lock_all();
      if (busy == nullptr) return;
      unlock_before(busy);
      std::this_thread::yield();
    }
  }

  static void resume_parent() { unlock_before(nullptr); }

  /// A recursive mutex knows its owner by a thread id, which is another in the child.
  static void resume_child() {
    ++depth;
    for (ForkSafeMutex* each = first; each != nullptr; each = each->next_) {
      std::construct_at(&each->mutex_);
    }
    list_mutex.unlock();
  }

 private:
  /// Returns the mutex at which it had to stop, or null.
  static const ForkSafeMutex* try_to_lock_all() {
    ForkSafeMutex* each = first;
    while (each != nullptr && each->mutex_.try_lock()) each = each->next_;
    return each;
  }

  static void unlock_before(const ForkSafeMutex* end) {
    for (ForkSafeMutex* each = first; each != end; each = each->next_) each->unlock();
    list_mutex.unlock();
  }
};

namespace {

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(ForkHandlers::lock_all, ForkHandlers::resume_parent, ForkHandlers::resume_child);
}

}  // namespace

std::uint64_t fork_depth() { return depth; }

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(list_mutex);
  next_ = std::exchange(first, this);
  if (next_ != nullptr) next_->previous_ = this;
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::scoped_lock lock(list_mutex);
  (previous_ != nullptr ? previous_->next_ : first) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

}  // namespace reprise::detail
