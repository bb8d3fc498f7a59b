// The register-tiled microkernels of a convolution with a pruned filter. See sparse_layout.h.
#include "cpu/conv/sparse_tiles.h"

#include <utility>

#include "cpu/conv/sparse_layout.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/sparse_tiles.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using cpu::BlockFunction;
using cpu::BlockWork;
using cpu::GradientQueue;

/// Sums the queued vectors, kLanes at a time, while at least `fewest` are waiting.
HWY_NOINLINE void sum_queued(GradientQueue& queue, std::int64_t fewest) {
  for (; queue.pushed - queue.summed >= fewest; queue.summed += kLanes) {
    const std::int64_t count = std::min(kLanes, queue.pushed - queue.summed);
    float* to = queue.sums + queue.summed;
    const Vector sums = sum_each(queue.vectors + (queue.summed & queue.mask) * kLanes);
    store_first(queue.accumulates ? hn::Add(sums, load_first(to, count)) : sums, to, count);
  }
}

/// Backward, the tile of dy that an entry loads serves both gradients.
template <int kRows, int kVectors, bool kTargets, bool kGradients>
void run_block(const BlockWork& given) {
  constexpr int kChains = kRows * kVectors > 4 ? 2 : 1;  // Of the dot product, against latency.
  const BlockWork work = given;                          // A copy, which no store can change.
  const float* source_rows[kRows];
  REPRISE_UNROLL
  for (int r = 0; r < kRows; ++r) source_rows[r] = work.sources + r * work.source_pitch;
  [[maybe_unused]] float* const queued = kGradients ? work.queue->vectors : nullptr;
  [[maybe_unused]] const std::int64_t mask = kGradients ? work.queue->mask : 0;
  [[maybe_unused]] const std::int64_t pushed = kGradients ? work.queue->pushed : 0;

  std::int64_t entry = 0;
  for (const std::int32_t* segment = work.segment; segment < work.segments_end; segment += 2) {
    const std::int64_t target = segment[0];
    const std::int64_t end = entry + segment[1];
    [[maybe_unused]] Vector sums[kRows][kVectors];
    [[maybe_unused]] Vector inputs[kRows][kVectors];
    REPRISE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      REPRISE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const std::int64_t at = target + r * work.target_pitch + v * kLanes;
        if constexpr (kTargets) sums[r][v] = hn::Load(kFloats, work.targets + at);
        if constexpr (kGradients) inputs[r][v] = hn::Load(kFloats, work.inputs + at);
      }
    }
    do {
      const std::int64_t offset = work.offsets[entry];
      [[maybe_unused]] const Vector value =
          hn::Set(kFloats, kTargets ? work.values[work.order[entry]] : 0);
      [[maybe_unused]] Vector dots[kChains];
      REPRISE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        REPRISE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          Vector source = hn::Load(kFloats, source_rows[r] + offset + v * kLanes);
          if constexpr (kTargets && kGradients) keep_in_register(source);
          if constexpr (kTargets) sums[r][v] = hn::MulAdd(value, source, sums[r][v]);
          if constexpr (kGradients) {
            const int i = r * kVectors + v;
            dots[i % kChains] = i < kChains ? hn::Mul(inputs[r][v], source)
                                            : hn::MulAdd(inputs[r][v], source, dots[i % kChains]);
          }
        }
      }
      if constexpr (kGradients) {
        hn::Store(kChains == 1 ? dots[0] : hn::Add(dots[0], dots[kChains - 1]), kFloats,
                  queued + ((pushed + entry) & mask) * kLanes);
      }
    } while (++entry < end);
    if constexpr (kTargets) {
      REPRISE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        REPRISE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          hn::Store(sums[r][v], kFloats,
                    work.targets + target + r * work.target_pitch + v * kLanes);
        }
      }
    }
    if constexpr (kGradients) {
      work.queue->pushed = pushed + entry;
      if (pushed + entry - work.queue->summed >= kLanes) sum_queued(*work.queue, kLanes);
    }
  }
}

template <int kShape, bool kTargets, bool kGradients>
constexpr BlockFunction function_if_it_fits() {
  constexpr int kRows = kShape / cpu::kMaxRowVectors + 1;
  constexpr int kVectors = kShape % cpu::kMaxRowVectors + 1;
  constexpr ConvPass kPass = kGradients ? ConvPass::backward : ConvPass::forward;
  if constexpr (kRows * kVectors <= cpu::tile_capacity(kRegisters, kPass)) {
    return &run_block<kRows, kVectors, kTargets, kGradients>;
  }
  return nullptr;
}

template <bool kTargets, bool kGradients, int... kShapes>
BlockFunction function_among(std::int64_t shape, std::integer_sequence<int, kShapes...>) {
  static constexpr BlockFunction kAll[] = {function_if_it_fits<kShapes, kTargets, kGradients>()...};
  return kAll[shape];
}

BlockFunction function_for(std::int64_t shape, bool wants_targets, bool wants_gradients) {
  constexpr std::make_integer_sequence<int, cpu::kMaxTileRows * cpu::kMaxRowVectors> kShapes;
  if (!wants_gradients) return function_among<true, false>(shape, kShapes);
  return wants_targets ? function_among<true, true>(shape, kShapes)
                       : function_among<false, true>(shape, kShapes);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

BlockFunction block_function(std::int64_t rows, std::int64_t row_vectors, bool wants_targets,
                             bool wants_gradients) {
  return REPRISE_DISPATCH(function_for)((rows - 1) * kMaxRowVectors + row_vectors - 1,
                                        wants_targets, wants_gradients);
}

void drain(GradientQueue& queue) { REPRISE_DISPATCH(sum_queued)(queue, 1); }

}  // namespace reprise::detail::cpu
#endif
