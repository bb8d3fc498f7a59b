// The execution plan of a compiled step: a trace that has been optimised for replay.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compile/branches.h"
#include "compile/live_numbers.h"
#include "compile/live_values.h"
#include "compile/packed_weights.h"
#include "compile/thread_choice.h"
#include "compile/trace.h"
#include "profile/collector.h"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail {

/// A trace made ready to replay: dead and repeated launches dropped, others fused, and
/// temporaries packed into an arena.
///
/// The CPU uses moving buffers and writes kept ones where they lie, by changing the kernels'
/// pointers on each call. A CUDA Graph's pointers are fixed, so on a GPU those buffers are copied
/// through the arena. An exchange with other ranks or a loose step runs between two graphs, and
/// within one, independent launches run on parallel branches.
class Plan {
 public:
  /// `bindings` are those of the call that made the trace.
  Plan(Trace trace, const Bindings& bindings);

  const Trace& trace() const { return trace_; }
  Device device() const { return trace_.target(); }
  std::size_t arena_bytes() const { return arena_bytes_; }
  std::int64_t launch_count() const { return static_cast<std::int64_t>(steps_.size()); }
  std::int64_t dropped_count() const { return dropped_count_; }

  /// Whether a tensor at a fixed address has been destroyed, or a GPU kernel banned.
  bool is_obsolete() const;
  /// Whether a call with this trace's tape also agrees in all that the plan takes as fixed.
  bool fits(const Bindings& bindings) const;
  /// Whether a buffer that would be copied shares memory with another, and one of them is written.
  bool needs_memory_in_place(const Bindings& bindings) const;

  /// Runs the launches. Each of `kept_buffers` then has a result to take. If a launch throws,
  /// the `lives` that came after it are undone.
  void replay(const Bindings& bindings, const LiveValues& lives, std::byte* arena);
  std::span<const int> kept_buffers() const { return kept_; }
  StorageRef take_result(int buffer) { return std::exchange(results_[buffer], {}); }

 private:
  struct Step {
    const Trace::Launch* launch;
    LaunchInfo info;
    bool is_loose = false;  ///< Its numbers vary, so each call prepares it anew, as eagerly.
    std::shared_ptr<PackedWeights> packed = nullptr;
    std::size_t scratch_offset = 0;
    std::byte* scratch = nullptr;
  };

  /// Steps in a row, as one CUDA Graph unless they are an exchange or loose.
  struct Segment {
    std::span<const Step> steps;
    std::optional<cuda::Graph> graph;
    /// For a profiler: the steps as one chain, with an event before, between and after them.
    std::vector<cuda::Event> marks = {};
    std::optional<cuda::Graph> timed = {};
  };

  std::vector<const Trace::Launch*> live_launches() const;
  std::vector<int> last_concurrent_steps() const;
  void sort_buffers(const Bindings& bindings);
  void lay_out_buffers();
  void bind(std::byte* arena);
  void allocate_apart();
  std::byte* address_in(const Bindings& bindings, int buffer) const;
  void fill_live(const Bindings& bindings, int buffer, std::byte* to) const;
  void run_on_cpu(const Bindings& bindings);
  void run_on_gpu(const Bindings& bindings);
  void copy_out(const Bindings& bindings) const;
  static Footprint footprint_of(const Step& step);
  /// False if a kernel failed and was banned. The plan is then obsolete.
  bool capture_segments();
  bool capture_timed_segments();
  void launch_segment(const Segment& segment, Collector* collector, bool is_timed);
  void upload_live_values(const Bindings& bindings);
  template <class Stream>
  void run_steps(std::span<const Step> steps, Stream stream, Collector* collector);

  Trace trace_;
  std::deque<Trace::Launch> rewritten_;  // Fused chains, and launches with live numbers.
  std::vector<Step> steps_;
  std::int64_t dropped_count_ = 0;
  std::vector<LiveNumber> live_numbers_;
  int first_live_number_ = 0;  // Among the buffers.
  std::vector<Scalar> loose_numbers_;

  // The buffers by kind. Those from outside are fixed, or else moving.
  std::vector<int> outside_, fixed_, moving_, constants_, lives_, kept_;
  std::vector<TraceRef> held_;                          // By buffer, if fixed or constant.
  std::vector<const Trace::Operand*> moving_operands_;  // Operands in moving or kept buffers.

  // The arena begins with the live values, so that one transfer sends them all.
  std::vector<std::size_t> offsets_;  // By buffer.
  std::vector<std::byte> live_values_;
  std::size_t arena_bytes_ = 0;

  std::byte* arena_ = nullptr;
  std::vector<std::byte*> addresses_;  // By buffer.
  std::vector<StorageRef> results_;    // By buffer, during a call.
  std::vector<StorageRef> apart_;      // With exact allocations, what the arena would hold.
  std::vector<Segment> segments_;
  const Trace::Launch* running_ = nullptr;
  const AnyKernel* going_on_ = nullptr;  // The latest exchange that goes on after its launch.
  ThreadChoice threads_;
};

}  // namespace reprise::detail
