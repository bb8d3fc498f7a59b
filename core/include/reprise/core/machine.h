// The hardware and build that a run uses, and the device's measured roofline ceilings.
#pragma once

#include <string>

#include "reprise/kernels/device.h"

namespace reprise {

/// What a run on one device really uses, and what else it takes to judge or compare it.
struct Machine {
  std::string device;                ///< As `to_string(Device)` gives it.
  std::string device_name;           ///< The processor's or the GPU's model.
  std::string instruction_set;       ///< "AVX-512", say, or for a GPU "sm_86".
  std::string best_instruction_set;  ///< The best that the device supports.
  int threads = 1;                   ///< The CPU's threads.
  int usable_cores = 1;
  std::string precision;   ///< Of matrix products.
  bool has_tf32 = false;   ///< Whether the device in use has TF32.
  bool has_bf16 = false;   ///< Whether it multiplies in bfloat16.
  bool has_gpu = false;    ///< Whether a GPU is installed, usable or not.
  std::string why_no_gpu;  ///< Empty on a GPU.
  std::string build_type;
  bool is_optimized = true;       ///< Whether the library was compiled with optimisation.
  std::string version, compiler;  ///< Of the library.
  std::string commit;             ///< For the program to fill in.
};

Machine machine(Device device);

/// The measured limits of a device, at the current thread count, instruction set and precision.
struct Ceilings {
  double flops_per_second = 0;       ///< Of multiply-adds in registers.
  double tf32_flops_per_second = 0;  ///< Of a large product. 0 unless TF32 is in use.
  double memory_bytes_per_second = 0;
  double cache_bytes_per_second = 0;
  double launch_seconds = 0;         ///< What a kernel with next to no work takes.
  double bf16_flops_per_second = 0;  ///< Of a large product. 0 unless bfloat16 is in use.

  /// The least time that one launch of this much arithmetic could take.
  double compute_seconds(double flops) const;
  /// The least time that one launch with this much memory traffic could take. Up to 8 MB count as
  /// coming from the cache.
  double memory_seconds(double bytes) const;
};

/// The first call for each device and settings takes about 0.2 s and 128 MB. Later ones are free.
Ceilings measure_ceilings(Device device);

}  // namespace reprise
