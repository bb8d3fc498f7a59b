// Dropout fused with a residual sum or with GELU, on the CPU. As in random.cpp, a tile of Philox
// words is drawn into L1, and a plain loop uses it.
#include "reprise/kernels/detail/fused_dropout.h"

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/fused_dropout.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kDrawsPerBlock = 8;
constexpr std::int64_t kTileElements = kTileBlocks * kDrawsPerBlock;

/// Decides on a tile of elements at a time.
class Decisions {
 public:
  explicit Decisions(const DropoutRule& rule) : rule_(rule) {}

  /// A half-word for each element. Without dropout they are 0, and so is the threshold.
  const HalfWord* draw(std::int64_t first, std::int64_t count) {
    if (rule_.drops()) {
      draw_blocks(*rule_.draw.data<philox::Draw>(), first / kDrawsPerBlock,
                  ceil_div(count, kDrawsPerBlock), tile_);
    }
    return reinterpret_cast<const HalfWord*>(tile_);
  }

 private:
  alignas(64) std::uint64_t tile_[kTileWords / 2] = {};
  const DropoutRule& rule_;
};

void add_range(const DropoutAdd& kernel, std::int64_t begin, std::int64_t end) {
  const float scale = kernel.dropout.scale;
  const std::int32_t threshold = kernel.dropout.threshold;
  for (Decisions decisions(kernel.dropout); begin < end; begin += kTileElements) {
    const std::int64_t count = std::min(kTileElements, end - begin);
    const HalfWord* bits = decisions.draw(begin, count);
    const float* x = kernel.x.data() + begin;
    const float* residual = kernel.residual.data() + begin;
    float* y = kernel.y.data() + begin;
    REPRISE_VECTORIZE
    for (std::int64_t i = 0; i < count; ++i) {
      const float kept = x[i] * scale;
      const std::int32_t drawn = bits[i];
      y[i] = residual[i] + (drawn >= threshold ? kept : 0);
    }
  }
}

template <bool kWithTanh>
void gelu_tiles(const GeluDropout& kernel, std::int64_t begin, std::int64_t end) {
  const float scale = kernel.dropout.scale;
  const std::int32_t threshold = kernel.dropout.threshold;
  float unwanted[kTileElements];
  for (Decisions decisions(kernel.dropout); begin < end; begin += kTileElements) {
    const std::int64_t count = std::min(kTileElements, end - begin);
    const HalfWord* bits = decisions.draw(begin, count);
    const float* x = kernel.x.data() + begin;
    float* y = kernel.y.data() + begin;
    float* slope = kernel.slope.defined() ? kernel.slope.data() + begin : unwanted;
    REPRISE_VECTORIZE
    for (std::int64_t i = 0; i < count; ++i) {
      const ValueAndSlope result = gelu_with_slope<kWithTanh>(x[i]);
      const std::int32_t drawn = bits[i];
      y[i] = drawn >= threshold ? result.value * scale : 0;
      slope[i] = drawn >= threshold ? result.slope * scale : 0;
    }
  }
}

void gelu_range(const GeluDropout& kernel, std::int64_t begin, std::int64_t end) {
  kernel.with_tanh ? gelu_tiles<true>(kernel, begin, end) : gelu_tiles<false>(kernel, begin, end);
}

}  // namespace
}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

void run(const DropoutAdd& kernel, CpuStream&) {
  kernels::parallel_for(kernel.y.numel(), cpu::kGrain, [&](std::int64_t begin, std::int64_t end) {
    REPRISE_DISPATCH(add_range)(kernel, begin, end);
  });
}

void run(const GeluDropout& kernel, CpuStream&) {
  kernels::parallel_for(kernel.y.numel(), cpu::kGrain, [&](std::int64_t begin, std::int64_t end) {
    REPRISE_DISPATCH(gelu_range)(kernel, begin, end);
  });
}

}  // namespace reprise::detail
#endif
