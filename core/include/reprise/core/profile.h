// What a Profiler measured, as plain data. Unless a field says otherwise, it leaves out warm-up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reprise/core/machine.h"

namespace reprise {

/// The launches of one kernel by one op in one module.
struct OpProfile {
  std::string op;
  bool backward = false;
  std::string kernel;  ///< With the candidate that ran, where there is a choice.
  /// The enclosing Profiler::Scope, or else the path of the parameter that the op reads, as in
  /// "layers.0.linear". Empty if there is neither.
  std::string module;
  std::int64_t calls = 0;
  /// How many of `calls` were timed. A GPU replays most steps as one graph, in which launches
  /// cannot be timed.
  std::int64_t timed_calls = 0;
  double seconds = 0;  ///< The mean of the timed calls, times `calls`.
  double flops = 0;
  double bytes = 0;
  std::int64_t warmup_calls = 0;
  double warmup_seconds = 0;
  double repeated_bytes = 0;   ///< The part of `bytes` that reads the same memory again.
  double longest_seconds = 0;  ///< Of one timed call.
  std::string shapes;          ///< Of the largest launch's first operands, by name.
};

struct ModuleProfile {
  std::string module;
  std::int64_t calls = 0;
  double forward_seconds = 0;
  double backward_seconds = 0;
  double flops = 0;
  double bytes = 0;
};

/// Something other than a kernel that held up the loop.
struct Stall {
  enum class Kind : std::uint8_t {
    host_read,        ///< `item`, `to_vector`, or a move to the CPU.
    copy,             ///< To a GPU, other than by a loader.
    synchronization,  ///< A call of `synchronize`.
    plan_miss,        ///< A compiled step that did not replay. Its time includes its kernels.
  };

  Kind kind = Kind::host_read;
  std::string what;  ///< The read, or the reason for the miss.
  std::int64_t calls = 0;
  double seconds = 0;
  double bytes = 0;
};

/// The loaders that fed the loop, together.
struct LoaderProfile {
  std::int64_t batches = 0;
  int workers = 0;                   ///< At the last batch.
  double wait_seconds = 0;           ///< Of the loop's thread, batches that it made included.
  double wait_in_steps_seconds = 0;  ///< The part of the wait inside a Profiler::Step.
  // What making one batch takes on average, on whichever thread.
  double computing_seconds = 0;
  double asleep_seconds = 0;  ///< Waiting for a disk, say.
};

/// A weight that ran in sparse form on the CPU.
struct SparseLayerProfile {
  std::string module;
  double density = 0;
  double break_even = 0;  ///< The density below which sparse form pays, by the cost model.
  double slowdown = 0;    ///< Its time as a multiple of the dense form's, by the cost model.
};

/// A GPU kernel that the tuner gave up because it failed or gave a wrong result. Another kernel did
/// its work.
struct DroppedKernel {
  std::string kernel;
  std::string reason;       ///< Why it was first dropped, with the op and its shapes.
  std::int64_t times = 0;   ///< The kinds of shape for which it was dropped.
  bool everywhere = false;  ///< Whether it is not tried again for any shape.
};

/// What else had the process's cores and memory, from the profiler's start on, pauses included.
/// A figure that the system does not offer is 0.
struct Interference {
  double seconds = 0;  ///< The length of that time.
  // Added up over the process's threads.
  double running_seconds = 0;
  double waiting_seconds = 0;  ///< Ready to run, but without a core.
  double throttled_seconds = 0;
  // Added up over the cores that the process may use.
  double busy_seconds = 0;
  double others_seconds = 0;  ///< The part of `busy_seconds` that went to other processes.
  double stolen_seconds = 0;  ///< By the host of a virtual machine.

  std::int64_t major_faults = 0;   ///< Pages that had to be read from a disk.
  std::int64_t swapped_bytes = 0;  ///< At the end.

