// Linux's counters of what keeps a process from its cores. Each function takes a `root` to put
// before every path that it reads.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace reprise::detail::system {

/// The tightest CPU quota from this process's cgroup upwards, or the largest int if there is none.
int cores_in_cgroup_quota(const std::string& root = "");

/// Running totals, in seconds. One that the system does not offer is 0.
struct Scheduling {
  struct Thread {
    double running = 0;
    double waiting = 0;  ///< Ready to run, but without a core.
  };

  std::map<std::string, Thread> threads;  ///< Those alive, by id.
  double own = 0;                         ///< Of all its threads, ended ones too.
  // Of the cores that the process may use.
  double busy = 0;
  double stolen = 0;  ///< Given by a hypervisor to other virtual machines.
  /// Stopped by a quota: the most of any cgroup from its own upwards.
  double throttled = 0;
  std::int64_t major_faults = 0;
  std::int64_t swapped_bytes = 0;  ///< Now, and so no running total.
};

Scheduling read_scheduling(const std::string& root = "");

}  // namespace reprise::detail::system
