// Statistics and control of the caching allocator. Tensors take their memory from its cache, so
// that a steady training loop never asks the system.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reprise/kernels/device.h"

namespace reprise {

struct MemoryStats {
  std::size_t in_use_bytes = 0;
  std::size_t cached_bytes = 0;  ///< Free, and kept for reuse.
  std::size_t peak_in_use_bytes = 0;
  std::int64_t system_allocations = 0;  ///< How often the cache has had to ask for memory.
};

MemoryStats memory_stats(Device device = Device::cpu());

/// Gives the cached memory back to the system.
void empty_cache(Device device = Device::cpu());

}  // namespace reprise
