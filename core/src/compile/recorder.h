// Lazy tracing with guards. A call's launches are flattened into a tape as they arrive. While the
// tape agrees with a plan's, the launches are only deferred: tensors are placeholders, and no
// kernel is copied. At the first difference the recorder catches up, by running copies of the
// plan's launches on this call's tensors and numbers. The rest of the call then runs eagerly, and
// is recorded.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compile/shortcut.h"
#include "compile/trace.h"
#include "reprise/core/detail/replayer.h"
#include "reprise/kernels/settings.h"
#include "tensor/allocator.h"
#include "tensor/context.h"

namespace reprise::detail {

/// The settings of the process that a launch depends on. Its precision is one of its numbers.
struct Settings {
  static Settings current() {
    return {reprise::deterministic(), reprise::instruction_set(), num_threads()};
  }
  friend bool operator==(const Settings&, const Settings&) = default;

  bool deterministic;
  InstructionSet instruction_set;
  int threads;
};

/// Traces the calls of one step, reusing its memory. Allocation and `launch` report to it through
/// the thread's context.
class Recorder {
 public:
  explicit Recorder(bool is_static) : is_static_(is_static) {}

  bool is_static() const { return is_static_; }

  // For the replayer.

  /// Runs the step's C++, following `plans`, likeliest first. If that throws, the launches before
  /// have run. Whatever happens, `release` ends the call.
  void trace(Call& call, std::span<const Trace* const> plans);
  void release() noexcept;

  const Bindings& bindings() const { return bindings_; }
  const LiveValues& lives() const { return notes_.lives; }
  /// Whether nothing has run yet, and the whole call had this plan's tape.
  bool has_deferred(const Trace& plan) const;
  /// Gives a kept tensor what a plan computed for it.
  void deliver(int buffer, StorageRef result);
  /// Runs the deferred launches, and defers no more in this call.
  void catch_up();
  /// The call's trace, to be taken after `catch_up`. Nothing if the call cannot be repeated by a
  /// plan.
  std::optional<Trace> take_trace();
  Shortcut::Notes take_notes() { return std::exchange(notes_, {}); }

  // For ops.

  StorageRef allocate(const char* op, std::size_t bytes, Device device);
  void mark_constant(Storage& storage, const void* contents);
  void fill_live(Storage& storage, LiveSource source);
  void depend_on(const std::shared_ptr<Cell>& cell) {
    if (is_static_) notes_.depend_on(cell);
  }
  /// Puts a launch on the tape. If it is not deferred, the caller runs it and calls `add_launch`.
  bool defers(const LaunchSite& site, AnyKernel& kernel);
  void add_launch(const LaunchSite& site, const AnyKernel& kernel, Device device,
                  const kernels::Prepared& prepared);

 private:
  class Flattener;
  class Lister;

  Word* extend_tape(std::size_t words);
  bool continues(const Trace& plan) const;
  bool follow();
  void check_call();

  StorageRef placeholder(std::size_t bytes, Device device);
  int add_buffer(TraceRef storage, Origin origin, std::byte* anchor = nullptr);
  bool is_listed(const Storage& storage) const;
  int captured_buffer(const kernels::View& view);
  int buffer_of(const kernels::View& view);
  std::ptrdiff_t offset_of(const kernels::View& view, int buffer) const;
  std::byte* mark_from_host(Storage& storage, Origin origin);
  void put_view(const kernels::View& view, Access access);
  void put_elementwise(const Elementwise& kernel);

  Tensor stand_in_for(const Tensor& argument);
  void close_tape(Call& call);
  bool is_kept(std::size_t buffer) const;
  void stop_holding(std::size_t buffer);
  void run_deferred(const Trace& plan);

  bool is_static_;
  std::span<const Trace* const> plans_;
  const Trace* followed_ = nullptr;  // Null once launches are no longer deferred.
  std::size_t checked_ = 0;          // The words of the followed tape that this call has matched.
  std::size_t deferred_ = 0;         // How many launches have been deferred.
  Settings settings_ = {};
  bool is_in_launch_ = false;  // Still set after a launch that threw.
  bool is_repeatable_ = true;

  std::vector<Word> tape_;  // What follows the checked words. Only `tape_size_` of it counts.
  std::size_t tape_size_ = 0;
  Bindings bindings_;
  std::vector<int> captured_;  // A hash table of buffers, by identity.
  std::size_t captured_count_ = 0;
  std::vector<std::pair<const kernels::View*, Access>> accesses_;  // Of the launch under way.
  std::vector<StorageRef> placeholders_;                           // Spare, for reuse.
  Shortcut::Notes notes_;

  // Only for launches that run.
  Trace trace_;
  std::vector<std::weak_ptr<Storage*>> witnesses_;  // By buffer.
};

/// Runs the step's deferred launches. Call it before anything that an `Unrecorded` lets really
/// happen in the middle of a step.
inline void catch_up_with_step() {
  if (context.hidden_recorder != nullptr) context.hidden_recorder->catch_up();
}

[[noreturn]] void fail_not_computed(const char* op);

inline void require_computed(const char* op, const Storage& storage) {
  if (!is_computed(storage)) fail_not_computed(op);
}

}  // namespace reprise::detail
