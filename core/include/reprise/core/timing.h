// Microbenchmarks: times a few ops by themselves, against the device's roofline.
// <reprise/reprise.h> leaves this header out.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "reprise/kernels/device.h"

namespace reprise {

struct TimingOptions {
  /// Sweeps the device's caches before each call, so that the operands come from memory.
  bool cold_cache = false;
  /// Calls go on until both of these are reached, after one to warm up.
  double min_seconds = 0.2;
  int min_calls = 5;
};

/// The time and the work of one call of the timed ops.
struct Timing {
  double seconds = 0;  ///< The median.
  double fastest_seconds = 0;
  std::int64_t calls = 0;  ///< How many calls were timed.
  // The work, as the kernels themselves count it.
  std::int64_t launches = 0;
  double flops = 0;
  double bytes = 0;
  /// The least time that the device's ceilings allow these launches, over `seconds`.
  double share_of_ceiling = 0;
  bool is_compute_bound = false;  ///< Whether arithmetic, not memory, sets most of the ceiling.
};

/// Times `ops`, which must launch on `device`: by the clock on the CPU, and by events on a GPU. A
/// profiler sees none of it.
Timing time_ops(Device device, const std::function<void()>& ops, const TimingOptions& options = {});

/// The timing as one line of text.
std::string to_string(const Timing& timing);

}  // namespace reprise
