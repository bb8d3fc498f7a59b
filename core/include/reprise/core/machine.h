// What a run uses, and how fast that can go.
#pragma once

#include <string>

#include "reprise/kernels/device.h"

namespace reprise {

/// The environment, with what else it takes to judge or compare a run.
struct Machine : Environment {
  int usable_cores = 1;
  std::string best_instruction_set;  ///< That the device supports.
  bool has_gpu = false;              ///< Whether one is installed, usable or not.
  bool has_tf32 = false;             ///< Whether the device in use has.
  bool is_optimized = true;          ///< Whether the library was compiled with optimisation.
  std::string version, compiler;     ///< Of the library.
  std::string commit;                ///< For the program to fill in.
};

Machine machine(Device device);

/// The measured limits of a device, at the current thread count, instruction set and precision.
struct Ceilings {
  double flops_per_second = 0;       ///< Of multiply-adds in registers.
  double tf32_flops_per_second = 0;  ///< Of a large product. 0 unless TF32 is in use.
  double memory_bytes_per_second = 0;
  double cache_bytes_per_second = 0;
  double launch_seconds = 0;  ///< What a kernel with next to no work takes.

  /// The least time that one launch of this much arithmetic could take.
  double compute_seconds(double flops) const;
  /// Likewise for its traffic. Up to 8 MB count as coming from the cache.
  double memory_seconds(double bytes) const;
};

/// The first call for each device and settings takes about 0.2 s and 128 MB. Later ones are free.
Ceilings measure_ceilings(Device device);

}  // namespace reprise
