// Threshold rules that find what else held a run back: other processes, a hypervisor, a container's
// quota, or swapping.
#include <fmt/format.h>

#include "explain/problems.h"

namespace reprise::detail {

std::vector<Finding> interference_problems(const Interference& seen) {
  constexpr double kLeastSeconds = 0.2;  // Linux counts a core's time in ticks of 10 ms.
  constexpr double kLostShare = 0.1;
  constexpr double kLeastOtherCores = 0.3;  // A process's own surplus threads make it wait too.
  constexpr double kFaultsASecond = 100;
  if (seen.seconds < kLeastSeconds) return {};
  const auto share_beside = [](double lost, double used) {
    return lost > 0 ? lost / (lost + used) : 0;
  };

  std::vector<Finding> findings;
  const double waiting = share_beside(seen.waiting_seconds, seen.running_seconds);
  if (const double cores = seen.others_seconds / seen.seconds;
      waiting >= kLostShare && cores >= kLeastOtherCores) {
    findings.push_back(
        {Cause::other_processes, "other processes take this run's cores",
         fmt::format("They used {:.1f} of those cores, and its threads waited for one {:.0f} % of "
                     "the time. All its other timings are inflated by that.",
                     cores, 100 * waiting),
         "Find them with top. Stop them, or keep each to cores of its own with taskset."});
  }
  if (const double stolen = share_beside(seen.stolen_seconds, seen.busy_seconds);
      stolen >= kLostShare && seen.stolen_seconds >= kLostShare * seen.seconds) {
    findings.push_back(
        {Cause::stolen_time, "the host gives this virtual machine's cores to others",
         fmt::format("{:.0f} % of their working time was stolen.", 100 * stolen),
         "Use a machine with dedicated cores. A burstable one may have spent its credit."});
  }
  if (const double throttled = share_beside(seen.throttled_seconds, seen.running_seconds);
      throttled >= kLostShare) {
    findings.push_back(
        {Cause::throttled, "the container's CPU quota stops the run",
         fmt::format("Its threads were throttled {:.0f} % of the time.", 100 * throttled),
         "Raise the quota (--cpus, or the pod's CPU limit). The loader's workers and the "
         "container's other processes count against it too."});
  }
  if (const double faults = static_cast<double>(seen.major_faults) / seen.seconds;
      faults >= kFaultsASecond && seen.swapped_bytes > 0) {
    findings.push_back(
        {Cause::swapping, "the run is swapping",
         fmt::format("{:.0f} MB of it is in swap, and it read pages back {:.0f} times a second.",
                     1e-6 * static_cast<double>(seen.swapped_bytes), faults),
         "Use a smaller batch or a smaller cache of samples, or give it more memory."});
  }
  return findings;
}

}  // namespace reprise::detail
