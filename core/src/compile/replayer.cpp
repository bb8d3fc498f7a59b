// Decides for each call whether to record it, check it or replay it.
#include "reprise/core/detail/replayer.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <list>
#include <string>
#include <vector>

#include "allocator.h"
#include "compile/plan.h"
#include "compile/recorder.h"
#include "compile/tensor_visitor.h"
#include "profile/stall_timer.h"
#include "reprise/core/compile.h"
#include "reprise/core/memory.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/profiler.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {
namespace {

constexpr const char* kArgumentIsWritten = "an argument is also written to";
constexpr std::uint64_t kFirstRecheck = 4;
constexpr std::size_t kRecordingsPerPlan = 4;  // How many may wait for a second that agrees.

bool is_enabled_by_environment() {
  const char* variable = std::getenv("REPRISE_COMPILE");
  const std::string_view value = variable == nullptr ? "" : variable;
  if (value.empty() || value == "on") return true;
  if (value == "off") return false;
  fail("REPRISE_COMPILE is \"{}\": set it to on or off.", value);
}

template <class... T>
void append_bytes(std::string& key, const T&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}

/// Runs the step unrecorded, with the guarantees about its result that a replay gives.
void run_eagerly(Call& call) {
  const Tick start = next_tick();
  call.invoke(nullptr);
  TensorVisitor own([&](Tensor& x) {
    x = x.detach();
    if (x.defined() && TensorAccess::storage(x)->created < start) x = clone(x);
  });
  call.visit_result(own);
}

}  // namespace

class Replayer::Impl {
 public:
  explicit Impl(const CompileOptions& options) : options_(options) {
    if (options.max_plans < 1) {
      fail("compile: max_plans is {}, but must be at least 1.", options.max_plans);
    }
    if (!options.enabled) {
      why_off_ = "compiling is turned off";
    } else if (!is_enabled_by_environment()) {
      why_off_ = "REPRISE_COMPILE is off";
    }
  }

  void run(Call& call) {
    if (is_running_.exchange(true)) {
      fail(
          "compile: the step is already running, on another thread or by calling itself. Give "
          "each thread a compiled step of its own.");
    }
    struct Done {
      std::atomic<bool>& is_running;
      ~Done() { is_running = false; }
    } const done{is_running_};
    const Profiler::Step step;
    read_arguments(call);
    ++stats_.calls;

    if (why_off_ != nullptr) return eagerly(call, why_off_);
    if (context.checks_nan) return eagerly(call, "a NanCheck is looking at every op");
    if (context.recorder != nullptr) return eagerly(call, "it is part of another compiled step");
    Entry& entry = entry_for_key();
    ++entry.calls;
    if (entry.plan != nullptr) return replay(call, entry);
    StallTimer miss(Stall::Kind::plan_miss);
    const bool is_first = entry.recording == nullptr;
    record(call, entry);
    if (miss.is_running()) miss.describe(is_first ? what_is_new() : stats_.why_eager);
  }

  void reset() {
    entries_.clear();
    arena_ = {};
  }

  CompileStats stats() const {
    CompileStats stats = stats_;
    stats.plans = std::count_if(entries_.begin(), entries_.end(), has_plan);
    stats.arena_bytes = arena_.get() != nullptr ? arena_->bytes : 0;
    return stats;
  }

 private:
  /// What is known about calls with one key: a first recording, or a plan.
  struct Entry {
    std::string key;
    std::uint64_t calls = 0;
    std::unique_ptr<Trace> recording;
    std::unique_ptr<Plan> plan;

    Trace::Standing standing() const {
      if (plan != nullptr) return plan->trace().standing();
      return recording != nullptr ? recording->standing() : Trace::Standing::obsolete;
    }
  };

  static bool has_plan(const Entry& entry) { return entry.plan != nullptr; }

  void read_arguments(Call& call) {
    key_.clear();
    previous_shapes_.clear();
    for (const kernels::In& argument : arguments_) previous_shapes_.push_back(argument.shape);
    arguments_.clear();
    append_bytes(key_, call.signature(), context.grad_enabled, context.mode, precision(),
                 deterministic(), instruction_set(), num_threads());
    const auto add_tensor = [&](const Tensor& x) {
      append_bytes(key_, x.defined(), x.dtype(), x.device(), x.rank());
      for (int axis = 0; axis < x.rank(); ++axis) {
        append_bytes(key_, x.shape()[axis], x.strides()[axis]);
      }
      if (x.defined()) arguments_.push_back(x);
      if (!x.requires_grad()) return;
      fail(
          "compile: an argument of shape {} is part of an autograd graph, which a replay cannot "
          "extend. Pass it detached, and use track() inside the step for its gradient.",
          x.shape());
    };
    TensorVisitor visitor(add_tensor, &key_);
    call.visit_arguments(visitor);
  }

