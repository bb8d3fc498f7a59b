// Dependency analysis by data hazards, and critical-path list scheduling. Vector clocks leave out
// the waits between branches that other waits imply.
#include "compile/branches.h"

#include <algorithm>
#include <bitset>
#include <functional>
#include <map>
#include <queue>
#include <utility>

namespace reprise::detail {
namespace {

using GraphNode = cuda::Graph::Node;
using Launches = std::vector<std::size_t>;

/// For each run of bytes, the last launch that wrote it and those that have read it since.
class Hazards {
 public:
  /// Adds to `before` the launches that must precede this use.
  void use(const Footprint::Range& range, std::size_t launch, Launches& before) {
    const auto end = split_at(range.begin + range.bytes);
    for (auto run = split_at(range.begin); run != end; ++run) {
      auto& [writer, readers] = run->second;
      before.insert(before.end(), writer.begin(), writer.end());
      if (range.is_written) {
        before.insert(before.end(), readers.begin(), readers.end());
        run->second = {.writer = {launch}};
      } else {
        readers.push_back(launch);
      }
    }
  }

 private:
  struct Users {
    Launches writer, readers;
  };
  using Runs = std::map<const std::byte*, Users>;  // By their first byte.

  Runs::iterator split_at(const std::byte* address) {
    return runs_.try_emplace(address, std::prev(runs_.upper_bound(address))->second).first;
  }

  Runs runs_{{nullptr, {}}};
};

/// For each launch, the earlier ones that it must follow.
std::vector<Launches> find_dependencies(std::span<const Footprint> launches) {
  // Every launch reads this byte and a barrier writes it.
  static constexpr std::byte kEverything{};
  Hazards hazards;
  std::vector<Launches> dependencies(launches.size());
  for (std::size_t i = 0; i < launches.size(); ++i) {
    Launches& before = dependencies[i];
    hazards.use({&kEverything, 1, launches[i].is_barrier}, i, before);
    for (const Footprint::Range& range : launches[i].ranges) hazards.use(range, i, before);
    std::ranges::sort(before);
    before.erase(std::unique(before.begin(), before.end()), before.end());
    std::erase(before, i);
  }
  return dependencies;
}

/// Plays the step through on a clock. Whenever a branch is free, it takes the ready launch that has
/// the longest path ahead of it.
class Scheduler {
 public:
  Scheduler(std::span<const Footprint> launches, int branches)
      : launches_(launches),
        before_(find_dependencies(launches)),
        after_(launches.size()),
        unfinished_(launches.size()),
        path_ahead_(launches.size()),
        node_of_(launches.size()),
        branches_(branches, Branch{.clock = Clock(branches)}) {
    for (std::size_t i = launches.size(); i-- > 0;) {
      path_ahead_[i] += launches[i].seconds;
      unfinished_[i] = before_[i].size();
      if (before_[i].empty()) ready_.emplace(path_ahead_[i], i);
      for (const std::size_t earlier : before_[i]) {
        after_[earlier].push_back(i);
        path_ahead_[earlier] = std::max(path_ahead_[earlier], path_ahead_[i]);
      }
    }
  }

  std::vector<GraphNode> run() && {
    while (nodes_.size() < launches_.size()) {
      const bool can_start = !ready_.empty() && running_.size() < branches_.size();
      can_start ? start_next() : finish_next();
    }
    return std::move(nodes_);
  }

 private:
  /// For each branch, one more than the last of its nodes that is known to come first.
  using Clock = std::vector<std::size_t>;
  using Timed = std::pair<double, std::size_t>;

  struct Branch {
    Clock clock;
    bool is_busy = false;
  };

  void finish_next() {
    const auto [time, launch] = running_.top();
    running_.pop();
    now_ = time;
    branches_[nodes_[node_of_[launch]].branch].is_busy = false;
    for (const std::size_t later : after_[launch]) {
      if (--unfinished_[later] == 0) ready_.emplace(path_ahead_[later], later);
    }
  }

  /// Best is a branch whose last node the launch must follow anyway, and next the longest idle.
  int branch_for(const Clock& needed) const {
    const auto merit = [&](int branch) {
      const auto last = static_cast<std::ptrdiff_t>(branches_[branch].clock[branch]);
      return std::cmp_greater_equal(needed[branch], last) ? last : -last;
    };
    int best = -1;
    for (int branch = 0; branch < std::ssize(branches_); ++branch) {
      if (!branches_[branch].is_busy && (best < 0 || merit(branch) > merit(best))) best = branch;
    }
    return best;
  }

  static void advance(Clock& clock, const Clock& to) {
    std::ranges::transform(clock, to, clock.begin(), std::ranges::max);
  }

  void start_next() {
    const std::size_t launch = ready_.top().second;
    ready_.pop();
    Clock needed(branches_.size());
    std::vector<std::size_t> earlier_nodes;
    for (const std::size_t earlier : before_[launch]) {
      advance(needed, clocks_[earlier_nodes.emplace_back(node_of_[earlier])]);
    }
    GraphNode node{.launch = launch, .branch = branch_for(needed)};
    Branch& branch = branches_[node.branch];
    // The latest first, since waiting for one may make waiting for others needless.
    std::ranges::sort(earlier_nodes, std::greater<>());
    for (const std::size_t earlier : earlier_nodes) {
      if (branch.clock[nodes_[earlier].branch] > earlier) continue;
      node.waits_for.push_back(earlier);
      advance(branch.clock, clocks_[earlier]);
    }
    node_of_[launch] = nodes_.size();
    branch.clock[node.branch] = nodes_.size() + 1;
    branch.is_busy = true;
    clocks_.push_back(branch.clock);
    nodes_.push_back(std::move(node));
    running_.emplace(now_ + launches_[launch].seconds, launch);
  }

  // By launch.
  std::span<const Footprint> launches_;
  std::vector<Launches> before_, after_;
  std::vector<std::size_t> unfinished_;  // How many of its dependencies have yet to finish.
  std::vector<double> path_ahead_;
  std::vector<std::size_t> node_of_;

  std::vector<Branch> branches_;
  std::priority_queue<Timed> ready_;                                        // By the path ahead.
  std::priority_queue<Timed, std::vector<Timed>, std::greater<>> running_;  // By the end.
  double now_ = 0;
  std::vector<GraphNode> nodes_;
  std::vector<Clock> clocks_;  // By node.
};

}  // namespace

std::vector<GraphNode> arrange_in_branches(std::span<const Footprint> launches, int branches) {
  return Scheduler(launches, branches).run();
}

std::vector<int> last_concurrent(std::span<const Footprint> launches, int horizon) {
  const std::vector<Launches> dependencies = find_dependencies(launches);
  // Bit d of a launch's entry says that it follows the launch d places before it.
  std::vector<std::bitset<64>> ancestors(launches.size(), 1);
  std::vector<int> last(launches.size());
  for (int i = 0; i < std::ssize(launches); ++i) {
    last[i] = i;
    for (const std::size_t earlier : dependencies[i])
      ancestors[i] |= ancestors[earlier] << (i - earlier);
    for (int distance = 1; distance <= std::min(i, horizon); ++distance) {
      if (!ancestors[i][distance]) last[i - distance] = i;
    }
  }
  return last;
}

}  // namespace reprise::detail
