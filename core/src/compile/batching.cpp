// Lazy list scheduling. A small launch waits until another needs it, and by then others have often
// joined it: the sums for all biases, say, which only the update reads. One that needs nothing of
// the step, such as a weight's transposition, waits from the start and leaves with the first batch.
#include "compile/batching.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "compile/chain_launch.h"
#include "compile/dependence.h"
#include "reprise/kernels/detail/conv.h"
#include "reprise/kernels/detail/layer_norm.h"

namespace reprise::detail {
namespace {

/// A launch that moves more has the GPU to itself for longer than it takes to start.
constexpr std::int64_t kMostJobBytes = 16 << 20;
/// For a launch that is brought forward, or that has a much better kernel of its own.
constexpr std::int64_t kMostTinyBytes = 2 << 20;
/// One block takes less time for a job of this size than a launch does.
constexpr std::int64_t kMostBytesInTurn = 16 << 10;
constexpr std::size_t kMostJobsInTurn = 2;  ///< Of those that could run side by side.
/// What waits keeps its operands alive.
constexpr std::int64_t kMostWaitingBytes = 128 << 20;
constexpr std::size_t kMostWaiting = 128;

class Batcher {
 public:
  Batcher(const Trace& trace, std::deque<Trace::Launch>& batches)
      : trace_(trace), batches_(batches) {}

  std::vector<const Trace::Launch*> run(std::span<const Trace::Launch* const> launches) {
    std::vector<std::optional<Job>> jobs;
    for (std::size_t i = 0; i < launches.size(); ++i) {
      std::optional<Job> job = as_job(*launches[i]);
      if (job && is_source(*job, launches.first(i))) {
        job->is_source = true;
        waiting_.push_back(*job);
      }
      jobs.push_back(job);
    }
    for (std::size_t i = 0; i < launches.size(); ++i) {
      if (const std::optional<Job>& job = jobs[i]; !job) {
        add_launch(*launches[i]);
      } else if (!job->is_source) {
        add_job(*job);
      }
    }
    release([](const Job&) { return true; });
    return std::move(order_);
  }

 private:
  enum class Kind : std::uint8_t { chain, spread, pick, norm_parts };

  using Parts = std::vector<const Trace::Launch*>;

  struct Job {
    const Trace::Launch* launch;
    Kind kind;
    std::int64_t bytes = launch->kernel->work().bytes;
    bool is_source = false;

    bool is_tiny() const { return bytes <= kMostTinyBytes; }
  };

  std::optional<Job> as_job(const Trace::Launch& launch) const {
    const auto up_to = [&](std::int64_t bytes, Kind kind) {
      const Job job{&launch, kind};
      return job.bytes <= bytes ? std::optional(job) : std::nullopt;
    };
    if (const std::optional<ChainMember> member = as_member(trace_, launch)) {
      return up_to(transposed_axis(member->layout) >= 0 ? kMostTinyBytes : kMostJobBytes,
                   Kind::chain);
    }
    if (kernel_of<ElementwiseChain>(launch) || kernel_of<FusedSum>(launch) ||
        as_sum(trace_, launch)) {
      return up_to(kMostJobBytes, Kind::chain);
    }
    if (kernel_of<SpreadEntries>(launch)) return up_to(kMostJobBytes, Kind::spread);
    if (kernel_of<PickEntries>(launch)) return up_to(kMostJobBytes, Kind::pick);
    if (kernel_of<LayerNormParts>(launch)) return up_to(kMostJobBytes, Kind::norm_parts);
    return {};
  }

  bool is_source(const Job& job, std::span<const Trace::Launch* const> earlier) const {
    const auto reads_a_temporary = [&](const Trace::Operand& operand) {
      return operand.buffer != Trace::kNoBuffer && operand.access != Access::write &&
             trace_.buffers[operand.buffer].origin == Origin::temporary;
    };
    const auto holds_back = [&](const Trace::Launch* other) {
      return conflict(trace_, *job.launch, *other);
    };
    return (job.is_tiny() || job.kind == Kind::spread) &&
           std::ranges::none_of(job.launch->operands, reads_a_temporary) &&
           std::ranges::none_of(earlier, holds_back);
  }

  void add_launch(const Trace::Launch& launch) {
    release([&](const Job& job) { return conflict(trace_, launch, *job.launch); });
    order_.push_back(&launch);
  }

  void add_job(const Job& job) {
    waiting_.push_back(job);
    std::int64_t bytes = 0;
    std::size_t count = 0;
    for (const Job& each : waiting_ | std::views::filter(std::not_fn(&Job::is_source))) {
      bytes += each.bytes;
      ++count;
    }
    if (bytes > kMostWaitingBytes || count > kMostWaiting) release(std::not_fn(&Job::is_source));
  }

