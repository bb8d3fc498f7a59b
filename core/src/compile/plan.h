#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "compile/branches.h"
#include "compile/trace.h"
#include "profile/collector.h"
#include "reprise/core/detail/replayer.h"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail {

/// A trace made ready to replay: dead launches dropped, on the CPU chains of element-wise ones
/// fused, and temporaries packed into an arena.
///
/// The CPU reads arguments and writes results where they lie, by changing the kernels' pointers on
/// each call. A CUDA Graph's pointers are fixed, so there they are copied through the arena. An
/// exchange with other ranks runs between two graphs, and within one, independent launches run on
/// parallel branches.
class Plan {
 public:
  explicit Plan(Trace trace);

  const Trace& trace() const { return trace_; }
  Device device() const { return trace_.device.value_or(Device::cpu()); }
  std::size_t arena_bytes() const { return arena_bytes_; }
  std::int64_t launch_count() const { return static_cast<std::int64_t>(steps_.size()); }
  std::int64_t dropped_count() const { return dropped_count_; }

  /// Whether the step changes this memory, which then cannot also be an argument of a replay.
  bool writes(const Storage* storage) const;

  /// Performs the step and gives `call` its result. `arguments` are its defined tensors.
  void replay(Call& call, std::span<const kernels::In> arguments, std::byte* arena);

 private:
  struct Step {
    const Trace::Launch* launch;
    LaunchInfo info;
    std::size_t scratch_offset = 0;
    std::byte* scratch = nullptr;
  };

  /// Steps in a row, as one CUDA Graph unless they are an exchange.
  struct Segment {
    std::span<const Step> steps;
    std::optional<cuda::Graph> graph;
  };

  std::vector<const Trace::Launch*> live_launches() const;
  std::vector<int> last_concurrent_steps() const;
  void lay_out_buffers();
  void bind(std::byte* arena);
  void allocate_apart();
  void run_on_cpu(std::span<const kernels::In> arguments);
  void run_on_gpu(std::span<const kernels::In> arguments);
  static Footprint footprint_of(const Step& step);
  /// False if a kernel failed and was banned. The plan is then obsolete.
  bool capture_segments();
  template <class Stream>
  void run_steps(std::span<const Step> steps, Stream stream, Collector* collector) const;

  Trace trace_;
  std::deque<Trace::Launch> chains_;
  std::vector<Step> steps_;
  std::int64_t dropped_count_ = 0;
  std::vector<int> argument_buffers_;  // Those that are read.
  std::vector<int> result_buffers_;
  std::vector<Storage*> written_;
  std::vector<const Trace::Operand*> moving_operands_;  // Those in arguments and results.

  // The arena begins with the live values, so that one transfer sends them all.
  std::vector<std::size_t> offsets_;  // By buffer.
  std::vector<std::byte> live_values_;
  std::size_t arena_bytes_ = 0;

  std::byte* arena_ = nullptr;
  std::vector<std::byte*> addresses_;  // By buffer.
  std::vector<StorageRef> results_;    // By buffer, during a call.
  std::vector<StorageRef> apart_;      // With exact allocations, what the arena would hold.
  std::vector<Segment> segments_;
  Tick known_to_ = 0;  // The collector that has been shown the parameters.
};

}  // namespace reprise::detail
