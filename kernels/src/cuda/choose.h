// Choosing among the candidates for a job, in `prepare`.
//
// The first candidate that does not withdraw is the default. It is taken as it is in deterministic
// mode. Otherwise the first launch in each bucket of shapes races the candidates, and the winner
// serves the whole bucket.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cuda/race.h"
#include "cuda/routine.h"
#include "cuda/signature.h"

namespace reprise::detail::cuda {

struct CandidateTraits {
  const char* name;
  bool repeats;  ///< Whether it gives the same bits every time.
};

template <class Kernel>
struct Candidate : CandidateTraits {
  Offer<Kernel> (*offer)(const Kernel&, const CudaStream&);
};

std::vector<std::string> names_of(const auto& candidates) {
  std::vector<std::string> names;
  for (const CandidateTraits& candidate : candidates) names.emplace_back(candidate.name);
  return names;
}

/// One launch's choice, with the kernel's type erased.
struct Question {
  Signature exact, bucket;
  std::vector<CandidateTraits> candidates;
  /// What the candidate at a place would do, or nothing if it withdraws.
  std::function<std::optional<Prepared>(std::size_t)> offer;
  /// The place of the fastest of these offers, or nothing if they could not be raced.
  std::function<std::optional<std::size_t>(std::span<const Prepared>)> race;
};

std::optional<Prepared> recall(const Signature& exact);
/// Decides, and remembers the decision.
Prepared decide(const Question& question);

/// Runs what `choose` chose.
template <class Kernel>
void run_chosen(const Kernel& kernel, CudaStream& stream) {
  static_cast<const Routine<Kernel>*>(stream.state)->run(kernel, stream);
}

/// A job that is not a plain sum of products says how far its candidates may differ. See `Race`.
template <class Kernel>
float tolerance_of([[maybe_unused]] const Kernel& kernel) {
  if constexpr (requires { kernel.tolerance(); }) return kernel.tolerance();
  return 0;
}

/// The last candidate must repeat and never withdraw. A sum of products whose candidates round on
/// the way gives a `leeway`: see `Race`.
template <class Kernel>
Prepared choose(const Kernel& kernel, const CudaStream& stream,
                std::type_identity_t<std::span<const Candidate<Kernel>>> candidates,
                float leeway = 0) {
  const Signature exact(kernel, stream.device, Signature::Detail::exact);
  if (std::optional<Prepared> known = recall(exact)) return *std::move(known);

  const auto offer = [&](std::size_t place) -> std::optional<Prepared> {
    Offer<Kernel> routine = candidates[place].offer(kernel, stream);
    if (!routine) return std::nullopt;
    return Prepared{routine->scratch_bytes, candidates[place].name,
                    std::make_shared<const Routine<Kernel>>(*std::move(routine))};
  };
  const auto race = [&](std::span<const Prepared> offers) {
    Race track(stream, tolerance_of(kernel), leeway);
    Kernel rehearsal = kernel;
    for_each_leaf(rehearsal, [&]<class Field>(FieldName name, Field& field) {
      if constexpr (std::is_base_of_v<View, Field>) track.stand_in(name.text(), field);
    });
    return track.fastest(offers, [&](CudaStream& lane) { run_chosen(rehearsal, lane); });
  };
  return decide({exact,
                 Signature(kernel, stream.device, Signature::Detail::bucket),
                 {candidates.begin(), candidates.end()},
                 offer,
                 race});
}

}  // namespace reprise::detail::cuda
