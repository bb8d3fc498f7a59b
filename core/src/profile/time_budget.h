// Where a loop's time went, and the least that its kernels could have taken by the roofline model.
#pragma once

#include <string>

#include "reprise/core/detail/printable.h"
#include "reprise/core/profile.h"

namespace reprise::detail {

/// The least time in which the ceilings allow all of an op's calls.
struct Roof {
  Roof(const OpProfile& op, const Ceilings& ceilings);

  double seconds = 0;
  bool is_compute = false;
};

/// The loop's time in seconds, over all steady steps. The four parts add up to `loop`.
struct TimeBudget {
  explicit TimeBudget(const Profile& profile);

  double share(double seconds) const { return seconds / loop; }
  double milliseconds_a_step(double seconds) const { return 1e3 * seconds / steps; }
  /// How many times faster the loop would be without these seconds.
  double speedup_without(double seconds) const;

  double steps = 0;
  double launches = 0;
  double loop = 0;

  double working = 0;    ///< In kernels, beyond what an empty one takes.
  double launching = 0;  ///< The rest of the steps.
  double waiting = 0;    ///< Waiting for the loader.
  double between = 0;    ///< The rest of the loop: the user's own code.
};

/// Whether the op's kernel multiplies dense matrices, and so gains from tensor cores.
bool is_dense_product(const OpProfile& op);
/// The op name of collectives that send next to nothing, such as the one that precedes the
/// gradients.
inline constexpr const char* kWaitForRanks = "wait_for_ranks";
inline constexpr const char* kCollectiveKernel = "collective";
/// Whether the op passes data between the ranks of a job.
bool is_collective(const OpProfile& op);
/// The op's name for a report, such as "linear backward".
std::string name_of(const OpProfile& op);

}  // namespace reprise::detail
