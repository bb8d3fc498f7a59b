// Control over the autotuner: which kernel does a job that several can do on a GPU, and what became
// of those that failed. Of these functions, a build without CUDA has only the last two.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/kernels/error.h"

namespace reprise::detail::cuda {

/// The names of the candidates for a kernel's `kName`, the default first. Empty if it has no
/// choice.
std::vector<std::string> candidate_names(std::string_view job);

/// While it lives, all threads use the named candidates untimed, in place of those that the
/// environment variable REPRISE_CUDA_KERNELS names. Where one withdraws, the first candidate that
/// does not is used, as `Prepared::variant` shows. Plans already compiled keep their kernels.
class ForceCandidates {
 public:
  /// Takes a comma-separated list, and throws on an unknown name.
  explicit ForceCandidates(std::string_view names);
  ~ForceCandidates();
  ForceCandidates(const ForceCandidates&) = delete;
  ForceCandidates& operator=(const ForceCandidates&) = delete;

 private:
  std::vector<std::string> previous_;
};

/// Forgets every decision and every fault, so that each shape is tuned again.
void reset_tuner();

/// Whether a candidate's fault throws from the op, rather than drop the candidate. It starts as
/// REPRISE_CUDA_STRICT says. Returns the setting before.
bool set_strict(bool strict);

/// Ends a capture in which a chosen candidate failed. Outside captures, another takes over at once.
class CandidateBanned : public Error {
 public:
  using Error::Error;
};

struct DroppedCandidate {
  std::string name;
  std::string reason;      ///< Why it was first dropped.
  std::int64_t times = 0;  ///< Once for each decision that went on without it.
  bool is_banned = false;  ///< It failed after it was chosen, and is not tried again.
};

std::vector<DroppedCandidate> dropped_candidates();

/// Grows with each ban. What was prepared under a lower count may hold a banned candidate.
std::int64_t ban_count();

}  // namespace reprise::detail::cuda
