// Convolution as an implicit GEMM: im2col, one panel at a time.
//
// The unfolded input, [channels * taps, positions * batch], never exists whole. A task gathers one
// panel of it at a time: a slab of channels by a few hundred lanes, which stays in L2.
//   forward          y[out, lanes] += w[out, slab] panel       tasks own lanes and outputs
//   weight gradient  dw[out, slab] += dy[out, lanes] panel^T   tasks own slabs, and parts of lanes
//   input gradient   panel = w[out, slab]^T dy[out, lanes]     tasks own slabs, and add the panel
#include "cpu/conv/dense_methods.h"
#include "cpu/conv/workspace.h"
#include "cpu/runtime/support.h"

namespace reprise::detail::cpu {
namespace {

constexpr std::int64_t kPanelLanes = 192;
constexpr std::int64_t kShallowPanelLanes = 576;  // Where each lane has little work.
constexpr std::int64_t kSlabDepth = 256;
constexpr std::int64_t kTileRows = 24;  // Whole tiles of a product, of any shape.
constexpr std::int64_t kMaxDotOutputs = 4;
/// The tasks of a gradient, if its shape has that many. The number does not follow the thread
/// count, since the order of the sums follows it.
constexpr std::int64_t kGradientTasks = 16;

/// A narrower product would not repay converting its panels.
bool is_in_pairs(const ConvGeometry& g) {
  constexpr std::int64_t kLeastSide = 16;
  return g.allows_bf16 && std::min(g.out, g.in * g.window.taps()) >= kLeastSide * g.groups;
}

TileAxis taps_of(const WindowAxis& window, std::int64_t extent) {
  return {extent, window.outputs(extent), window.stride,
          even_shifts(-window.padding, window.size, window.dilation)};
}

/// Channels of one group.
struct Slab {
  std::int64_t group, channel, channels;
  std::int64_t column, depth;  ///< Its columns in a row of the filter.
};

struct Layout {
  explicit Layout(const ConvGeometry& g)
      : lanes(g.out_plane()),
        taps(g.window.taps()),
        in(g.in / g.groups),
        out(g.out / g.groups),
        row(in * taps),
        slab_channels(ceil_div(in, ceil_div(in, std::max<std::int64_t>(kSlabDepth / taps, 1)))),
        group_slabs(ceil_div(in, slab_channels)),
        slabs(g.groups * group_slabs) {
    const std::int64_t most = row + out <= kSlabDepth / 2 ? kShallowPanelLanes : kPanelLanes;
    panel_lanes = lanes <= most + most / 2
                      ? round_up(lanes, vector_lanes())
                      : round_up(ceil_div(lanes, ceil_div(lanes, most)), 4 * vector_lanes());
    panels = ceil_div(lanes, panel_lanes);
  }

  Slab slab(std::int64_t index) const {
    const std::int64_t first = index % group_slabs * slab_channels;
    const std::int64_t channels = std::min(slab_channels, in - first);
    const std::int64_t group = index / group_slabs;
    return {group, group * in + first, channels, first * taps, channels * taps};
  }
  std::int64_t panel_floats() const { return slab_channels * taps * panel_lanes; }
  std::int64_t lanes_in(std::int64_t panel) const {
    return std::min(panel_lanes, lanes - panel * panel_lanes);
  }
  void aim(LaneMap& map, const Tiles& tiles, std::int64_t panel) const {
    map.aim(tiles, panel * panel_lanes, panel_lanes / vector_lanes());
  }
  std::int64_t slabs_per_task() const { return ceil_div(slabs, kGradientTasks); }
  /// The parts of the lanes that each have a weight gradient of their own.
  std::int64_t lane_parts() const {
    return power_of_two_below(std::min(panels / 2, kGradientTasks / slabs));
  }

  std::int64_t lanes, taps;
  std::int64_t in, out, row;  // Of one group.
  std::int64_t slab_channels, group_slabs, slabs;
  std::int64_t panel_lanes = 0, panels = 0;
};

Tiles input_tiles(const ConvGeometry& g) {
  return {g.batch, taps_of(g.window.down, g.height), taps_of(g.window.across, g.width)};
}

/// The panels of the unfolded input, for one thread.
class Panels {
 public:
  Panels(const ConvGeometry& g, const Layout& layout, const Tiles& inputs, const In& x)
      : g_(g), layout_(layout), inputs_(inputs), x_(x.data()) {}

  void aim(std::int64_t panel) {
    first_lane_ = panel * layout_.panel_lanes;
    if (!is_in_place_) layout_.aim(own_.source, inputs_, panel);
  }