  /// Adds to the order the waiting jobs that are due, and those on which they depend.
  template <class IsDue>
  void release(const IsDue& is_due) {
    std::vector<Job> leaving;
    std::vector<Job> staying;
    for (const Job& job : std::views::reverse(waiting_)) {
      const auto needs_it = [&](const Job& later) {
        return conflict(trace_, *later.launch, *job.launch);
      };
      (is_due(job) || std::ranges::any_of(leaving, needs_it) ? leaving : staying).push_back(job);
    }
    std::ranges::reverse(leaving);
    std::ranges::reverse(staying);
    waiting_ = std::move(staying);

    Parts in_turn;
    for (auto& [key, parts] : by_level(leaving)) {
      const Kind kind = std::get<Kind>(key);
      add_sources(kind, parts);
      const auto is_brief = [](const Trace::Launch* part) {
        return part->kernel->work().bytes <= kMostBytesInTurn;
      };
      if (kind == Kind::chain && parts.size() <= kMostJobsInTurn &&
          std::ranges::all_of(parts, is_brief)) {
        in_turn.insert(in_turn.end(), parts.begin(), parts.end());
        continue;
      }
      add_batch(std::exchange(in_turn, {}), Kind::chain, true);
      add_batch(parts, kind, false);
    }
    add_batch(in_turn, Kind::chain, true);
  }

  /// By level, kind and pass. A job's level is one more than the highest of those that it needs.
  std::map<std::tuple<int, Kind, bool>, Parts> by_level(std::span<const Job> jobs) const {
    std::vector<int> levels(jobs.size());
    std::map<std::tuple<int, Kind, bool>, Parts> batches;
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const Trace::Launch& launch = *jobs[i].launch;
      for (std::size_t j = 0; j < i; ++j) {
        if (levels[j] >= levels[i] && conflict(trace_, launch, *jobs[j].launch))
          levels[i] = levels[j] + 1;
      }
      batches[{levels[i], jobs[i].kind, launch.site.backward}].push_back(&launch);
    }
    return batches;
  }

  /// A large source does not join tiny launches, since whatever needs those would wait for it.
  void add_sources(Kind kind, Parts& parts) {
    const bool takes_large = !Job{parts[0], kind}.is_tiny();
    std::erase_if(waiting_, [&](const Job& job) {
      const bool joins = job.is_source && job.kind == kind && (job.is_tiny() || takes_large) &&
                         job.launch->site.backward == parts[0]->site.backward;
      if (joins) parts.push_back(job.launch);
      return joins;
    });
  }

  void add_batch(const Parts& parts, Kind kind, bool in_turn) {
    if (parts.size() <= 1) {
      order_.insert(order_.end(), parts.begin(), parts.end());
      return;
    }
    switch (kind) {
      case Kind::chain: return add_several<FusedSum>(parts, in_turn);
      case Kind::spread: return add_several<SpreadEntries>(parts, in_turn);
      case Kind::pick: return add_several<PickEntries>(parts, in_turn);
      case Kind::norm_parts: return add_several<LayerNormParts>(parts, in_turn);
    }
  }

  template <class Kernel>
  void add_several(const Parts& parts, bool in_turn) {
    Several<Kernel> batch{.in_turn = in_turn};
    std::vector<Trace::Operand> operands;
    for (const Trace::Launch* part : parts) {
      std::optional<Trace::Launch> chain;
      if (const std::optional<ChainMember> member = as_member(trace_, *part)) {
        part = &chain.emplace(
            as_one_launch({.members = {*member}}, never_in_a_slot_, trace_.target()));
      }
      // The job's views begin with the part's.
      KernelOf<Kernel> job(as_job_of<Kernel>(*part));
      const std::vector<kernels::View*> views = views_of(*part->kernel);
      const std::size_t first = operands.size();
      operands.resize(first + views_of(job).size(), kNoOperand);
      for (const Trace::Operand& operand : part->operands) {
        operands[first + (std::ranges::find(views, operand.view) - views.begin())] = operand;
      }
      batch.jobs.push_back(std::move(job.get()));
    }
    auto kernel = std::make_unique<KernelOf<Several<Kernel>>>(std::move(batch));
    order_.push_back(
        &batches_.emplace_back(in_place_of(parts, std::move(kernel), operands, trace_.target())));
  }

  template <class Kernel>
  static Kernel as_job_of(const Trace::Launch& launch) {
    if constexpr (std::is_same_v<Kernel, FusedSum>) {
      if (const auto* chain = kernel_of<ElementwiseChain>(launch)) return {.chain = *chain};
      if (const Sum* sum = kernel_of<Sum>(launch)) return {{.bytes = sum->x.bytes()}, *sum};
    }
    return *kernel_of<Kernel>(launch);
  }

  const Trace& trace_;
  std::deque<Trace::Launch>& batches_;
  std::vector<int> never_in_a_slot_ =
      std::vector<int>(trace_.buffers.size());  // As counts of uses.
  std::vector<Job> waiting_;                    // In an order that their dependences allow.
  std::vector<const Trace::Launch*> order_;
};

}  // namespace

std::vector<const Trace::Launch*> batch_small_launches(
    const Trace& trace, std::span<const Trace::Launch* const> launches,
    std::deque<Trace::Launch>& batches) {
  return Batcher(trace, batches).run(launches);
}

}  // namespace reprise::detail
