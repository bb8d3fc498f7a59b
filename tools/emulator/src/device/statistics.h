// Profiling counters for memory coalescing and shared memory bank conflicts.
#pragma once

#include <emulator/emulator.h>

#include <cstddef>

#include "device/lanes.h"

namespace reprise::emulator {

enum class Direction { load, store };

/// Adds one instruction of one warp, in which each lane accesses `size` bytes at a generic address.
void count_request(KernelStatistics& statistics, Direction direction, const Lanes& addresses,
                   LaneMask lanes, std::size_t size);

}  // namespace reprise::emulator
