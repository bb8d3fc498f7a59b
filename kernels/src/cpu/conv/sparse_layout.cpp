// Tiles a convolution with a pruned filter, and schedules its entries. See sparse_layout.h.
#include "cpu/conv/sparse_layout.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace reprise::detail::cpu {
namespace {

using Tap = SparseLayout::Tap;

/// Segments are sorted among neighbours with this many entries. Any further, and putting the values
/// in the schedule's order would miss the cache.
constexpr std::ptrdiff_t kSortedEntries = 2048;

std::int64_t modulo(std::int64_t value, std::int64_t divisor) {
  return (value % divisor + divisor) % divisor;
}

/// The fewest places in which each tap finds its `count` shifts, `gap` apart from firsts[tap] on,
/// side by side.
std::vector<std::int64_t> share_places(const std::vector<std::int64_t>& firsts, std::int64_t count,
                                       std::int64_t gap, std::vector<Tap>& taps) {
  std::vector<std::size_t> order(firsts.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](std::size_t tap) {
    return std::pair(modulo(firsts[tap], gap), firsts[tap]);
  };
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return key(a) < key(b); });
  std::vector<std::int64_t> shifts;
  for (const std::size_t tap : order) {
    const std::int64_t overlap = shifts.empty() ? -1 : shifts.back() - firsts[tap];
    const std::int64_t shared = overlap >= 0 && overlap % gap == 0 ? overlap / gap + 1 : 0;
    taps[tap].source = static_cast<std::int64_t>(shifts.size()) - shared;
    for (std::int64_t i = shared; i < count; ++i) shifts.push_back(firsts[tap] + i * gap);
  }
  return shifts;
}

/// One axis of the source and of the target, for tiles of `count` positions.
std::pair<TileAxis, TileAxis> lay_out_axis(const WindowAxis& window, std::int64_t inputs,
                                           ConvPass pass, std::int64_t count,
                                           std::vector<Tap>& taps) {
  const std::int64_t outputs = window.outputs(inputs);
  const std::int64_t stride = window.stride;
  std::vector<std::int64_t> firsts = even_shifts(-window.padding, window.size, window.dilation);
  taps.assign(window.size, {});
  if (pass == ConvPass::forward) {
    const std::int64_t tiles = ceil_div(outputs, count);
    return {{inputs, tiles, count * stride, share_places(firsts, count, stride, taps)},
            {outputs, tiles, count, even_shifts(0, count)}};
  }
  // Input q * stride + phase meets output q + (phase - first) / stride.
  for (std::int64_t tap = 0; tap < window.size; ++tap) {
    const std::int64_t phase = modulo(firsts[tap], stride);
    taps[tap].target = phase * count;
    firsts[tap] = (phase - firsts[tap]) / stride;
  }
  std::vector<std::int64_t> phases;
  for (std::int64_t phase = 0; phase < stride; ++phase) {
    for (const std::int64_t shift : even_shifts(phase, count, stride)) phases.push_back(shift);
  }
  const std::int64_t tiles = ceil_div(inputs, count * stride);
  return {{outputs, tiles, count, share_places(firsts, count, 1, taps)},
          {inputs, tiles, count * stride, std::move(phases)}};
}

}  // namespace

SparseLayout::SparseLayout(const ConvGeometry& g, ConvPass pass, const SparseTiling& tiling)
    : lanes(tiling.vectors * vector_lanes()),
      sources(pass == ConvPass::forward ? g.in : g.out),
      targets(pass == ConvPass::forward ? g.out : g.in),
      filter_groups(g.groups),
      blocks(ceil_div(sources, tiling.block)),
      part_targets(ceil_div(targets, tiling.parts)),
      source{.batch = g.batch},
      target{.batch = g.batch} {
  std::tie(source.down, target.down) =
      lay_out_axis(g.window.down, g.height, pass, tiling.rows, taps_down);
  std::tie(source.across, target.across) =
      lay_out_axis(g.window.across, g.width, pass, tiling.columns, taps_across);
  groups = ceil_div(target.lanes(), lanes);
}

std::vector<std::int32_t> schedule_entries(const ConvGeometry& g,
                                           std::span<const std::int32_t> kept, ConvPass pass,
                                           const SparseTiling& tiling) {
  const SparseLayout layout(g, pass, tiling);
  struct Entry {
    std::int32_t target, offset, position;
  };
  std::vector<std::vector<Entry>> cells(tiling.parts * layout.blocks);
  const auto taps = static_cast<std::int32_t>(g.window.taps());
  const auto across = static_cast<std::int32_t>(g.window.across.size);
  const auto in = static_cast<std::int32_t>(g.in / g.groups);
  for (std::size_t i = 0; i < kept.size(); ++i) {
    std::int64_t target = kept[i] / taps / in;
    std::int64_t source = target / (g.out / g.groups) * in + kept[i] / taps % in;
    if (pass == ConvPass::backward) std::swap(source, target);
    const Tap row = layout.taps_down[kept[i] % taps / across];
    const Tap column = layout.taps_across[kept[i] % across];
    cells[target / layout.part_targets * layout.blocks + source / tiling.block].push_back(
        {static_cast<std::int32_t>(target % layout.part_targets * layout.target_size() +
                                   row.target * layout.target_pitch() +
                                   column.target * layout.lanes),
         static_cast<std::int32_t>(source % tiling.block * layout.source_size() +
                                   row.source * layout.source_pitch() +
                                   column.source * layout.lanes),
         static_cast<std::int32_t>(i)});
  }

  std::vector<std::int32_t> words(1 + 2 * kept.size());
  std::vector<std::int32_t> segments;
  std::size_t done = 0;
  const auto add_start = [&] {
    words.push_back(static_cast<std::int32_t>(segments.size() / 2));
    words.push_back(static_cast<std::int32_t>(done));
  };
  for (std::vector<Entry>& cell : cells) {
    add_start();
    std::stable_sort(cell.begin(), cell.end(),
                     [](Entry a, Entry b) { return a.target < b.target; });
    std::vector<std::span<const Entry>> runs;
    for (auto begin = cell.begin(); begin != cell.end();) {
      const auto end = std::find_if(begin, cell.end(),
                                    [&](Entry entry) { return entry.target != begin->target; });
      runs.emplace_back(std::exchange(begin, end), end);
    }
    for (auto begin = runs.begin(); begin != runs.end();) {
      const auto end = std::find_if(begin + 1, runs.end(), [&](std::span<const Entry> run) {
        return run.data() - begin->data() >= kSortedEntries;
      });
      std::stable_sort(std::exchange(begin, end), end,
                       [](auto a, auto b) { return a.size() < b.size(); });
    }
    for (const std::span<const Entry> run : runs) {
      segments.push_back(run.front().target);
      segments.push_back(static_cast<std::int32_t>(run.size()));
      words[0] = std::max(words[0], segments.back());
      for (const Entry entry : run) {
        words[1 + done] = entry.position;
        words[1 + kept.size() + done++] = entry.offset;
      }
    }
  }
  add_start();
  words.insert(words.end(), segments.begin(), segments.end());
  return words;
}

}  // namespace reprise::detail::cpu
