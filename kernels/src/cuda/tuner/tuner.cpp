// The autotuner: its rules for choosing a candidate, and its cache of decisions.
#include "reprise/kernels/detail/tuner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "cuda/tuner/choose.h"
#include "reprise/kernels/detail/conv.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/lstm.h"

namespace reprise::detail::cuda {
namespace {

constexpr const char* kVariable = "REPRISE_CUDA_KERNELS";
/// Shapes that never repeat must not pile up. Forgetting one costs a query, not a benchmark.
constexpr std::size_t kMostDecisions = 4096;

using Names = std::vector<std::string>;
using Places = std::vector<std::size_t>;  // In a job's list of candidates.

Names parse_names(std::string_view list, const char* source) {
  Names known;
  for (const char* job :
       {Gemm::kName, Spmm::kName, Sddmm::kName, Lstm::kName, Conv::kName, SparseConv::kName}) {
    std::ranges::move(candidate_names(job), std::back_inserter(known));
  }
  Names names;
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find(','));
    if (std::ranges::find(known, name) == known.end()) {
      fail("{}: there is no kernel \"{}\". The names are {}.", source, name,
           fmt::join(known, ", "));
    }
    names.emplace_back(name);
    list.remove_prefix(std::min(name.size() + 1, list.size()));
  }
  return names;
}

class Tuner {
 public:
  Tuner() {
    if (const char* list = std::getenv(kVariable)) forced_ = parse_names(list, kVariable);
  }

  std::optional<Prepared> recall(const Signature& exact) {
    const std::scoped_lock lock(decisions_mutex_);
    const auto found = decisions_.find(exact);
    if (found == decisions_.end() || found->second.bans != ban_count()) return std::nullopt;
    return found->second.prepared;
  }

  Prepared decide(const TuningRequest& request) {
    const std::scoped_lock deciding(deciding_mutex_);
    for (;;) {
      try {
        const Decision decision{.bans = ban_count(), .prepared = pick(request)};
        const std::scoped_lock lock(decisions_mutex_);
        if (decisions_.size() >= kMostDecisions) decisions_.clear();
        decisions_.insert_or_assign(request.exact, decision);
        return decision.prepared;
      } catch (const CandidateBanned&) {
        continue;  // This ends, since each ban leaves one candidate fewer.
      }
    }
  }

  /// Returns the names that were forced before.
  Names force(Names names) {
    const std::scoped_lock lock(deciding_mutex_, decisions_mutex_);
    decisions_.clear();
    return std::exchange(forced_, std::move(names));
  }

  void reset() {
    const std::scoped_lock lock(deciding_mutex_, decisions_mutex_);
    decisions_.clear();
    rankings_.clear();
    forget_faults();
  }

 private:
  struct Decision {
    std::int64_t bans;
    Prepared prepared;
  };

  static std::optional<Prepared> try_prepare(const TuningRequest& request, std::size_t place) {
    const CandidateTraits& candidate = request.candidates[place];
    if ((deterministic() && !candidate.repeats) || is_banned(candidate.name)) return std::nullopt;
    try {
      return request.prepare_candidate(place);
    } catch (const CandidateBanned&) {
      throw;
    } catch (const Error& error) {
      if (place + 1 == request.candidates.size()) throw;
      drop_candidate(candidate.name, error.what());
      return std::nullopt;
    }
  }

  /// The later candidates are not asked, so that their libraries stay unloaded.
  static Prepared first_available(const TuningRequest& request, const Places& places) {
    for (const std::size_t place : places) {
      if (std::optional<Prepared> found = try_prepare(request, place)) return *std::move(found);
    }
    fail("tuner: every candidate withdrew, even {}.", request.candidates.back().name);
  }

  Prepared pick(const TuningRequest& request) {
    Places places(request.candidates.size());
    std::iota(places.begin(), places.end(), 0);
    const auto is_forced = [&](std::size_t place) {
      return std::ranges::find(forced_, request.candidates[place].name) != forced_.end();
    };
    const bool any_forced =
        std::ranges::stable_partition(places, is_forced).begin() != places.begin();
    if (any_forced || !request.benchmark) return first_available(request, places);
    if (const auto known = rankings_.find(request.bucket); known != rankings_.end()) {
      return first_available(request, known->second);
    }

    const bool timed = !deterministic();
    std::vector<BenchmarkEntry> entries;
    for (const std::size_t place : places) {
      const std::optional<Prepared> found = try_prepare(request, place);
      if (!found) continue;
      // With nothing to time, only a vendor's work needs the benchmark, to check it.
      if (!timed && entries.empty() && !request.candidates[place].is_vendor) return *found;
      entries.push_back({place, *found});
    }
    const BenchmarkEntry* winner = entries.size() > 1 ? request.benchmark(entries, timed) : nullptr;
    if (winner == nullptr) return entries.at(0).prepared;

    for (const BenchmarkEntry& each : entries) {
      if (!each.fault.empty()) std::erase(places, each.place);
    }
    // In deterministic mode a shape's kernel must not depend on which shape came first.
    if (timed) places.insert(places.begin(), winner->place);
    rankings_.emplace(request.bucket, std::move(places));
    return winner->prepared;
  }

  // One decision is made at a time, and launches that need none do not wait for it. A candidate
  // that is made of other jobs asks for their decisions in the middle of its own.
  std::recursive_mutex deciding_mutex_;
  Names forced_;
  std::unordered_map<Signature, Places, Signature::Hash> rankings_;  // By bucket, the best first.

  std::mutex decisions_mutex_;
  std::unordered_map<Signature, Decision, Signature::Hash> decisions_;
};

Tuner& tuner() {
  // Never destroyed: decisions hold vendor descriptors, whose libraries may be gone by then.
  static Tuner& instance = *new Tuner;
  return instance;
}

}  // namespace

std::optional<Prepared> recall(const Signature& exact) { return tuner().recall(exact); }

Prepared decide(const TuningRequest& request) { return tuner().decide(request); }

ForceCandidates::ForceCandidates(std::string_view names)
    : previous_(tuner().force(parse_names(names, "ForceCandidates"))) {}

ForceCandidates::~ForceCandidates() { tuner().force(std::move(previous_)); }

void reset_tuner() { tuner().reset(); }

}  // namespace reprise::detail::cuda
