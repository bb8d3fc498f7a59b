// Fork safety: detecting a fork, and a mutex that survives one.
//
// A forked child has only the thread that forked. It must not wait for the others, or their locks.
#pragma once

#include <cstdint>
#include <mutex>

namespace reprise::detail {

/// How many forks lie between the program's start and this process. Threads that were started at
/// another count do not exist here.
std::uint64_t fork_depth();

/// A recursive mutex that `fork` waits for, so that a child finds it free and its data whole.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  friend struct ForkHandlers;

  std::recursive_mutex mutex_;
  ForkSafeMutex* previous_ = nullptr;  // In the list of them all.
  ForkSafeMutex* next_ = nullptr;
};

}  // namespace reprise::detail