  /// [slab.depth, lanes]. It lasts until the next call.
  Matrix of(const Slab& slab) const {
    const float* channels = x_ + slab.channel * g_.in_plane();
    if (is_in_place_) return {channels + first_lane_, g_.in_plane(), 1};
    own_.source.gather(channels, slab.channels, unfolded_);
    return {unfolded_, layout_.panel_lanes, 1};
  }

 private:
  /// A pointwise filter needs no unfolding, unless the channels would share the sets of a cache.
  bool reads_in_place() const {
    constexpr std::int64_t kAliasedFloats = 256;
    return g_.window.taps() == 1 && g_.window.down.stride * g_.window.across.stride == 1 &&
           g_.in_plane() == g_.out_plane() && g_.in_plane() % kAliasedFloats != 0;
  }

  const ConvGeometry& g_;
  const Layout& layout_;
  const Tiles& inputs_;
  const float* x_;
  Workspace& own_ = Workspace::of_this_thread();
  float* unfolded_ = own_.floats(layout_.panel_floats())[0];
  bool is_in_place_ = reads_in_place();
  std::int64_t first_lane_ = 0;
};

void forward(const ConvGeometry& g, const Conv& kernel, const Epilogue& epilogue,
             const CpuStream&) {
  const Layout layout(g);
  const Tiles inputs = input_tiles(g);
  // With few panels, threads share the outputs of each too, at the price of gathering it again.
  const std::int64_t threads = num_threads();
  const bool is_balanced = layout.panels >= 4 * threads || layout.panels % threads == 0;
  const std::int64_t group_parts = is_balanced ? 1 : std::min(g.groups, threads);
  const std::int64_t wanted = is_balanced ? 1 : threads / group_parts;
  const std::int64_t part_outputs = round_up(ceil_div(layout.out, wanted), kTileRows);
  const std::int64_t output_parts = ceil_div(layout.out, part_outputs);

  parallel_tasks(group_parts * output_parts * layout.panels, [&](std::int64_t task) {
    const std::int64_t panel = task % layout.panels;
    const std::int64_t first = task / layout.panels % output_parts * part_outputs;
    const std::int64_t part = task / layout.panels / output_parts;
    const std::int64_t count = std::min(part_outputs, layout.out - first);
    Panels panels(g, layout, inputs, kernel.x);
    panels.aim(panel);
    for (std::int64_t group = g.groups * part / group_parts;
         group < g.groups * (part + 1) / group_parts; ++group) {
      const std::int64_t output = group * layout.out + first;
      for (std::int64_t index = 0; index < layout.group_slabs; ++index) {
        const Slab slab = layout.slab(group * layout.group_slabs + index);
        const bool is_last = index + 1 == layout.group_slabs;
        multiply_with_highway(
            {.m = count,
             .n = layout.lanes_in(panel),
             .k = slab.depth,
             .a = {kernel.weight.data() + output * layout.row + slab.column, layout.row, 1},
             .b = panels.of(slab),
             .c = kernel.y.data() + output * layout.lanes + panel * layout.panel_lanes,
             .c_stride = layout.lanes,
             .relu = is_last && kernel.activation == Activation::relu,
             .method = GemmMethod::resident,
             .row_bias = is_last && kernel.bias.defined() ? kernel.bias.data() + output : nullptr,
             .accumulates = index > 0,
             .epilogue = is_last && epilogue.has_work() ? &epilogue : nullptr,
             .in_pairs = is_in_pairs(g)});
      }
    }
  });
}

void weight_gradient(const ConvGeometry& g, const ConvGradient& kernel, float* scratch) {
  const Layout layout(g);
  const Tiles inputs = input_tiles(g);
  const std::int64_t parts = layout.lane_parts();
  const std::int64_t weights = g.weights();
  parallel_tasks(parts * ceil_div(layout.slabs, layout.slabs_per_task()), [&](std::int64_t task) {
    const std::int64_t part = task % parts;
    const std::int64_t first_slab = task / parts * layout.slabs_per_task();
    const std::int64_t last_slab = std::min(layout.slabs, first_slab + layout.slabs_per_task());
    const std::int64_t first_panel = layout.panels * part / parts;
    float* sums = part == 0 ? kernel.dweight.data() : scratch + (part - 1) * weights;
    Panels panels(g, layout, inputs, kernel.x);
    for (std::int64_t panel = first_panel; panel < layout.panels * (part + 1) / parts; ++panel) {
      panels.aim(panel);
      for (std::int64_t index = first_slab; index < last_slab; ++index) {
        const Slab slab = layout.slab(index);
        const std::int64_t output = slab.group * layout.out;
        multiply(layout.out, slab.depth, layout.lanes_in(panel),
                 {kernel.dy.data() + output * layout.lanes + panel * layout.panel_lanes,
                  layout.lanes, 1},
                 panels.of(slab).transposed(), sums + output * layout.row + slab.column, layout.row,
                 layout.out <= kMaxDotOutputs ? GemmMethod::dots : GemmMethod::packed,
                 /*accumulates=*/panel > first_panel, is_in_pairs(g));
      }
    }
  });
  if (parts == 1) return;
  kernels::parallel_for(weights, items_per_task(parts), [&](std::int64_t begin, std::int64_t end) {
    float* total = kernel.dweight.data();
    for (const float* part = scratch; part < scratch + (parts - 1) * weights; part += weights) {
      for (std::int64_t i = begin; i < end; ++i) total[i] += part[i];
    }
  });
}

void input_gradient(const ConvGeometry& g, const ConvGradient& kernel) {
  Layout layout(g);
  // Slabs add to different channels, so how they are cut changes no bit.
  const std::int64_t threads = num_threads();
  layout.slab_channels =
      ceil_div(layout.in, round_up(layout.group_slabs, ceil_div(threads, g.groups)));
  layout.group_slabs = ceil_div(layout.in, layout.slab_channels);
  const std::int64_t slabs = g.groups * layout.group_slabs;
  const Tiles inputs = input_tiles(g);
  const Tiles outputs{layout.lanes, taps_of({}, 1), taps_of({}, 1)};
  kernels::parallel_for(slabs, ceil_div(slabs, threads), [&](std::int64_t begin, std::int64_t end) {
    Workspace& own = Workspace::of_this_thread();
    const auto [unfolded, dy] = own.floats(layout.panel_floats(), layout.out * layout.panel_lanes);
    for (std::int64_t index = begin; index < end; ++index) {
      const Slab slab = layout.slab(index);
      std::fill_n(kernel.dx.data() + slab.channel * g.in_plane(), slab.channels * g.in_plane(),
                  0.f);
    }
    for (std::int64_t panel = 0; panel < layout.panels; ++panel) {
      layout.aim(own.source, outputs, panel);
      layout.aim(own.target, inputs, panel);
      for (std::int64_t index = begin; index < end; ++index) {
        const Slab slab = layout.slab(index);
        const std::int64_t output = slab.group * layout.out;
        if (index == begin || slab.column == 0) {
          own.source.gather(kernel.dy.data() + output * layout.lanes, layout.out, dy);
        }
        multiply(slab.depth, round_up(layout.lanes_in(panel), vector_lanes()), layout.out,
                 {kernel.weight.data() + output * layout.row + slab.column, 1, layout.row},
                 {dy, layout.panel_lanes, 1}, unfolded, layout.panel_lanes, GemmMethod::resident,
                 /*accumulates=*/false, is_in_pairs(g));
        own.target.add(unfolded, slab.channels, kernel.dx.data() + slab.channel * g.in_plane());
      }
    }
  });
}

void backward(const ConvGeometry& g, const ConvGradient& kernel, const CpuStream& stream) {
  if (kernel.dweight.defined()) weight_gradient(g, kernel, static_cast<float*>(stream.scratch));
  if (kernel.dx.defined()) input_gradient(g, kernel);
}

Prepared prepare_direct(const ConvGeometry& g, ConvPass pass) {
  const std::int64_t more_sums = pass == ConvPass::forward ? 0 : Layout(g).lane_parts() - 1;
  return {.scratch_bytes = more_sums * g.weights() * sizeof(float),
          .variant = is_in_pairs(g) ? "direct_bf16" : ""};
}

double cycles(const ConvGeometry& g) {
  constexpr double kMoveCycles = 4;      // For a vector of a panel or of the output.
  constexpr double kWeightCycles = 0.3;  // To bring a weight from beyond L2.
  const auto vectors = static_cast<double>(ceil_div(g.out_plane(), vector_lanes()));
  const auto weights = static_cast<double>(g.weights());
  // Pairs halve the multiplications, and move a panel once more.
  const std::int64_t panel_moves = is_in_pairs(g) ? 2 : 1;
  const double product_cycles = is_in_pairs(g) ? kProductCycles / 2 : kProductCycles;
  const auto moved = static_cast<double>(panel_moves * g.in * g.window.taps() + g.out);
  return vectors * (product_cycles * weights + kMoveCycles * moved) + kWeightCycles * weights;
}

}  // namespace

const DenseMethod& direct_method() {
  static constexpr DenseMethod kDirect{"direct", [](const ConvGeometry&) { return true; },
                                       cycles,   prepare_direct,
                                       forward,  backward};
  return kDirect;
}

}  // namespace reprise::detail::cpu
