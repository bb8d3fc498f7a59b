// How a plan's launches are arranged as the branches of a CUDA Graph.
#include "compile/branches.h"

#include <gtest/gtest.h>

#include <array>
#include <bitset>
#include <random>

namespace reprise::test {
namespace {

using detail::Footprint;

constexpr std::size_t kMostLaunches = 64;
using Ancestors = std::vector<std::bitset<kMostLaunches>>;

constexpr std::array<std::byte, 64> kMemory{};

Footprint::Range reads(int at, std::size_t bytes = 1) { return {&kMemory.at(at), bytes, false}; }
Footprint::Range writes(int at, std::size_t bytes = 1) { return {&kMemory.at(at), bytes, true}; }

/// For each launch, those that the graph makes it follow.
Ancestors arrange(const std::vector<Footprint>& launches, int branches) {
  const auto nodes = detail::arrange_in_branches(launches, branches);
  EXPECT_EQ(nodes.size(), launches.size());
  Ancestors ancestors(launches.size());
  Ancestors of_branch(branches);
  for (const auto& [launch, branch, waits_for] : nodes) {
    auto& known = of_branch.at(branch);
    for (const std::size_t node : waits_for) {
      known |= ancestors[nodes[node].launch];
      known.set(nodes[node].launch);
    }
    ancestors[launch] = known;
    known.set(launch);
  }
  return ancestors;
}

bool conflict(const Footprint& first, const Footprint& second) {
  for (const Footprint::Range& a : first.ranges) {
    for (const Footprint::Range& b : second.ranges) {
      const bool overlap = a.begin < b.begin + b.bytes && b.begin < a.begin + a.bytes;
      if (overlap && (a.is_written || b.is_written)) return true;
    }
  }
  return first.is_barrier || second.is_barrier;
}

TEST(Branches, KeepTheOrderOfEveryTwoLaunchesThatConflict) {
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    std::vector<Footprint> launches(1 + below(kMostLaunches));
    for (Footprint& launch : launches) {
      launch = {.ranges = {reads(below(60), 1 + below(4)), writes(below(60), 1 + below(4))},
                .seconds = 1.0 + below(5),
                .is_barrier = below(30) == 0};
    }
    const Ancestors ancestors = arrange(launches, 1 + below(5));
    for (std::size_t later = 0; later < launches.size(); ++later) {
      for (std::size_t earlier = 0; earlier < later; ++earlier) {
        ASSERT_TRUE(ancestors[later][earlier] || !conflict(launches[earlier], launches[later]))
            << "seed " << seed << ": " << later << " may pass " << earlier;
      }
    }
  }
}

/// Two layers of a backward pass, each with a weight's gradient and an input's, and an update.
std::vector<Footprint> backward_pass() {
  return {{{reads(0), writes(10)}, 1},
          {{reads(0), writes(1)}, 1},
          {{reads(1), writes(11)}, 1},
          {{reads(1), writes(2)}, 1},
          {{reads(2), reads(10, 2), writes(20)}, 1}};
}

TEST(Branches, LetWeightGradientsRunBesideTheRestOfTheBackwardPass) {
  const Ancestors ancestors = arrange(backward_pass(), 4);
  EXPECT_EQ(ancestors[1], 0b0000);
  EXPECT_EQ(ancestors[3], 0b0010);
  EXPECT_EQ(ancestors[4], 0b1111);
}

TEST(Branches, HoldMemoryOnlyWhileAnotherLaunchCouldRunBeside) {
  EXPECT_EQ(detail::last_concurrent(backward_pass(), 8), (std::vector{3, 1, 3, 3, 4}));
  EXPECT_EQ(detail::last_concurrent(backward_pass(), 1), (std::vector{1, 1, 3, 3, 4}));
}

}  // namespace
}  // namespace reprise::test
