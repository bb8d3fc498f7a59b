// The tuner's rules and its memory.
#include "reprise/kernels/detail/tuner.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "cuda/choose.h"
#include "reprise/kernels/detail/conv.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/lstm.h"

namespace reprise::detail::cuda {
namespace {

constexpr const char* kVariable = "REPRISE_CUDA_KERNELS";
/// Shapes that never repeat must not pile up. Forgetting one costs a query, not a race.
constexpr std::size_t kMostDecisions = 4096;

using Names = std::vector<std::string>;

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
    return found == decisions_.end() ? std::nullopt : std::optional(found->second);
  }

  Prepared decide(const Question& question) {
    const std::scoped_lock deciding(deciding_mutex_);
    Prepared decision = pick(question);
    const std::scoped_lock lock(decisions_mutex_);
    if (decisions_.size() >= kMostDecisions) decisions_.clear();
    decisions_.emplace(question.exact, decision);
    return decision;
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
    winners_.clear();
  }

 private:
  static std::optional<Prepared> offer(const Question& question, std::size_t place) {
    if (deterministic() && !question.candidates[place].repeats) return std::nullopt;
    return question.offer(place);
  }

  /// The first of the `preferred` that does not withdraw, or else the default. The others are not
  /// asked, so that their libraries stay unloaded.
  static Prepared pick_untimed(const Question& question, const Names& preferred) {
    for (const bool only_preferred : {true, false}) {
      for (std::size_t place = 0; place < question.candidates.size(); ++place) {
        if (only_preferred != is_among(question.candidates[place], preferred)) continue;
        if (std::optional<Prepared> found = offer(question, place)) return *std::move(found);
      }
    }
    fail("tuner: every candidate withdrew, even {}.", question.candidates.back().name);
  }

  static bool is_among(const CandidateTraits& candidate, const Names& names) {
    return std::ranges::find(names, candidate.name) != names.end();
  }

  Prepared pick(const Question& question) {
    const auto is_forced = [&](const CandidateTraits& traits) { return is_among(traits, forced_); };
    if (deterministic() || std::ranges::any_of(question.candidates, is_forced)) {
      return pick_untimed(question, forced_);
    }
    if (const auto winner = winners_.find(question.bucket); winner != winners_.end()) {
      return pick_untimed(question, {winner->second});
    }

    std::vector<Prepared> offers;
    for (std::size_t place = 0; place < question.candidates.size(); ++place) {
      if (std::optional<Prepared> found = offer(question, place)) offers.push_back(*found);
    }
    const std::optional<std::size_t> fastest =
        offers.size() > 1 ? question.race(offers) : std::nullopt;
    if (fastest) winners_.emplace(question.bucket, offers[*fastest].variant);
    return offers.at(fastest.value_or(0));
  }

  // One decision is made at a time, and launches that need none do not wait for it. A candidate
  // that is made of other jobs asks for their decisions in the middle of its own.
  std::recursive_mutex deciding_mutex_;
  Names forced_;
  std::unordered_map<Signature, std::string, Signature::Hash> winners_;

  std::mutex decisions_mutex_;
  std::unordered_map<Signature, Prepared, Signature::Hash> decisions_;
};

Tuner& tuner() {
  // Never destroyed: decisions hold vendor descriptors, whose libraries may be gone by then.
  static Tuner& instance = *new Tuner;
  return instance;
}

}  // namespace

std::optional<Prepared> recall(const Signature& exact) { return tuner().recall(exact); }

Prepared decide(const Question& question) { return tuner().decide(question); }

ForceCandidates::ForceCandidates(std::string_view names)
    : previous_(tuner().force(parse_names(names, "ForceCandidates"))) {}

ForceCandidates::~ForceCandidates() { tuner().force(std::move(previous_)); }

void reset_tuner() { tuner().reset(); }

}  // namespace reprise::detail::cuda
