// The profiler: times kernel launches, steps and stalls, by op and by module.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

#include "reprise/core/diagnosis.h"
#include "reprise/core/profile.h"

namespace reprise {

namespace detail {
class Collector;
}

struct ProfilerOptions {
  /// By default the two steps that `compile` records, and the first replay, which sets up memory.
  int warmup_steps = 3;
  /// The timeline ends when it has this many bars. Everything else covers the whole run.
  std::size_t timeline_spans = 20'000;
};

/// Times every launch that this thread makes while it lives, eager or replayed. A thread has one
/// at a time, and must end it itself. Its memory is bounded. On a GPU it waits for the device only
/// after a warm-up step, and for a result. In a build with CUDA, steps, scopes and launches are
/// also NVTX ranges.
class Profiler {
 public:
  /// Marks its own lifetime as one step. A call of a compiled step does so by itself, unless it is
  /// already inside one.
  class [[nodiscard]] Step {
   public:
    Step();
    ~Step();
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    std::shared_ptr<detail::Collector> collector_;
  };

  /// While it lives, ops and their gradients are put down to a module of this name. Scopes nest,
  /// and a compiled step remembers them.
  class [[nodiscard]] Scope {
   public:
    explicit Scope(std::string_view name);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const char* outer_;
    std::shared_ptr<detail::Collector> collector_;
    double start_ = 0;
  };

  /// While it lives, nothing is profiled: put one around an evaluation pass.
  class [[nodiscard]] Pause {
   public:
    Pause();
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
  };

  explicit Profiler(const ProfilerOptions& options = {});
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// What has been measured so far. If no step was marked, nothing counts as warm-up.
  Profile profile() const;
  /// `diagnose` and `save` measure the device's ceilings first. See the free functions `diagnose`
  /// and `save_profile`.
  Diagnosis diagnose() const;
  void save(const std::filesystem::path& path) const;

  /// Adds a point to a curve of this thread's profiler, if it has one, paused or not.
  static void record(std::string_view name, double value);

 private:
  std::shared_ptr<detail::Collector> collector_;
};

}  // namespace reprise
