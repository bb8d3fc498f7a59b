// A warp's execution state: its registers, live lanes and pending cp.async copies.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/kernel_memory.h"
#include "device/lanes.h"
#include "device/operation.h"
#include "device/program.h"

namespace reprise::emulator {

/// A cp.async that has read its source and not yet reached shared memory.
struct PendingCopy {
  Address destination;
  std::array<std::byte, 16> bytes;
  unsigned size;
  unsigned later_commits;  ///< Zero until its own group is committed.
};

/// How many threads reached a barrier, and for how many its predicate held.
struct BarrierTally {
  unsigned threads = 0;
  unsigned votes = 0;
};

/// What the instructions of a warp act on.
struct Warp {
  Operation& operation;
  KernelMemory& memory;
  Lanes* registers;
  unsigned first_thread;
  LaneMask live = 0;  ///< The lanes that exist and have not exited.
  BarrierTally tally = {};
  std::array<std::vector<PendingCopy>, kWarpSize> pending_copies = {};

  Lanes& operator[](Slot slot) const { return registers[slot]; }
};

}  // namespace reprise::emulator
