// An op's roofline bound, the split of a loop's time, and speed-ups by Amdahl's law.
#include "profile/time_budget.h"

#include <fmt/format.h>

#include <algorithm>

namespace reprise::detail {

Roof::Roof(const OpProfile& op, const Ceilings& ceilings) {
  if (op.calls == 0) return;
  const auto calls = static_cast<double>(op.calls);
  const double computing = ceilings.compute_seconds(op.flops);
  // Whether the traffic comes from the cache depends on the memory that it touches.
  const double distinct = std::max(1.0, (op.bytes - op.repeated_bytes) / calls);
  const double moving = op.bytes / distinct * ceilings.memory_seconds(distinct);
  seconds = std::max(computing, moving);
  is_compute = computing > moving;
}

TimeBudget::TimeBudget(const Profile& profile)
    : steps(static_cast<double>(profile.steps)), loop(profile.loop_seconds) {
  const double empty_kernel = profile.ceilings ? profile.ceilings->launch_seconds : 0;
  double in_kernels = 0;
  for (const OpProfile& op : profile.ops) {
    launches += static_cast<double>(op.calls);
    in_kernels += std::max(0.0, op.seconds - static_cast<double>(op.calls) * empty_kernel);
  }
  const double in_steps = profile.step_seconds - profile.loader.wait_in_steps_seconds;
  waiting = std::min(profile.loader.wait_seconds, loop);
  // Kernels may also run between steps.
  working = std::min(in_kernels, loop - waiting);
  launching = std::min(std::max(0.0, in_steps - working), loop - waiting - working);
  between = loop - waiting - working - launching;
}

double TimeBudget::speedup_without(double seconds) const {
  constexpr double kLeastRemainder = 1e-3;
  return 1 / std::max(1 - share(seconds), kLeastRemainder);
}

bool is_dense_product(const OpProfile& op) {
  const std::string_view kernel = op.kernel;
  return kernel.starts_with("gemm") || kernel.starts_with("conv") || kernel.starts_with("lstm") ||
         kernel.starts_with("attention");
}

bool is_collective(const OpProfile& op) { return op.kernel.starts_with(kCollectiveKernel); }

std::string name_of(const OpProfile& op) {
  return printable(op.op) + (op.backward ? " backward" : "");
}

}  // namespace reprise::detail
