// Queries of Linux for cores, GPUs and thread usage, and the mapping of pages.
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
#include <thread>

#include "proc_file.h"
#include "reprise/kernels/detail/scheduling.h"

namespace reprise::detail::system {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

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
