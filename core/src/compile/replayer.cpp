// Traces each call of a step, replays the plan that fits it, and makes plans of what repeats.
#include "reprise/core/detail/replayer.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>
#include <string>
#include <vector>

#include "compile/plan.h"
#include "compile/recorder.h"
#include "compile/results.h"
#include "compile/shortcut.h"
#include "compile/tensor_visitor.h"
#include "profile/stall_timer.h"
#include "reprise/core/compile.h"
#include "reprise/core/memory.h"
#include "reprise/core/profiler.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/tuner.h"
#include "reprise/kernels/settings.h"
#include "tensor/allocator.h"

namespace reprise::detail {
namespace {

constexpr std::size_t kRecordingsPerPlan = 4;  // Recordings that may wait for a second that agrees.
/// A tensor that is replaced after this many replays is not one that keeps changing.
constexpr std::int64_t kReplaysToSettle = 16;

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
    if (x.defined()) x = as_result(x, TensorAccess::storage(x)->created > start, start);
  });
  call.visit_result(own);
}

}  // namespace

class Replayer::Impl {
 public:
  explicit Impl(const CompileOptions& options)
      : options_(options), recorder_(options.assume_static) {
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
    ++stats_.calls;

    if (why_off_ != nullptr) return eagerly(call, why_off_);
    if (context.checks_nan) return eagerly(call, "a NanCheck is looking at every op");
    if (context.recorder != nullptr) return eagerly(call, "it is part of another compiled step");
    catch_up_with_step();
    read_arguments(call);
    if (!options_.assume_static || !take_shortcut(call)) trace(call);
  }

