// What a Profiler gathers. Its memory is bounded, however long the run.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "profile/thinned.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/detail/any_kernel.h"
#include "reprise/core/profiler.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/fork.h"
#include "reprise/kernels/detail/scheduling.h"
#include "tensor/launch_site.h"

namespace reprise::detail {

/// Stands for all stalls of a kind beyond the first few dozen that differ.
inline constexpr const char* kOtherStalls = "others";

inline const char* category_of(const LaunchSite& site) {
  return site.backward ? "backward" : "forward";
}

struct LaunchInfo {
  LaunchSite site;
  const char* kernel;
  const char* variant;
  kernels::Cost cost;
};

/// A collector belongs to the profiled thread. Only `now`, `add_batch` and `add_batch_cost` are for
/// other threads.
class Collector : public std::enable_shared_from_this<Collector> {
 public:
  explicit Collector(const ProfilerOptions& options);

  Tick id() const { return id_; }
  /// In seconds since the collector was made, as are all times here.
  double now() const { return std::chrono::duration<double>(Clock::now() - origin_).count(); }

  /// Runs a kernel, and times it.
  void time(const LaunchInfo& info, const AnyKernel& kernel, kernels::CpuStream& stream);
  void time(const LaunchInfo& info, const AnyKernel& kernel, kernels::CudaStream& stream);
  /// Notes a launch that ran inside a graph.
  void count(const LaunchInfo& info, Device device);
  /// Whether this replay on a GPU should take a graph with an event between every two launches.
  bool samples_this_step() const;
  /// Call it before such a graph is launched again, with its last event.
  void finish_reading(const cuda::Event& last);
  /// Notes a launch of such a graph, which has been queued.
  void add_interval(const LaunchInfo& info, const AnyKernel& kernel, const cuda::Event& start,
                    const cuda::Event& stop);
  /// Notes that the step uses this cell, which may be null.
  void watch(const std::shared_ptr<Cell>& cell);

  void begin_step();
  void mark_replayed() { step_was_replayed_ = true; }
  void add_trace(double seconds) { totals_.trace_seconds += is_warm() ? seconds : 0; }
  void end_step() noexcept;
  void begin_pause();
  void end_pause();
  void begin_wait() { is_waiting_ = true; }
  void end_wait(double start, int workers) noexcept;

  void add_scope(const char* name, double start) noexcept;
  void add_stall(Stall stall, double start);
  void add_point(std::string_view curve, double value);
  void add_batch(double start);
  void add_batch_cost(double computing_seconds, double asleep_seconds);

  Profile profile();

 private:
  using Clock = std::chrono::steady_clock;

  struct Tally {
    std::int64_t calls = 0, timed_calls = 0;
    double timed_seconds = 0, flops = 0, bytes = 0, repeated_bytes = 0;
    double longest_seconds = 0;
    std::int64_t largest_cost = -1;
    std::string shapes;  ///< Of the launch with that cost.

    void add_time(double seconds);
    void note_shapes(const LaunchInfo& info, const AnyKernel& kernel);
    Tally& operator+=(const Tally& other);
    double seconds() const;
  };
  struct Row {
    Tally warmup, steady;
  };
  /// The names are literals or interned, so their addresses will do until the report.
  using Key = std::tuple<std::uintptr_t, std::uintptr_t, std::uintptr_t, std::uintptr_t, bool>;
  struct Interval {
    cuda::Event start, stop;
    Tally* tally;
    LaunchSite site;
  };
  /// A step that a GPU may still be working on. The GPU records `start` once it is done with the
  /// step before, so the time between the events is the step's own.
  struct PendingStep {
    cuda::Event start, stop;
    std::int64_t number;
    double host_start;
    std::vector<cuda::Event> pauses;  ///< Since the step before: each one's beginning and end.
  };
  /// A point in time that both the host's clock and a GPU's know.
  struct Anchor {
    cuda::Event event;
    double time;
  };
  struct Span {
    const char* category;
    const char* name;
    const char* module;
    double start, seconds;
    Device device = Device::cpu();
  };
  struct BatchSpan {
    std::thread::id thread;
    double start, seconds;
  };

  bool is_warm() const { return totals_.warmup_steps >= options_.warmup_steps; }
  Tally& add_call(const LaunchInfo& info, Device device);
  void add_span(const Span& span) noexcept;
  void add_step(std::int64_t number, double start, double seconds, double loop_seconds);
  void mark_pause_on_gpu() noexcept;
  void set_anchor(int device);
  void read_interval();
  void read_step();
  /// Reads what has happened. It waits only if `all` is asked for, or if much is pending.
  void read_gpu_times(bool all);
  /// Whether the GPU's clock will time the step.
  bool end_step_on_gpu(int gpu);
  void sample_gpu(int device);

  std::vector<OpProfile> ops(bool has_steps) const;
  std::vector<Stall> stalls(bool has_steps) const;
  std::vector<SparseLayerProfile> sparse_layers() const;
  std::vector<std::string> emptied_layers() const;
  Interference interference() const;
  std::vector<TimelineSpan> timeline() const;

  ProfilerOptions options_;
  Tick id_ = next_tick();
  system::Scheduling first_scheduling_ = system::read_scheduling();
  Clock::time_point origin_ = Clock::now();
  std::thread::id thread_ = std::this_thread::get_id();
  Profile totals_;
  Device device_;  // A GPU, if any launch was on one.

  std::map<Key, std::pair<LaunchInfo, Row>> rows_;
  std::deque<Interval> intervals_;  // They have yet to be read.
  std::deque<PendingStep> pending_steps_;
  std::vector<cuda::Event> pause_marks_;
  std::optional<cuda::Event> step_began_, last_step_ended_;
  std::optional<Anchor> anchor_;
  std::optional<int> busy_gpu_;
  std::int64_t gpu_samples_ = 0;  // Their sums are in `totals_.interference`.
  double next_gpu_sample_ = 0;

  int step_depth_ = 0;
  bool step_was_replayed_ = false;
  bool is_waiting_ = false;
  double step_start_ = 0;
  double loop_start_ = 0;  // When the last step ended, plus the pauses since.
  std::optional<double> pause_start_;

  Thinned<StepSample> steps_;
  std::map<std::string, Thinned<std::pair<std::int64_t, double>>, std::less<>> curves_;
  std::map<std::tuple<bool, Stall::Kind, std::string>, Stall> stalls_;  // First: `is_warm`.
  std::map<const Cell*, std::weak_ptr<Cell>> pruned_cells_;
  std::vector<Span> spans_;
  std::atomic<bool> timeline_is_full_ = false;

  ForkSafeMutex batches_mutex_;
  std::vector<BatchSpan> batch_spans_;
  std::int64_t costed_batches_ = 0;
  double batches_computing_ = 0, batches_asleep_ = 0;
};

}  // namespace reprise::detail