  /// Entries are kept in order of use, latest first.
  Entry& entry_for_key() {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->key != key_ || entry->standing() != Trace::Standing::applies) continue;
      entries_.splice(entries_.begin(), entries_, entry);
      return *entry;
    }
    entries_.remove_if([](const Entry& e) { return e.standing() == Trace::Standing::obsolete; });
    keep_latest(kRecordingsPerPlan * options_.max_plans, false);
    return entries_.emplace_front(Entry{.key = key_});
  }

  void keep_latest(std::size_t count, bool with_plans) {
    std::size_t seen = 0;
    entries_.remove_if([&](const Entry& e) { return has_plan(e) == with_plans && ++seen > count; });
  }

  /// How this call's arguments differ from those of the call before.
  std::string what_is_new() const {
    const auto is_same = [](const kernels::In& now, const Shape& old) { return now.shape == old; };
    const auto [now, before] = std::ranges::mismatch(arguments_, previous_shapes_, is_same);
    if (now == arguments_.end() || before == previous_shapes_.end()) {
      return "a number among the arguments, a stride, a mode or a parameter was new";
    }
    return fmt::format("tensor {} of the arguments had the new shape {}, after {}",
                       now - arguments_.begin() + 1, now->shape, *before);
  }

  void eagerly(Call& call, const char* reason) {
    stats_.why_eager = reason;
    const Expendable idle(arena_);
    run_eagerly(call);
  }

  void record(Call& call, Entry& entry) {
    // A short last batch must not need room for its own temporaries beside those of a full one.
    const Expendable idle(arena_);
    Trace trace = Recorder::record(call, Recorder::Mode::eager);
    if (entry.recording == nullptr) {
      stats_.why_eager = "it was the first call with these argument shapes, modes and tensors";
    } else if (const auto difference = first_difference(*entry.recording, trace)) {
      stats_.why_eager = "it differed from the call before: " + *difference;
    } else {
      stats_.why_eager = "it was the second recording, which made the plan";
      entry.recording = nullptr;
      entry.plan = std::make_unique<Plan>(std::move(trace));
      return keep_latest(options_.max_plans, true);
    }
    entry.recording = std::make_unique<Trace>(std::move(trace));
  }

  void recheck(Call& call, Entry& entry) {
    // The plan goes if the check throws, so that a later call records the step as it now is.
    std::unique_ptr<Plan> plan = std::move(entry.plan);
    const Trace trace = Recorder::record(call, Recorder::Mode::dry);
    if (const auto difference = first_difference(plan->trace(), trace)) {
      fail(
          "compile: the step has changed since it was recorded: {}. It captures a host variable "
          "that changed, which replays since call {} did not see. Pass that as an argument, use "
          "live_value() or assign(), or call reset() on the step after changing it.",
          *difference, entry.calls / 2);
    }
    entry.plan = std::move(plan);
  }

  void replay(Call& call, Entry& entry) {
    if (options_.recheck && entry.calls >= kFirstRecheck && std::has_single_bit(entry.calls)) {
      recheck(call, entry);
    }
    Plan& plan = *entry.plan;
    for (const kernels::In& argument : arguments_) {
      require_computed("compile", *argument.storage);
      if (!plan.writes(argument.storage)) continue;
      StallTimer miss(Stall::Kind::plan_miss);
      miss.describe(kArgumentIsWritten);
      return eagerly(call, kArgumentIsWritten);
    }
    plan.replay(call, arguments_, arena_for(plan));

    ++stats_.replays;
    stats_.launches = plan.launch_count();
    stats_.dropped_launches = plan.dropped_count();
    stats_.why_eager.clear();
    if (Collector* collector = context.active_collector()) collector->mark_replayed();
  }

  /// All plans share one arena, since only one runs at a time.
  std::byte* arena_for(const Plan& plan) {
    const Storage* arena = arena_.get();
    if (arena == nullptr || arena->device != plan.device() || arena->bytes < plan.arena_bytes()) {
      // The eager calls left the same temporaries in the cache. Keeping both would double the peak.
      arena_ = {};
      empty_cache(plan.device());
      arena_ = allocate_storage("compile", plan.arena_bytes(), plan.device());
    }
    return arena_->data;
  }

  CompileOptions options_;
  const char* why_off_ = nullptr;
  CompileStats stats_;
  std::atomic<bool> is_running_ = false;
  std::list<Entry> entries_;
  StorageRef arena_;
  // Of the call under way. They are members so that a replay reuses their memory.
  std::string key_;
  std::vector<kernels::In> arguments_;
  std::vector<Shape> previous_shapes_;
};

Replayer::Replayer(const CompileOptions& options) : impl_(std::make_unique<Impl>(options)) {}
Replayer::Replayer(Replayer&&) noexcept = default;
Replayer& Replayer::operator=(Replayer&&) noexcept = default;
Replayer::~Replayer() = default;

void Replayer::run(Call& call) { impl_->run(call); }
void Replayer::reset() { impl_->reset(); }
CompileStats Replayer::stats() const { return impl_->stats(); }

}  // namespace reprise::detail
