// Autotuning: choosing among the candidates for a job, in `prepare`.
//
// The first launch in each bucket of shapes benchmarks the candidates against the last, which is
// our own plainest kernel. The fastest that agrees with it serves the whole bucket. In
// deterministic mode nothing is timed, and the first that agrees serves.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cuda/runtime/faults.h"
#include "cuda/tuner/benchmark.h"
#include "cuda/tuner/routine.h"
#include "cuda/tuner/signature.h"
#include "cuda/tuner/tuner_log.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail::cuda {

/// Candidates that are algorithms of one library share a name, and stand together in their list.
struct CandidateTraits {
  const char* name;
  bool repeats;            ///< Whether it gives the same bits every time.
  bool is_vendor = false;  ///< Whether it calls a library, which may fail at any time.
};

template <class Kernel>
struct Candidate : CandidateTraits {
  MaybeRoutine<Kernel> (*make_routine)(const Kernel&, const CudaStream&);
};

std::vector<std::string> names_of(const auto& candidates) {
  std::vector<std::string> names;
  for (const CandidateTraits& candidate : candidates) names.emplace_back(candidate.name);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

/// One launch's choice, with the kernel's type erased.
struct TuningRequest {
  Signature exact, bucket;
  std::vector<CandidateTraits> candidates;
  /// What the candidate at a place would do, or nothing if it withdraws.
  std::function<std::optional<Prepared>(std::size_t)> prepare_candidate;
  /// See `CandidateBenchmark::winner`. Empty if the choice has been made, and the others only stand
  /// by.
  std::function<const BenchmarkEntry*(std::span<BenchmarkEntry>, bool timed)> benchmark;
};

std::optional<Prepared> recall(const Signature& exact);
/// Decides, and remembers the decision.
Prepared decide(const TuningRequest& request);

/// Runs what `choose` chose. If that fails it chooses again, or in a capture throws
/// `CandidateBanned`.
template <class Kernel>
void run_chosen(const Kernel& kernel, CudaStream& stream) {
  const auto& routine = *static_cast<const Routine<Kernel>*>(stream.state);
  if (routine.vendor == nullptr) return routine.run(kernel, stream);
  try {
    ban_on_failure(routine.vendor, stream, [&] { routine.run(kernel, stream); });
  } catch (const CandidateBanned&) {
    if (is_capturing(stream)) throw;
    run_in_spare_scratch(prepare(kernel, stream), stream,
                         [&](CudaStream& lane) { run_chosen(kernel, lane); });
  }
}

/// A job that is not a plain sum of products says how far its candidates may differ. See
/// `CandidateBenchmark`.
template <class Kernel>
float tolerance_of([[maybe_unused]] const Kernel& kernel) {
  if constexpr (requires { kernel.tolerance(); }) return kernel.tolerance();
  return 0;
}

struct Rules {
  float leeway =
      0;  ///< For a sum of products whose candidates round on the way: see `CandidateBenchmark`.
  bool benchmarks =
      true;  ///< If not, the first candidate that is neither banned nor withdraws serves.
};

/// The last candidate must repeat and never withdraw.
template <class Kernel>
Prepared choose(const Kernel& kernel, const CudaStream& stream,
                std::type_identity_t<std::span<const Candidate<Kernel>>> candidates,
                const Rules& rules = {}) {
  const Signature exact(kernel, stream.device, Signature::Detail::exact);
  if (std::optional<Prepared> known = recall(exact)) return *std::move(known);

  TuningRequest request{exact,
                        Signature(kernel, stream.device, Signature::Detail::bucket),
                        {candidates.begin(), candidates.end()}};
  request.prepare_candidate = [&](std::size_t place) -> std::optional<Prepared> {
    const Candidate<Kernel>& candidate = candidates[place];
    MaybeRoutine<Kernel> routine = candidate.make_routine(kernel, stream);
    if (!routine) return std::nullopt;
    if (candidate.is_vendor) routine->vendor = candidate.name;
    return Prepared{routine->scratch_bytes, candidate.name,
                    std::make_shared<const Routine<Kernel>>(*std::move(routine))};
  };
  if (!rules.benchmarks) return decide(request);
  request.benchmark = [&](std::span<BenchmarkEntry> entries, bool timed) {
    CandidateBenchmark benchmark(stream, tolerance_of(kernel), rules.leeway);
    Kernel on_stand_ins = kernel;
    for_each_leaf(on_stand_ins, [&]<class Field>(FieldName name, Field& field) {
      if constexpr (std::is_base_of_v<View, Field>) benchmark.stand_in(name.text(), field);
    });
    const auto run = [&](CudaStream& lane) {
      static_cast<const Routine<Kernel>*>(lane.state)->run(on_stand_ins, lane);
    };
    const BenchmarkEntry* winner = benchmark.winner(entries, run, timed);
    if (winner)
      log_benchmark(Kernel::kName, benchmark.operands(), winner->prepared.variant, entries);
    return winner;
  };
  return decide(request);
}

}  // namespace reprise::detail::cuda
