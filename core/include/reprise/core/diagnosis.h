// Bottleneck analysis of a profile: why a run is as fast as it is, and what would make it faster.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "reprise/core/profile.h"

namespace reprise {

enum class Cause : std::uint8_t {
  // Problems.
  wrong_device,
  debug_build,
  no_simd,
  too_many_threads,
  sparse_too_dense,
  starving_loader,
  plan_misses,
  host_reads,
  launch_bound,
  float32_products,
  host_code,
  communication,
  dropped_kernel,
  other_processes,
  stolen_time,
  throttled,
  swapping,
  shared_gpu,
  gpu_throttled,
  slow_kernel,
  huge_loss,
  emptied_layer,
  // What bounds the kernels.
  compute_bound,
  memory_bound,
  below_ceiling,  ///< The kernels reach less than half of what the ceilings allow.
  unmeasured,     ///< There were too few steps, or no ceilings.
};

/// The enumerator's name.
std::string to_string(Cause cause);

struct Finding {
  Cause cause = Cause::unmeasured;
  std::string verdict;
  std::string evidence;
  std::string remedy;
  /// The most times faster that the remedy could make the loop, where this run can tell.
  std::optional<double> max_speedup;
};

struct Diagnosis {
  /// Faults of the model, the set-up and the machine come first, and then the largest gain.
  std::vector<Finding> problems;
  /// What limits the kernels themselves.
  Finding bound;
  /// Whether a larger batch would train more samples a second, and if not, why.
  std::string larger_batch;
  /// What bfloat16 would gain. Empty unless products dominate, and the device has it unused.
  std::string in_bf16;

  /// The first problem, or else the bound.
  const Finding& verdict() const { return problems.empty() ? bound : problems.front(); }
  /// A few lines of at most 80 columns: the first problem in full, and the other verdicts.
  std::string brief() const;
};

/// Judges by the profile alone, so a saved one gives the same answer on any machine.
Diagnosis diagnose(const Profile& profile);

std::string to_string(const Diagnosis& diagnosis);
std::ostream& operator<<(std::ostream& out, const Diagnosis& diagnosis);

}  // namespace reprise
