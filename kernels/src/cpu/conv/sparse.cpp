// Divides a convolution with a pruned filter among threads. See sparse_layout.h.
//
// A task takes some groups of lanes for one part of the targets. The entries' gradients sum over
// lanes, so the groups are cut into shares by their number alone, and the shares added in order.
#include <bit>

#include "cpu/conv/sparse_layout.h"
#include "cpu/conv/sparse_tiles.h"
#include "cpu/conv/workspace.h"
#include "cpu/runtime/support.h"

namespace reprise::detail {
namespace cpu {
namespace {

constexpr std::int64_t kMaxShares = 16;

/// Either pass. Operands that are not needed are null.
struct SparsePass {
  const float* source;
  const float* values;
  float* target;
  const float* bias = nullptr;
  Activation activation = Activation::none;
  const float* input = nullptr;
  float* dvalues = nullptr;
};

class SparseRun {
 public:
  SparseRun(const ConvGeometry& geometry, ConvPass pass, const SparseSchedule& schedule,
            std::int64_t entries, const SparsePass& operands, void* scratch)
      : tiling_(schedule.tiling),
        layout_(geometry, pass, tiling_),
        schedule_(schedule.words.data<std::int32_t>(), entries, tiling_.parts * layout_.blocks),
        entries_(entries),
        io_(operands),
        shares_(io_.dvalues != nullptr ? std::min(layout_.groups, kMaxShares) : layout_.groups),
        gradients_(static_cast<float*>(scratch)),
        run_block_(block_function(tiling_.rows, tiling_.columns * tiling_.vectors,
                                  io_.target != nullptr, io_.dvalues != nullptr)) {}

  void run() const {
    parallel_tasks(shares_ * tiling_.parts, [&](std::int64_t task) {
      const std::int64_t share = task % shares_;
      const std::int64_t first = layout_.groups * share / shares_;
      for (std::int64_t group = first; group < layout_.groups * (share + 1) / shares_; ++group) {
        run_group(group, task / shares_, share, /*accumulates=*/group > first);
      }
    });
    if (io_.dvalues != nullptr) add_shares();
  }

 private:
  float* gradients_of(std::int64_t share) const { return gradients_ + share * entries_; }

  void add_shares() const {
    kernels::parallel_for(entries_, kGrain / 2, [&](std::int64_t begin, std::int64_t end) {
      float* total = gradients_of(0);
      for (std::int64_t share = 1; share < shares_; ++share) {
        const float* more = gradients_of(share);
        for (std::int64_t i = begin; i < end; ++i) total[i] += more[i];
      }
      for (std::int64_t i = begin; i < end; ++i) io_.dvalues[schedule_.order[i]] = total[i];
    });
  }

  void run_group(std::int64_t group, std::int64_t part, std::int64_t share,
                 bool accumulates) const {
    const std::int64_t first = part * layout_.part_targets;
    const std::int64_t count = std::min(layout_.part_targets, layout_.targets - first);
    const std::int64_t held = count * layout_.target_size();
    const bool wants_gradients = io_.dvalues != nullptr;
    const auto queue_length = static_cast<std::int64_t>(
        std::bit_ceil(static_cast<std::uint64_t>(schedule_.longest_segment + vector_lanes())));
    Workspace& own = Workspace::of_this_thread();
    const auto [sources, queued, targets, inputs] =
        own.floats(tiling_.block * layout_.source_size(), queue_length * vector_lanes(), held,
                   wants_gradients ? held : 0);
    own.source.aim(layout_.source, group * layout_.lanes, tiling_.vectors);
    own.target.aim(layout_.target, group * layout_.lanes, tiling_.vectors);
    const std::int64_t target_start = first * layout_.target.plane();
    if (wants_gradients) own.target.gather(io_.input + target_start, count, inputs);
    if (io_.target != nullptr) std::fill_n(targets, held, 0.f);

    const std::int64_t cell = part * layout_.blocks;
    GradientQueue queue{
        queued, queue_length - 1,
        wants_gradients ? gradients_of(share) + schedule_.start(cell).entry : nullptr, accumulates};
    for (std::int64_t block = 0; block < layout_.blocks; ++block) {
      const Start start = schedule_.start(cell + block);
      const Start end = schedule_.start(cell + block + 1);
      if (start.entry == end.entry) continue;
      const std::int64_t channel = block * tiling_.block;
      own.source.gather(io_.source + channel * layout_.source.plane(),
                        std::min(tiling_.block, layout_.sources - channel), sources);
      run_block_({.segment = schedule_.segments + 2 * std::int64_t{start.segment},
                  .segments_end = schedule_.segments + 2 * std::int64_t{end.segment},
                  .offsets = schedule_.offsets + start.entry,
                  .order = schedule_.order + start.entry,
                  .values = io_.values,
                  .sources = sources,
                  .source_pitch = layout_.source_pitch(),
                  .targets = targets,
                  .target_pitch = layout_.target_pitch(),
                  .inputs = inputs,
                  .queue = &queue});
    }
    if (wants_gradients) drain(queue);
    if (io_.target == nullptr) return;
    own.target.store(targets, count, io_.target + target_start,
                     io_.bias != nullptr ? io_.bias + first : nullptr, io_.activation);
  }

  const SparseTiling& tiling_;
  SparseLayout layout_;
  ScheduleView schedule_;
  std::int64_t entries_;
  SparsePass io_;
  std::int64_t shares_;
  float* gradients_;  // Each share's, in the schedule's order.
  BlockFunction run_block_;
};

ConvGeometry geometry_of(const SparseConvGradient& kernel) {
  return detail::geometry_of(kernel.x.defined() ? kernel.x.shape : kernel.dx.shape, kernel.dy.shape,
                             kernel.window);
}

std::int64_t entries_of(const SparseConvGradient& kernel) {
  return std::max(kernel.values.numel(), kernel.dvalues.numel());
}

}  // namespace
}  // namespace cpu

void run(const SparseConv& kernel, CpuStream& stream) {
  cpu::SparseRun(geometry_of(kernel.x.shape, kernel.y.shape, kernel.window), ConvPass::forward,
                 kernel.schedule, kernel.values.numel(),
                 {kernel.x.data(), kernel.values.data(), kernel.y.data(), kernel.bias.data(),
                  kernel.activation},
                 stream.scratch)
      .run();
}

Prepared prepare(const SparseConvGradient& kernel, CpuStream&) {
  const cpu::SparseLayout layout(cpu::geometry_of(kernel), ConvPass::backward,
                                 kernel.schedule.tiling);
  const std::int64_t shares =
      kernel.dvalues.defined() ? std::min(layout.groups, cpu::kMaxShares) : 0;
  return {.scratch_bytes = shares * cpu::entries_of(kernel) * sizeof(float)};
}

void run(const SparseConvGradient& kernel, CpuStream& stream) {
  cpu::SparseRun(cpu::geometry_of(kernel), ConvPass::backward, kernel.schedule,
                 cpu::entries_of(kernel),
                 {.source = kernel.dy.data(),
                  .values = kernel.values.data(),
                  .target = kernel.dx.data(),
                  .input = kernel.x.data(),
                  .dvalues = kernel.dvalues.data()},
                 stream.scratch)
      .run();
}

}  // namespace reprise::detail
