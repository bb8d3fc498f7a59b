// The hardware limits of the GPU models that can be emulated.
#pragma once

#include <emulator/emulator.h>

#include <cstddef>

#include "device/program.h"

namespace reprise::emulator {

// Limits that all models share.
inline constexpr Dim3 kMaxBlock = {1024, 1024, 64};
inline constexpr Dim3 kMaxGrid = {0x7fffffff, 65535, 65535};
inline constexpr int kDefaultSharedBytes = 48 << 10;

/// The limits of a typical card of one architecture.
struct Model {
  int architecture;
  int multiprocessors;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int shared_bytes_per_multiprocessor;
  int shared_bytes_per_block;  ///< For a kernel that opts in.
  int l2_bytes;
  int clock_khz;
  int memory_clock_khz;
  int memory_bus_bits;
};

/// Throws std::invalid_argument for an architecture that has no model.
const Model& model_of(int architecture);

/// Reads REPRISE_EMULATED_GPU, _DEVICES and _MEMORY_MB. A bad value ends the process.
Machine machine_from_environment();

}  // namespace reprise::emulator
