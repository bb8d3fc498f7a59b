// Reads cgroup quotas and the scheduler's counters from /proc and /sys.
#include "reprise/kernels/detail/scheduling.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <limits>
#include <sstream>
#include <vector>

#include "proc_file.h"

namespace reprise::detail::system {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

/// The cores are rounded down: a thread that the quota throttles stalls all the others.
int cores_in_quota(std::int64_t quota, std::int64_t period) {
  if (quota <= 0 || period <= 0) return kUnlimited;
  return static_cast<int>(std::clamp<std::int64_t>(quota / period, 1, kUnlimited));
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

bool lists_cpu(const std::string& controllers) {
  return std::ranges::count(split(controllers, ','), "cpu") > 0;
}

/// This process's group, from lines of "id:controllers:group". Version 2 lists no controllers.
std::string own_cgroup(const std::string& root, bool is_v2) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (is_v2 ? controllers.empty() : lists_cpu(controllers)) return group;
  }
  return {};
}

struct Cgroup {
  std::string folder;
  bool is_v2;
};

/// This process's group in each hierarchy that controls the CPU, and all groups above it.
std::vector<Cgroup> cpu_cgroups(const std::string& root) {
  std::vector<Cgroup> cgroups;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "id parent device top folder ... - type source options"
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && (type != "cgroup" || !lists_cpu(fields.back()))) continue;
    // A container's mount shows only the groups below its own.
    std::string group = own_cgroup(root, is_v2);
    if (fields[3] != "/")
      group.erase(0, group.starts_with(fields[3]) ? fields[3].size() : group.size());
    const std::string folder = root + fields[4];
    for (;; group.resize(group.rfind('/'))) {
      cgroups.push_back({folder + group, is_v2});
      if (group.find('/') == std::string::npos) break;
    }
  }
  return cgroups;
}

/// No quota is -1 in version 1, and "max" in version 2.
int cores_of_cgroup(const Cgroup& cgroup) {
  const auto& [folder, is_v2] = cgroup;
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return cores_in_quota(quota, period);
}

double number_of(const std::string& path, std::string_view key) {
  return std::strtod(value_of(path, key).c_str(), nullptr);
}

double throttled_seconds(const Cgroup& cgroup) {
  const std::string path = cgroup.folder + "/cpu.stat";
  return cgroup.is_v2 ? 1e-6 * number_of(path, "throttled_usec")
                      : 1e-9 * number_of(path, "throttled_time");
}

void read_threads(const std::string& root, Scheduling& found) {
  std::error_code absent;
  for (const auto& task : std::filesystem::directory_iterator(root + "/proc/self/task", absent)) {
    double running = 0;
    double waiting = 0;
    if (std::ifstream(task.path() / "schedstat") >> running >> waiting) {
      found.threads[task.path().filename()] = {1e-9 * running, 1e-9 * waiting};
    }
  }
}

void read_cores(const std::string& root, Scheduling& found) {
  cpu_set_t affinity;
  if (sched_getaffinity(0, sizeof affinity, &affinity) != 0) return;
  const auto ticks_a_second = static_cast<double>(sysconf(_SC_CLK_TCK));
  std::ifstream file(root + "/proc/stat");
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    if (line.starts_with("cpu ")) continue;  // The sum of all cores.
    std::istringstream fields(line.substr(3));
    std::size_t core = 0;
    double user = 0, nice = 0, system = 0, idle = 0, iowait = 0, irq = 0, softirq = 0, steal = 0;
    fields >> core >> user >> nice >> system >> idle >> iowait >> irq >> softirq >> steal;
    if (!CPU_ISSET(core, &affinity)) continue;
    found.busy += (user + nice + system + irq + softirq) / ticks_a_second;
    found.stolen += steal / ticks_a_second;
  }
}

}  // namespace

int cores_in_cgroup_quota(const std::string& root) {
  int cores = kUnlimited;
  for (const Cgroup& cgroup : cpu_cgroups(root)) cores = std::min(cores, cores_of_cgroup(cgroup));
  return cores;
}

Scheduling read_scheduling(const std::string& root) {
  Scheduling found;
  read_threads(root, found);
  read_cores(root, found);
  for (const Cgroup& cgroup : cpu_cgroups(root)) {
    found.throttled = std::max(found.throttled, throttled_seconds(cgroup));
  }
  found.own = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  found.major_faults = usage.ru_majflt;
  found.swapped_bytes =
      1024 * static_cast<std::int64_t>(number_of(root + "/proc/self/status", "VmSwap"));
  return found;
}

}  // namespace reprise::detail::system
