// The cost model by which a sparse convolution's pass is tiled, and by which it is compared with a
// dense one. Its constants are in processor cycles, fitted to `bench_kernels conv`.
#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/conv/sparse_layout.h"

namespace reprise::detail::cpu {
namespace {

/// Tiles are chosen for this many threads whatever there are, since a weight gradient's sums
/// follow the tiles.
constexpr std::int64_t kNominalThreads = 2;
/// A part's targets stay in L2.
constexpr std::int64_t kPartFloats = 96 << 10;

/// A block stays in L1, beside the tiles that pass through.
std::int64_t block_floats() { return vector_lanes() == 16 ? 8 << 10 : 6 << 10; }

struct PassCosts {
  double entry, entry_vector;      ///< For each entry, and each vector of its tile.
  double segment, segment_vector;  ///< For each segment, and each vector of its tile.
  double target_vector;            ///< To clear it and to write it, and backward to read x.
  double fetch;  ///< To bring an entry from beyond L2, and to put its gradient back.
};

constexpr PassCosts kForward{1.5, 0.55, 8, 1.5, 6, 1};
constexpr PassCosts kBackward{4, 1.05, 12, 2.5, 10, 4};
constexpr double kMultiplyAddLatency = 4;
constexpr double kPieceCycles = 2;

/// How many unbroken pieces make up a vector.
double pieces(const Tiles& tiles) {
  const std::int64_t run = tiles.batch * (tiles.across.step == 1 ? tiles.across.tiles : 1);
  return run % vector_lanes() == 0 ? 1 : static_cast<double>(1 + ceil_div(vector_lanes() - 1, run));
}

/// The cycles of a pass, summed over all threads.
double cycles(std::int64_t entries, ConvPass pass, const SparseTiling& tiling,
              const SparseLayout& layout, std::int64_t threads) {
  const PassCosts& costs = pass == ConvPass::forward ? kForward : kBackward;
  const auto count = static_cast<double>(entries);
  const auto tile = static_cast<double>(tiling.rows * tiling.columns * tiling.vectors);
  const auto target_vectors =
      static_cast<double>(layout.targets * layout.target.places() * tiling.vectors);
  const auto source_vectors =
      static_cast<double>(layout.sources * layout.source.places() * tiling.vectors);
  // A target meets only the blocks of its own group, and a source the parts of its own.
  const auto in_one_group = [&](std::int64_t all) {
    return static_cast<double>(ceil_div(all, layout.filter_groups));
  };
  const double cells = target_vectors / tile * in_one_group(layout.blocks);
  const double segments = cells * -std::expm1(-count / cells);
  const double group =
      count * std::max(costs.entry + costs.entry_vector * tile, kMultiplyAddLatency / 2) +
      segments * (costs.segment + costs.segment_vector * tile) +
      target_vectors * (costs.target_vector + kPieceCycles * pieces(layout.target)) +
      source_vectors * in_one_group(tiling.parts) * kPieceCycles * pieces(layout.source);
  const std::int64_t tasks = layout.groups * tiling.parts;
  return group * static_cast<double>(round_up(tasks, threads)) / static_cast<double>(tiling.parts) +
         costs.fetch * count;
}

struct Choice {
  SparseTiling tiling;
  double cycles = std::numeric_limits<double>::infinity();
};

/// The best block and parts for the tile that `tiling` has.
Choice complete(const ConvGeometry& g, std::int64_t entries, ConvPass pass, SparseTiling tiling,
                std::int64_t threads) {
  SparseLayout layout(g, pass, tiling);
  const auto fitting = [](std::int64_t room, std::int64_t size) {
    return std::max<std::int64_t>(room / size, 1);
  };
  layout.blocks = ceil_div(layout.sources, fitting(block_floats(), layout.source_size()));
  tiling.block = ceil_div(layout.sources, layout.blocks);
  const std::int64_t held = (pass == ConvPass::forward ? 1 : 2) * layout.target_size();
  const std::int64_t fewest = ceil_div(layout.targets, fitting(kPartFloats, held));
  Choice best;
  for (std::int64_t parts = fewest; parts < fewest + threads; ++parts) {
    tiling.parts = ceil_div(layout.targets, ceil_div(layout.targets, parts));
    const double cost = cycles(entries, pass, tiling, layout, threads);
    if (cost < best.cycles) best = {tiling, cost};
  }
  return best;
}

Choice choose(const ConvGeometry& g, std::int64_t entries, ConvPass pass) {
  const int capacity = tile_capacity(vector_registers(), pass);
  Choice best;
  for (int rows = 1; rows <= kMaxTileRows; ++rows) {
    for (int columns = 1; columns <= kMaxRowVectors; ++columns) {
      for (int vectors = 1; columns * vectors <= std::min(kMaxRowVectors, capacity / rows);
           ++vectors) {
        const Choice choice = complete(g, entries, pass, {rows, columns, vectors}, kNominalThreads);
        if (choice.cycles < best.cycles) best = choice;
      }
    }
  }
  return best;
}

}  // namespace

SparseTiling choose_tiling(const ConvGeometry& geometry, std::int64_t entries, ConvPass pass) {
  return complete(geometry, entries, pass, choose(geometry, entries, pass).tiling, num_threads())
      .tiling;
}

double sparse_step_cycles(const ConvGeometry& geometry, std::int64_t entries) {
  constexpr double kUpdateCycles = 0.4;
  return choose(geometry, entries, ConvPass::forward).cycles +
         choose(geometry, entries, ConvPass::backward).cycles +
         kUpdateCycles * static_cast<double>(entries);
}

}  // namespace reprise::detail::cpu
