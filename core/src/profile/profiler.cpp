// Profiler and its scope guards, which install and drive the thread's Collector.
#include "reprise/core/profiler.h"

#include "profile/collector.h"
#include "profile/modules.h"
#include "profile/stall_timer.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/probes.h"
#include "tensor/context.h"

namespace reprise {
namespace {

using detail::context;

constexpr std::size_t kMaxTimelineSpans = 10'000'000;

void timed_synchronize(Device device) {
  detail::StallTimer timer(Stall::Kind::synchronization);
  timer.describe(fmt::format("synchronize({})", device));
  detail::cuda::synchronize(device.index());
}

}  // namespace

Profiler::Profiler(const ProfilerOptions& options) {
  if (context.collector != nullptr) {
    detail::fail("Profiler: this thread already has one. End that one first.");
  }
  if (options.warmup_steps < 0) {
    detail::fail("Profiler: warmup_steps is {}, but cannot be negative.", options.warmup_steps);
  }
  if (options.timeline_spans > kMaxTimelineSpans) {
    detail::fail("Profiler: timeline_spans is {}, but can be at most {}.", options.timeline_spans,
                 kMaxTimelineSpans);
  }
  collector_ = std::make_shared<detail::Collector>(options);
  context.collector = collector_.get();
  detail::synchronize_hook = timed_synchronize;
}

Profiler::~Profiler() {
  if (context.collector != collector_.get()) return;
  context.collector = nullptr;
  detail::synchronize_hook = nullptr;
}

Profile Profiler::profile() const { return collector_->profile(); }

void Profiler::record(std::string_view name, double value) {
  detail::refuse_in_compiled_step("Profiler::record");
  if (context.collector != nullptr) context.collector->add_point(name, value);
}

Profiler::Step::Step() {
  if (detail::Collector* collector = context.active_collector()) {
    collector_ = collector->shared_from_this();
    collector_->begin_step();
  }
}

Profiler::Step::~Step() {
  if (collector_ != nullptr) collector_->end_step();
}

Profiler::Scope::Scope(std::string_view name) : outer_(context.scope) {
  if (!context.is_observed()) return;
  context.scope =
      *outer_ == '\0' ? detail::intern(name) : detail::intern(fmt::format("{}.{}", outer_, name));
  if (detail::Collector* collector = context.active_collector()) {
    collector_ = collector->shared_from_this();
    detail::cuda::push_range(context.scope);
    start_ = collector->now();
  }
}

Profiler::Scope::~Scope() {
  if (collector_ != nullptr) {
    collector_->add_scope(context.scope, start_);
    detail::cuda::pop_range();
  }
  context.scope = outer_;
}

Profiler::Pause::Pause() {
  if (detail::Collector* collector = context.active_collector()) collector->begin_pause();
  ++context.profiler_pauses;
}

Profiler::Pause::~Pause() {
  --context.profiler_pauses;
  if (detail::Collector* collector = context.active_collector()) collector->end_pause();
}

}  // namespace reprise
