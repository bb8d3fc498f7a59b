// The self-loops that pad a batch of graphs to a bucket's number of edges.
#pragma once

#include <cstdint>
#include <vector>

namespace reprise::detail {

/// Appends one end of `count` self-loops, spread evenly over the nodes of [first, last).
inline void append_padding_loops(std::vector<std::int32_t>& ends, std::int64_t count,
                                 std::int32_t first, std::int32_t last) {
  const auto before = [&](std::int32_t node) { return count * (node - first) / (last - first); };
  for (std::int32_t node = first; node < last; ++node) {
    ends.insert(ends.end(), before(node + 1) - before(node), node);
  }
}

}  // namespace reprise::detail
