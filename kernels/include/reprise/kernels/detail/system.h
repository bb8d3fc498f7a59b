// Calls to the operating system, apart from opening NVIDIA's libraries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace reprise::detail::system {

/// The cores in this process's affinity mask, capped by its container's CPU quota.
int usable_cores();

std::string processor_name();
/// Whether an NVIDIA GPU is installed, whatever CUDA makes of it.
bool has_gpu();

/// What the calling thread has done since it began.
struct ThreadUsage {
  double cpu_seconds = 0;
  std::int64_t sleeps = 0;  ///< How often it gave up its core unasked, as for a read or a lock.
};

ThreadUsage thread_usage();

/// Fresh page-aligned memory, on huge pages where the system offers them, or null.
void* map_pages(std::size_t bytes);
void unmap_pages(void* memory, std::size_t bytes) noexcept;

/// Forces a written file to disk. False on failure, with errno set.
bool sync_file(const std::string& path);

}  // namespace reprise::detail::system