  // Of a GPU, from NVML, which is asked a few times a second.
  int gpu_other_processes = 0;                                     ///< The most at once.
  double gpu_clock_lost_to_power = 0, gpu_clock_lost_to_heat = 0;  ///< Mean shares of its highest.
};

struct StepSample {
  std::int64_t step = 0;    ///< From 0, warm-up included.
  double seconds = 0;       ///< Of the step itself.
  double loop_seconds = 0;  ///< Since the step before ended, less pauses.
};

/// What `Profiler::record` was given under one name.
struct Curve {
  std::string name;
  std::vector<std::pair<std::int64_t, double>> points;  ///< Steps done, and the value.
};

/// A row of a classifier's confusion matrix: how often each class was predicted for this one.
struct ConfusionRow {
  std::string label;
  std::vector<std::int64_t> predicted;
};

/// A bar of the timeline.
struct TimelineSpan {
  std::string track;     ///< "loop", "cuda:0" or "loader 1".
  std::string category;  ///< "step", "forward", "backward", "scope", "stall" or "batch".
  std::string name, module;
  double start_seconds = 0;  ///< Since the profiler was made.
  double seconds = 0;
};

struct Profile {
  std::vector<OpProfile> ops;  ///< Costliest first.
  std::int64_t steps = 0;
  std::int64_t replayed_steps = 0;
  /// The part of `step_seconds` spent tracing compiled steps that did the same on every call.
  double trace_seconds = 0;
  double median_step_seconds = 0;
  double step_seconds = 0;  ///< Of all `steps` together.
  double loop_seconds = 0;  ///< The steps and the time between them, less pauses.
  std::int64_t warmup_steps = 0;
  double warmup_seconds = 0;

  std::vector<Stall> stalls;  ///< Costliest first.
  LoaderProfile loader;
  Interference interference;
  std::vector<SparseLayerProfile> sparse_layers;
  std::vector<std::string> emptied_layers;  ///< Those that ran, and of which pruning kept nothing.
  std::vector<DroppedKernel> dropped_kernels;  ///< By the whole process, warm-up included.
  /// The most that the process has held in tensors on the device, warm-up included.
  std::size_t peak_memory_bytes = 0;

  // Step samples and curves are thinned out evenly as a run grows, to a few thousand points each.
  std::vector<StepSample> step_samples;
  std::vector<Curve> curves;
  /// The start of the run, warm-up included.
  std::vector<TimelineSpan> timeline;

  Machine machine;
  /// `Profiler::profile` leaves the ceilings out, since they take a moment to measure.
  std::optional<Ceilings> ceilings;
  /// The program's settings, for it to fill in. `reprise-doctor compare` lists those that differ.
  std::vector<std::pair<std::string, std::string>> config;
  std::vector<ConfusionRow> confusion;  ///< For the program to fill in. The HTML report shows it.
  std::string name;                     ///< The title of its report: at first, the program's name.

  /// `ops` added up over modules, costliest first.
  std::vector<OpProfile> by_op() const;
  /// `ops` added up for each module, costliest first.
  std::vector<ModuleProfile> by_module() const;
  /// The costliest ops and modules, the stalls and the peak memory, for a terminal.
  std::string table(int max_rows = 12) const;
};

std::ostream& operator<<(std::ostream& out, const Profile& profile);
std::string to_string(Stall::Kind kind);

/// The profile and its diagnosis. With a timeline, it is also a Chrome trace, which Perfetto opens.
std::string to_json(const Profile& profile);
/// One page that needs no other file: the diagnosis, curves, step times, timeline and roofline.
std::string to_html(const Profile& profile);

/// Writes `to_html` if the name ends in ".html", and otherwise `to_json`.
void save_profile(const Profile& profile, const std::filesystem::path& path);
/// Reads a profile saved as HTML or JSON, or an example's --json file, without the timeline.
Profile load_profile(const std::filesystem::path& path);

}  // namespace reprise
