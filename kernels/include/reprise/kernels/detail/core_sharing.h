// Keeps threads beside the thread pool, such as a loader's, from oversubscribing the cores.
#pragma once

namespace reprise::detail::cpu {

/// From now on this thread runs its ops alone, and leaves the pool to the others.
void keep_thread_off_pool();

/// Cores that the pool does without, so that no more threads want to run than there are cores.
/// Those that it never used are lent first, and the caller of an op always keeps its own.
class CoreLoan {
 public:
  CoreLoan() = default;
  ~CoreLoan() { set(0); }
  CoreLoan(const CoreLoan&) = delete;
  CoreLoan& operator=(const CoreLoan&) = delete;

  void set(int cores);

 private:
  int cores_ = 0;
};

}  // namespace reprise::detail::cpu
