// The profiler's hooks for the layers above core: module names, and a data loader's timings.
#pragma once

#include <memory>
#include <string_view>

namespace reprise {

class Parameter;

namespace detail {

class Collector;

/// Called wherever a model is walked anyway, so that profiles name its modules unasked. The longest
/// path wins, which is the one from the outermost model.
void name_parameter(const Parameter& parameter, std::string_view path);

/// The profiler of a loader's loop, for any thread that makes its batches. It may be empty.
class LoaderWatch {
 public:
  explicit operator bool() const { return collector_ != nullptr; }

  double now() const;
  /// This thread has been making a batch since `start`.
  void add_batch(double start) const;
  void add_cost(double computing_seconds, double asleep_seconds) const;

 private:
  friend class LoaderWait;

  std::shared_ptr<Collector> collector_;
};

/// While it lives, the loop is waiting for a batch.
class [[nodiscard]] LoaderWait {
 public:
  LoaderWait();
  ~LoaderWait();
  LoaderWait(const LoaderWait&) = delete;
  LoaderWait& operator=(const LoaderWait&) = delete;

  const LoaderWatch& watch() const { return watch_; }
  void set_workers(int workers) { workers_ = workers; }

 private:
  LoaderWatch watch_;
  double start_ = 0;
  int workers_ = 0;
};

}  // namespace detail
}  // namespace reprise
