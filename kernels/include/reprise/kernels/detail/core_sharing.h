// Keeps threads beside the thread pool, such as a loader's, from oversubscribing the cores.
#pragma once

namespace reprise::detail::cpu {

/// From now on this thread runs its ops alone, and leaves the pool to the others.
void keep_thread_off_pool();

/// While it lives, this thread runs its ops alone if `alone` is true, and otherwise as before.
class [[nodiscard]] RunAlone {
 public:
  explicit RunAlone(bool alone);
  ~RunAlone();
  RunAlone(const RunAlone&) = delete;
  RunAlone& operator=(const RunAlone&) = delete;

 private:
  bool before_;
};

/// Cores that the pool does without, so that no more threads want to run than there are cores.
/// Those that it never used are reserved first, and the caller of an op always keeps its own.
class ReservedCores {
 public:
  ReservedCores() = default;
  ~ReservedCores() { set(0); }
  ReservedCores(const ReservedCores&) = delete;
  ReservedCores& operator=(const ReservedCores&) = delete;

  void set(int cores);

 private:
  int cores_ = 0;
};

}  // namespace reprise::detail::cpu
