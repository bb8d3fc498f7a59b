// `time_ops`: the median time of repeated calls, compared with the roofline.
#include "reprise/core/timing.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "profile/collector.h"
#include "profile/test_bed.h"
#include "profile/time_budget.h"
#include "reprise/core/detail/statistics.h"
#include "reprise/kernels/detail/fail.h"
#include "tensor/context.h"

namespace reprise {
namespace {

using detail::context;

constexpr std::size_t kMostCalls = 1'000'000;

/// Calls `ops` once under a profiler of its own, to learn what they launch.
Profile launches_of(const std::function<void()>& ops) {
  const auto collector =
      std::make_shared<detail::Collector>(ProfilerOptions{.warmup_steps = 0, .timeline_spans = 0});
  const detail::ScopedValue own(context.collector, collector.get());
  const detail::ScopedValue running(context.profiler_pauses, 0);
  ops();
  return collector->profile();
}

std::vector<double> time_calls(Device device, const std::function<void()>& ops,
                               const TimingOptions& options) {
  using Clock = std::chrono::steady_clock;
  std::optional<detail::ProbeBuffer> evictor;
  if (options.cold_cache) evictor = detail::beyond_caches(device);
  std::vector<double> seconds;
  const auto end = Clock::now() + std::chrono::duration<double>(options.min_seconds);
  while (std::ssize(seconds) < options.min_calls ||
         (Clock::now() < end && seconds.size() < kMostCalls)) {
    if (evictor) evictor->sweep(1);
    seconds.push_back(detail::seconds_on(device, ops));
  }
  return seconds;
}

}  // namespace

Timing time_ops(Device device, const std::function<void()>& ops, const TimingOptions& options) {
  detail::refuse_in_compiled_step("time_ops");
  if (options.min_calls < 1) {
    detail::fail("time_ops: min_calls is {}, but must be at least 1.", options.min_calls);
  }
  const Profiler::Pause pause;
  Ceilings ceilings = measure_ceilings(device);
  if (options.cold_cache) ceilings.cache_bytes_per_second = ceilings.memory_bytes_per_second;
  const Profile launched = launches_of(ops);
  if (!launched.ops.empty() && launched.machine.device != to_string(device)) {
    detail::fail("time_ops: it was asked to time {}, but the ops ran on {}.", device,
                 launched.machine.device);
  }

  const std::vector<double> seconds = time_calls(device, ops, options);
  synchronize(device);
  Timing timing{.seconds = detail::median(seconds),
                .fastest_seconds = std::ranges::min(seconds),
                .calls = std::ssize(seconds)};
  double computing = 0;
  double moving = 0;
  for (const OpProfile& op : launched.ops) {
    timing.launches += op.calls;
    timing.flops += op.flops;
    timing.bytes += op.bytes;
    const detail::Roof roof(op, ceilings);
    (roof.is_compute ? computing : moving) += roof.seconds;
  }
  if (timing.seconds > 0) timing.share_of_ceiling = (computing + moving) / timing.seconds;
  timing.is_compute_bound = computing > moving;
  return timing;
}

std::string to_string(const Timing& timing) {
  return fmt::format(
      "{:.1f} us in {} launch{}, {:.1f} GFLOP/s, {:.1f} GB/s, {:.0f} % of the {} ceiling",
      1e6 * timing.seconds, timing.launches, timing.launches == 1 ? "" : "es",
      1e-9 * timing.flops / timing.seconds, 1e-9 * timing.bytes / timing.seconds,
      100 * timing.share_of_ceiling, timing.is_compute_bound ? "compute" : "memory");
}

}  // namespace reprise
