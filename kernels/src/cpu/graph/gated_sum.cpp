// The gated sums of a crystal graph convolution; segment_walk.h explains how the work is shared
// out. An edge is a loop over channels that the compiler vectorises. It is bound by arithmetic, so
// a row's sums stay in L1.
#include "reprise/kernels/detail/gated_sum.h"

#include "cpu/graph/segment_walk.h"
#include "cpu/runtime/targets.h"
#include "gated_message.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/graph/gated_sum.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// Calls `use(channel, message)` for each channel of one edge.
template <class Use>
HWY_INLINE void for_each_channel(const GatedEdges& edges, std::int64_t row, std::int64_t entry,
                                 const Use& use) {
  const SegmentCursor segments(edges.segments);
  const std::int64_t channels = edges.channels();
  const std::int64_t depth = edges.depth();
  HWY_ALIGN float with_features[2][cpu::kStrip];
  for (std::int64_t first = 0; first < channels; first += cpu::kStrip) {
    const std::int64_t count = std::min(cpu::kStrip, channels - first);
    const float* other = edges.others.data() + segments.item(entry) * 2 * channels + first;
    const float* gate = edges.own.data() + row * 2 * channels + first;
    const float* value = gate + channels;
    for (std::int64_t k = 0; k < depth; ++k) {
      const float feature = edges.features.data()[segments.edge(entry) * depth + k];
      const float* weight = edges.weight.data() + k * 2 * channels + first;
      REPRISE_VECTORIZE
      for (std::int64_t j = 0; j < count; ++j) {
        with_features[0][j] = fmaf(feature, weight[j], gate[j]);
        with_features[1][j] = fmaf(feature, weight[channels + j], value[j]);
      }
      gate = with_features[0];
      value = with_features[1];
    }
    REPRISE_VECTORIZE
    for (std::int64_t j = 0; j < count; ++j) {
      use(first + j, GatedMessage(gate[j] + other[j], value[j] + other[channels + j]));
    }
  }
}

void add_messages(const GatedEdges& edges, std::int64_t row, std::int64_t begin, std::int64_t end,
                  float* sums) {
  for (std::int64_t entry = begin; entry < end; ++entry) {
    for_each_channel(edges, row, entry, [sums](std::int64_t j, const GatedMessage& gated) HWY_ATTR {
      sums[j] += gated.message();
    });
  }
}

void add_slopes(const GatedEdges& edges, const In& dy, bool reversed, std::int64_t row,
                std::int64_t begin, std::int64_t end, float* sums) {
  const SegmentCursor segments(edges.segments);
  const std::int64_t channels = edges.channels();
  for (std::int64_t entry = begin; entry < end; ++entry) {
    const float* scales = dy.data() + (reversed ? segments.item(entry) : row) * channels;
    for_each_channel(edges, row, entry, [=](std::int64_t j, const GatedMessage& gated) HWY_ATTR {
      const float scale = scales[j];
      sums[j] = fmaf(scale, gated.gate_slope(), sums[j]);
      sums[channels + j] = fmaf(scale, gated.value_slope(), sums[channels + j]);
    });
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

using cpu::SegmentWalk;

constexpr std::int64_t kEffort = 4;

}  // namespace

Prepared prepare(const GatedSum& kernel, CpuStream&) {
  return SegmentWalk::prepare(kernel.y, kernel.edges.segments);
}

void run(const GatedSum& kernel, CpuStream& stream) {
  const auto add = REPRISE_DISPATCH(add_messages);
  SegmentWalk(kernel.y, kernel.edges.segments, Combine::sum, kEffort)
      .run(stream, [&](auto... part) { add(kernel.edges, part...); });
}

Prepared prepare(const GatedSumGradient& kernel, CpuStream&) {
  return SegmentWalk::prepare(kernel.down, kernel.edges.segments);
}

void run(const GatedSumGradient& kernel, CpuStream& stream) {
  const auto add = REPRISE_DISPATCH(add_slopes);
  SegmentWalk(kernel.down, kernel.edges.segments, Combine::sum, kEffort)
      .run(stream, [&](auto... part) { add(kernel.edges, kernel.dy, kernel.reversed, part...); });
}

void run(const GatedEdgeGradient& kernel, CpuStream&) {
  const std::int64_t width = kernel.dz.shape[1];
  const std::int64_t used = SegmentCursor(kernel.edges.segments).used();
  const auto add = REPRISE_DISPATCH(add_slopes);
  const auto fill = [&](std::int64_t begin, std::int64_t end) {
    std::fill_n(kernel.dz.data() + begin * width, (end - begin) * width, 0.f);
    for (std::int64_t i = begin; i < std::min(end, used - kernel.first); ++i) {
      const std::int64_t entry = kernel.first + i;
      add(kernel.edges, kernel.dy, false, kernel.rows.data<std::int32_t>()[entry], entry, entry + 1,
          kernel.dz.data() + i * width);
    }
  };
  kernels::parallel_for(kernel.dz.shape[0], cpu::items_per_task(width), fill);
}

}  // namespace reprise::detail
#endif
