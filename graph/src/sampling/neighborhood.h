// A sampled neighbourhood: a breadth-first search that follows a few random edges of each node.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace reprise::detail {

/// A graph's edges by target, in CSR form.
struct IncomingEdges {
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> sources;
  std::vector<float> weights;  ///< Empty if all are 1.
};

struct Neighborhood {
  /// How many of the nodes and the edges, from the first, lie within some hops of the targets.
  struct Reach {
    std::int64_t nodes, edges;
  };

  Neighborhood(const IncomingEdges& graph, std::vector<std::int32_t> targets,
               std::span<const std::int64_t> neighbors, std::mt19937_64& random);

  std::vector<std::int32_t> nodes;  ///< In the order in which they were found.
  /// For each edge: its target and its source as places in `nodes`, and its place in the graph.
  std::vector<std::int32_t> rows, columns;
  std::vector<std::int64_t> places;
  std::vector<Reach> reach;  ///< After 0 hops, after 1, and so on.
};

/// A number below `limit`, the same with every standard library.
inline std::int64_t draw_below(std::int64_t limit, std::mt19937_64& random) {
  __extension__ using Wide = unsigned __int128;
  return static_cast<std::int64_t>(Wide{random()} * static_cast<std::uint64_t>(limit) >> 64);
}

/// An engine that takes its seed from the thread's generator.
std::mt19937_64 seeded_engine();

}  // namespace reprise::detail
