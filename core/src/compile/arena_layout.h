// Static memory planning: packs buffers into one arena by their lifetimes.
#pragma once

#include <cstddef>
#include <vector>

namespace reprise::detail {

/// Memory that is needed from launch `first` to launch `last`, both included.
struct Lifetime {
  std::size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaLayout {
  std::vector<std::size_t> offsets;  ///< One for each lifetime.
  std::size_t bytes = 0;
};

/// Places the blocks so that any two whose lifetimes meet are apart. Sizes that are multiples of an
/// alignment give offsets that are multiples of it too.
ArenaLayout lay_out_arena(const std::vector<Lifetime>& blocks);

}  // namespace reprise::detail
