// Threshold rules that find what else held a run back: other processes, a hypervisor, a container's
// quota, swapping, or a GPU's throttling.
#include <fmt/format.h>

#include <algorithm>

#include "explain/problems.h"

namespace reprise::detail {

namespace {

std::vector<Finding> gpu_problems(const Interference& seen) {
  // A data-centre GPU under full load gives up some of its boost to the power cap by design.
  constexpr double kLostClock = 0.25;
  std::vector<Finding> findings;
  if (seen.gpu_other_processes > 0) {
    findings.push_back(
        {Cause::shared_gpu, "other processes use this run's GPU",
         fmt::format("NVML lists {} beside this one. Whenever they compute, its kernels wait.",
                     seen.gpu_other_processes),
         "Find them with nvidia-smi. Stop them, or choose a free GPU with CUDA_VISIBLE_DEVICES."});
  }
  if (const double lost = seen.gpu_clock_lost_to_power + seen.gpu_clock_lost_to_heat;
      lost >= kLostClock) {
    const bool is_hot = seen.gpu_clock_lost_to_heat > seen.gpu_clock_lost_to_power;
    findings.push_back(
        {Cause::gpu_throttled,
         is_hot ? "heat slows the GPU's clock" : "the power limit slows the GPU's clock",
         fmt::format("It ran {:.0f} % below its highest rate.", 100 * lost),
         is_hot ? "Check its fans and airflow: nvidia-smi -q -d TEMPERATURE shows the limits."
                : "See its limit with nvidia-smi -q -d POWER, and raise that if the supply allows.",
         1 / std::max(1 - lost, 0.01)});
  }
  return findings;
}

}  // namespace

std::vector<Finding> interference_problems(const Interference& seen) {
  constexpr double kLeastSeconds = 0.2;  // Linux counts a core's time in ticks of 10 ms.
  constexpr double kLostShare = 0.1;
  constexpr double kLeastOtherCores = 0.3;  // A process's own surplus threads make it wait too.
  constexpr double kFaultsASecond = 100;
  const auto share_beside = [](double lost, double used) {
    return lost > 0 ? lost / (lost + used) : 0;
  };

  std::vector<Finding> findings = gpu_problems(seen);
  if (seen.seconds < kLeastSeconds) return findings;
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
