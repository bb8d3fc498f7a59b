// The emulated streaming multiprocessor (SM), which executes a kernel launch's grid.
#pragma once

#include <emulator/emulator.h>

#include <cstddef>
#include <vector>

#include "device/lanes.h"
#include "device/memory.h"
#include "device/operation.h"
#include "device/program.h"

namespace reprise::emulator {

struct Launch {
  const Program* program;
  Dim3 grid;
  Dim3 block;
  std::size_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
};

/// Runs kernels a block at a time, and keeps the register file and shared memory between launches.
class Multiprocessor {
 public:
  /// `statistics` may be null.
  void run(const Launch& launch, int architecture, Operation& operation,
           KernelStatistics* statistics);

 private:
  static constexpr std::size_t kSharedBytes = std::size_t{256} << 10;  // More than any model has.

  std::vector<Lanes> registers_;
  Region shared_{MemoryKind::shared, kSharedBytes};
};

}  // namespace reprise::emulator
