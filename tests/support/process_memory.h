#pragma once

#include <unistd.h>

#include <cstdint>
#include <fstream>

namespace reprise::test {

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
