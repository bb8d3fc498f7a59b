// Arena planning by lifetime, greedy by size with first fit.
#include "compile/arena_layout.h"

#include <algorithm>
#include <numeric>

namespace reprise::detail {

// The largest block goes first, each in the lowest gap that is free for its whole life. Small
// blocks then fill the holes between large ones, which comes close to the peak of what is alive at
// once.
ArenaLayout lay_out_arena(const std::vector<Lifetime>& blocks) {
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return blocks[a].bytes > blocks[b].bytes; });

  struct Placed {
    std::size_t offset;
    Lifetime block;
  };
  std::vector<Placed> placed;  // By offset.
  ArenaLayout layout{.offsets = std::vector<std::size_t>(blocks.size())};
  for (const std::size_t index : order) {
    const Lifetime& block = blocks[index];
    if (block.bytes == 0) break;
    std::size_t offset = 0;
    for (const Placed& other : placed) {
      if (other.offset >= offset + block.bytes) break;
      if (other.block.first > block.last || other.block.last < block.first) continue;
      offset = std::max(offset, other.offset + other.block.bytes);
    }
    const auto lies_below = [&](const Placed& other) { return other.offset <= offset; };
    placed.insert(std::partition_point(placed.begin(), placed.end(), lies_below), {offset, block});
    layout.offsets[index] = offset;
    layout.bytes = std::max(layout.bytes, offset + block.bytes);
  }
  return layout;
}

}  // namespace reprise::detail