  void reset() {
    if (is_running_) fail("compile: reset() was called while the step is running. Call it after.");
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
  /// A trace that has been seen once, or a plan.
  struct Entry {
    const Trace& trace() const { return plan != nullptr ? plan->trace() : recording; }

    std::string key;  ///< The key of the call that made the entry.
    Trace recording;
    std::unique_ptr<Plan> plan;
    std::unique_ptr<Shortcut> shortcut;
    std::int64_t replays = 0;
  };
  using Entries = std::list<Entry>;  // In order of use, latest first.

  static bool has_plan(const Entry& entry) { return entry.plan != nullptr; }

  /// The key tells calls apart as far as that is possible without their traces.
  void read_arguments(Call& call) {
    has_argument_in_graph_ = false;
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
      if (!x.defined()) return;
      require_computed("compile", *TensorAccess::storage(x));
      arguments_.push_back(x);
      has_argument_in_graph_ = has_argument_in_graph_ || x.requires_grad();
      append_bytes(key_, TensorAccess::from_gradient(x));
    };
    TensorVisitor visitor(add_tensor, &key_);
    call.visit_arguments(visitor);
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
      return "a number among the arguments, a stride or a mode was new";
    }
    return fmt::format("tensor {} of the arguments had the new shape {}, after {}",
                       now - arguments_.begin() + 1, now->shape, *before);
  }

  void eagerly(Call& call, const char* reason) {
    stats_.why_eager = reason;
    const ReleaseOnOutOfMemory idle(arena_);
    run_eagerly(call);
  }

  bool take_shortcut(Call& call) {
    if (has_argument_in_graph_) return false;
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->shortcut == nullptr || entry->key != key_) continue;
      Plan& plan = *entry->plan;
      if (plan.is_obsolete() || entry->shortcut->standing() != Shortcut::Standing::applies)
        continue;
      if (plan.needs_memory_in_place(entry->shortcut->bind(arguments_))) return false;
      entry->shortcut->replay(call, plan, arena_for(plan));
      note_replay(entry);
      return true;
    }
    entries_.remove_if([](const Entry& entry) {
      return entry.shortcut != nullptr &&
             entry.shortcut->standing() == Shortcut::Standing::obsolete;
    });
    return false;
  }

  void trace(Call& call) {
    struct Release {
      Recorder& recorder;
      ~Release() { recorder.release(); }
    } const release{recorder_};
    StallTimer miss(Stall::Kind::plan_miss);
    Collector* collector = context.active_collector();
    const double start = collector != nullptr ? collector->now() : 0;

    const auto entry = trace_for_plan(call);
    if (entry != entries_.end()) {
      if (collector != nullptr && collector == context.active_collector() && is_steady(*entry)) {
        collector->add_trace(collector->now() - start);
      }
      if (replay(entry)) return;
    }
    {
      const ReleaseOnOutOfMemory idle(arena_);
      recorder_.catch_up();
      learn(call);
    }
    miss.describe(stats_.why_eager);
  }

  /// Runs the step's C++, and finds the plan for the launches that it deferred, if there is one.
  Entries::iterator trace_for_plan(Call& call) {
    plans_.clear();
    const std::int64_t bans = cuda::ban_count();
    for (const Entry& entry : entries_) {
      if (has_plan(entry) && entry.trace().bans == bans) plans_.push_back(&entry.trace());
    }
    // A short last batch must not need room for its own temporaries beside those of a full one.
    const ReleaseOnOutOfMemory idle(arena_);
    recorder_.trace(call, plans_);
    return std::ranges::find_if(entries_, [&](const Entry& entry) {
      return has_plan(entry) && entry.trace().bans == bans &&
             recorder_.has_deferred(entry.trace()) && entry.plan->fits(recorder_.bindings()) &&
             !entry.plan->needs_memory_in_place(recorder_.bindings());
    });
  }

  /// False, with nothing done, if there is no room for the arena. The launches may yet fit one by
  /// one.
  bool replay(Entries::iterator entry) {
    Plan& plan = *entry->plan;
    std::byte* arena = nullptr;
    try {
      arena = arena_for(plan);
    } catch (const OutOfMemory&) {
      return false;
    }
    plan.replay(recorder_.bindings(), recorder_.lives(), arena);
    for (const int i : plan.kept_buffers()) recorder_.deliver(i, plan.take_result(i));
    note_replay(entry);
    return true;
  }

  void note_replay(Entries::iterator entry) {
    entries_.splice(entries_.begin(), entries_, entry);
    ++entry->replays;
    ++stats_.replays;
    stats_.launches = entry->plan->launch_count();
    stats_.dropped_launches = entry->plan->dropped_count();
    stats_.why_eager.clear();
    if (Collector* collector = context.active_collector()) collector->mark_replayed();
  }

  /// Whether `assume_static` would have skipped the trace, and so far without harm.
  bool is_steady(const Entry& entry) const {
    return !options_.assume_static && !has_varied_ && entry.shortcut != nullptr;
  }

  /// Remembers a call that ran eagerly, as a plan if it repeats an earlier one.
  void learn(Call& call) {
    std::optional<Trace> trace = recorder_.take_trace();
    if (!trace) {
      has_varied_ = true;
      stats_.why_eager = "it changed a setting, caught an op's error or used a second device";
      return;
    }
    const auto is_alike = [&](const Entry& entry) { return entry.trace().tape == trace->tape; };
    const auto can_replay = [&](const Entry& entry) {
      return has_plan(entry) && !entry.plan->is_obsolete() && is_alike(entry) &&
             entry.plan->fits(recorder_.bindings());
    };
    if (std::ranges::any_of(entries_, can_replay)) {
      stats_.why_eager =
          "it wrote to an argument's memory, had no room for its arena, or needed a result at once";
      return;
    }
    const auto last_with_key = std::ranges::find(entries_, key_, &Entry::key);
    auto earlier = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return !has_plan(entry) && is_alike(entry); });
    if (earlier == entries_.end()) earlier = std::ranges::find_if(entries_, is_alike);
    has_varied_ = has_varied_ || (last_with_key != entries_.end() && has_plan(*last_with_key));

    Entry entry{.key = key_};
    if (earlier != entries_.end() &&
        trace->learn_from(earlier->trace(), earlier->replays >= kReplaysToSettle)) {
      stats_.why_eager = "it was the second recording, which made the plan";
      if (earlier == last_with_key && !trace->has_changed && !has_argument_in_graph_) {
        entry.shortcut = Shortcut::make(call, *trace, recorder_.bindings(), recorder_.take_notes());
      }
      entries_.erase(earlier);
      entry.plan = std::make_unique<Plan>(*std::move(trace), recorder_.bindings());
    } else {
      stats_.why_eager = last_with_key == entries_.end()
                             ? "it was the first call of its kind: " + what_is_new()
                             : "it differed from the call before: " +
                                   first_difference(last_with_key->trace(), *trace);
      if (earlier != entries_.end() && !has_plan(*earlier)) entries_.erase(earlier);
      entry.recording = *std::move(trace);
    }
    entries_.remove_if([](const Entry& old) { return has_plan(old) && old.plan->is_obsolete(); });
    entries_.push_front(std::move(entry));
    keep_latest(options_.max_plans, true);
    keep_latest(kRecordingsPerPlan * options_.max_plans, false);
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
  Entries entries_;
  bool has_varied_ = false;  // Whether a call has differed from a plan with the same key.
  StorageRef arena_;
  // The state of the call under way. These are members so that a replay reuses their memory.
  Recorder recorder_;
  std::vector<const Trace*> plans_;
  bool has_argument_in_graph_ = false;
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
