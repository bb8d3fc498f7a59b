// Queries of Linux for cores, cgroup quotas, GPUs and thread usage, and the mapping of pages.
#include "reprise/kernels/detail/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <limits>
#include <sstream>
#include <thread>
#include <vector>

namespace reprise::detail::system {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();
constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// What follows `key` and its colon in a file of "key: value" lines.
std::string value_of(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const std::size_t start = line.find_first_not_of(" \t:", key.size());
    if (start != std::string::npos) return line.substr(start);
  }
  return {};
}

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

/// No quota is -1 in version 1, and "max" in version 2.
int cores_of_cgroup(const std::string& folder, bool is_v2) {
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

std::size_t whole_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

}  // namespace

int cores_in_cgroup_quota(const std::string& root) {
  int cores = kUnlimited;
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
      cores = std::min(cores, cores_of_cgroup(folder + group, is_v2));
      if (group.find('/') == std::string::npos) break;
    }
  }
  return cores;
}

int usable_cores() {
  cpu_set_t affinity;
  const int allowed = sched_getaffinity(0, sizeof affinity, &affinity) == 0
                          ? CPU_COUNT(&affinity)
                          : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(allowed, cores_in_cgroup_quota()));
}

std::string processor_name() {
  std::string name = value_of("/proc/cpuinfo", "model name");
  if (name.empty()) name = value_of("/proc/cpuinfo", "Model");  // Arm boards.
  if (utsname host{}; name.empty() && uname(&host) == 0) name = host.machine;
  return name;
}

bool has_gpu() {
  // A container keeps the host's numbers, so its only GPU need not be the first.
  constexpr int kMostGpus = 16;
  for (int number = 0; number < kMostGpus; ++number) {
    if (access(("/dev/nvidia" + std::to_string(number)).c_str(), F_OK) == 0) return true;
  }
  // WSL has no such devices, and lends Linux the driver of Windows.
  return access("/usr/lib/wsl/lib/libcuda.so.1", F_OK) == 0;
}

ThreadUsage thread_usage() {
  timespec time{};  // The times in rusage only advance with the scheduler's tick.
  rusage usage{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  getrusage(RUSAGE_THREAD, &usage);
  return {static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec),
          usage.ru_nvcsw};
}

void* map_pages(std::size_t bytes) {
  // Only aligned ranges get huge pages, so map more than is needed and trim both ends.
  const std::size_t wanted = whole_pages(bytes);
  void* mapped =
      mmap(nullptr, wanted + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr)
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(mapped) % kHugePage;
  std::byte* start = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + wanted, kHugePage - lead);
  madvise(start, wanted, MADV_HUGEPAGE);
  return start;
}

void unmap_pages(void* memory, std::size_t bytes) noexcept { munmap(memory, whole_pages(bytes)); }

bool sync_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool synced = fsync(file) == 0;
  const int cause = errno;
  close(file);
  errno = cause;
  return synced;
}

}  // namespace reprise::detail::system
