#pragma once

#include <unistd.h>

#include <cstdint>
#include <fstream>

namespace reprise::test {

// Sanitizers reserve terabytes of addresses, and end the program when they get no more.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

struct ProcessMemory {
  std::int64_t mapped_bytes, resident_bytes;
};

/// As the operating system counts it.
inline ProcessMemory process_memory() {
  std::int64_t mapped_pages = 0;
  std::int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  return {mapped_pages * page, resident_pages * page};
}

}  // namespace reprise::test
