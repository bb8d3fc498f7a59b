// Samples a hop in three passes: places, sources, numbers. The loads of a pass do not wait for each
// other, which matters in a graph that is far larger than any cache.
#include "sampling/neighborhood.h"

#include <algorithm>
#include <bit>

#include "reprise/core/random.h"

namespace reprise::detail {
namespace {

/// Appends `count` distinct numbers of [first, end), or all if there are no more.
void choose_places(std::vector<std::int64_t>& places, std::int64_t first, std::int64_t end,
                   std::int64_t count, std::mt19937_64& random) {
  constexpr std::int64_t kMostByFloyd = 64;  // It searches what it has chosen.
  if (count < 0 || end - first <= count) {
    for (; first < end; ++first) places.push_back(first);
  } else if (count <= kMostByFloyd) {
    const auto start = std::ssize(places);
    for (std::int64_t last = end - count; last < end; ++last) {
      const std::int64_t place = first + draw_below(last - first + 1, random);
      places.push_back(std::count(places.begin() + start, places.end(), place) > 0 ? last : place);
    }
  } else {
    for (; count > 0; ++first) {
      if (draw_below(end - first, random) >= count) continue;
      places.push_back(first);
      --count;
    }
  }
}

/// The place of each node in a list, as a hash table with open addressing.
class Numbering {
 public:
  Numbering(std::vector<std::int32_t>& nodes, std::size_t most)
      : nodes_(nodes), slots_(std::bit_ceil(most + most / 2 + 1)) {
    for (std::int32_t place = 0; place < std::ssize(nodes); ++place) {
      Slot& slot = slot_of(nodes[place]);
      if (slot.node < 0) slot = {nodes[place], place};
    }
  }

  /// A new node is added to the list.
  std::int32_t operator()(std::int32_t node) {
    Slot& slot = slot_of(node);
    if (slot.node < 0) {
      slot = {node, static_cast<std::int32_t>(nodes_.size())};
      nodes_.push_back(node);
    }
    return slot.place;
  }

 private:
  struct Slot {
    std::int32_t node = -1, place = 0;
  };

  Slot& slot_of(std::int32_t node) {
    constexpr std::uint64_t kFibonacci = 0x9E3779B97F4A7C15;
    for (std::uint64_t at = static_cast<std::uint64_t>(node) * kFibonacci >> 32;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.node < 0 || slot.node == node) return slot;
    }
  }

  std::vector<std::int32_t>& nodes_;
  std::vector<Slot> slots_;
};

}  // namespace

Neighborhood::Neighborhood(const IncomingEdges& graph, std::vector<std::int32_t> targets,
                           std::span<const std::int64_t> neighbors, std::mt19937_64& random)
    : nodes(std::move(targets)), reach{{std::ssize(nodes), 0}} {
  constexpr std::int32_t kAhead = 8;
  std::int32_t row = 0;
  for (const std::int64_t count : neighbors) {
    for (; row < std::ssize(nodes); ++row) {
      if (row + kAhead < std::ssize(nodes)) __builtin_prefetch(&graph.offsets[nodes[row + kAhead]]);
      choose_places(places, graph.offsets[nodes[row]], graph.offsets[nodes[row] + 1], count,
                    random);
      rows.resize(places.size(), row);
    }
    const std::size_t first = columns.size();
    columns.resize(places.size());
    for (std::size_t i = first; i < places.size(); ++i) columns[i] = graph.sources[places[i]];
    Numbering number(nodes, std::min(nodes.size() + places.size() - first, graph.offsets.size()));
    for (std::size_t i = first; i < places.size(); ++i) columns[i] = number(columns[i]);
    reach.push_back({std::ssize(nodes), std::ssize(places)});
  }
}

std::mt19937_64 seeded_engine() {
  return std::mt19937_64(randint({}, 0, INT64_MAX).item<std::int64_t>());
}

}  // namespace reprise::detail
