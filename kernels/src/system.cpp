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
#include <thread>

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

/// Rounded down: a thread that the quota throttles stalls all the others.
int cores_in_quota(std::int64_t quota, std::int64_t period) {
  if (quota <= 0 || period <= 0) return kUnlimited;
  return static_cast<int>(std::clamp<std::int64_t>(quota / period, 1, kUnlimited));
}

int cgroup_v1_cores() {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  return cores_in_quota(quota, period);
}

/// The tightest quota from this process's group up to the root.
int cgroup_v2_cores() {
  int cores = kUnlimited;
  for (std::string group = value_of("/proc/self/cgroup", "0::");; group.resize(group.rfind('/'))) {
    std::int64_t quota = 0;  // "max" does not parse, which leaves no limit.
    std::int64_t period = 0;
    std::ifstream("/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period;
    cores = std::min(cores, cores_in_quota(quota, period));
    if (group.find('/') == std::string::npos) return cores;
  }
}

std::size_t whole_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

}  // namespace

int usable_cores() {
  cpu_set_t affinity;
  const int allowed = sched_getaffinity(0, sizeof affinity, &affinity) == 0
                          ? CPU_COUNT(&affinity)
                          : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min({allowed, cgroup_v1_cores(), cgroup_v2_cores()}));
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
