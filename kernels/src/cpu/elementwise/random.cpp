// Random kernels draw a tile of Philox words into L1 with explicit vectors, and then turn the words
// into results with a plain loop.
#include "reprise/kernels/detail/random.h"

#include "cpu/elementwise/chain_parts.h"
#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"
#include "reprise/kernels/detail/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/random.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

void random_range(const Random& kernel, std::int64_t begin, std::int64_t end) {
  const philox::Draw draw = *kernel.draw.data<philox::Draw>();
  const std::int64_t per_block = kernel.distribution == Distribution::uniform ? 4 : 2;
  const auto a = kernel.a.as<float>();
  const auto b = kernel.b.as<float>();
  alignas(64) std::uint64_t tile[kTileWords / 2];
  const Word* words = reinterpret_cast<const Word*>(tile);
  for (; begin < end; begin += kTileBlocks * per_block) {
    const std::int64_t count = std::min(kTileBlocks * per_block, end - begin);
    draw_blocks(draw, begin / per_block, ceil_div(count, per_block), tile);
    if (kernel.distribution == Distribution::uniform) {
      float* y = kernel.y.data() + begin;
      for (std::int64_t i = 0; i < count; ++i) y[i] = philox::uniform(words[i], a, b);
    } else if (kernel.distribution == Distribution::normal) {
      float* y = kernel.y.data() + begin;
      for (std::int64_t i = 0; i < count; ++i) {
        y[i] = fmaf(philox::normal(words[2 * i], words[2 * i + 1]), b, a);
      }
    } else {
      std::int64_t* y = kernel.y.data<std::int64_t>() + begin;
      const auto from = kernel.a.as<std::int64_t>();
      const std::uint64_t span = kernel.b.as<std::uint64_t>() - kernel.a.as<std::uint64_t>();
      for (std::int64_t i = 0; i < count; ++i) {
        y[i] = philox::integer(words[2 * i], words[2 * i + 1], from, span);
      }
    }
  }
}

void dropout_range(float* y, const float* x, const DropoutRule& rule, Activation activation,
                   std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kPerBlock = 8;
  const philox::Draw draw = *rule.draw.data<philox::Draw>();
  const float floor = activation == Activation::relu ? 0 : -math::kInfinity;
  const float scale = rule.scale;
  const std::int32_t threshold = rule.threshold;
  alignas(64) std::uint64_t tile[kTileWords / 2];
  for (std::int64_t count = 0; begin < end; begin += count, x += count, y += count) {
    const std::int64_t skipped = begin % kPerBlock;
    count = std::min(kTileBlocks * kPerBlock - skipped, end - begin);
    draw_blocks(draw, begin / kPerBlock, ceil_div(skipped + count, kPerBlock), tile);
    const HalfWord* bits = reinterpret_cast<const HalfWord*>(tile) + skipped;
    REPRISE_VECTORIZE
    for (std::int64_t i = 0; i < count; ++i) {
      const float kept = math::at_least(x[i], floor) * scale;
      const std::int32_t drawn = bits[i];
      y[i] = drawn >= threshold ? kept : 0;
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

static_assert(cpu::kGrain % 8 == 0, "A task must begin with a block.");

void run(const Random& kernel, CpuStream&) {
  kernels::parallel_for(kernel.y.numel(), cpu::kGrain, [&](std::int64_t begin, std::int64_t end) {
    REPRISE_DISPATCH(random_range)(kernel, begin, end);
  });
}

void cpu::drop_range(float* y, const float* x, const DropoutRule& rule, Activation activation,
                     std::int64_t begin, std::int64_t end) {
  REPRISE_DISPATCH(dropout_range)(y, x, rule, activation, begin, end);
}

void run(const Dropout& kernel, CpuStream&) {
  kernels::parallel_for(kernel.y.numel(), cpu::kGrain, [&](std::int64_t begin, std::int64_t end) {
    cpu::drop_range(kernel.y.data() + begin, kernel.x.data() + begin, kernel.rule,
                    kernel.activation, begin, end);
  });
}

}  // namespace reprise::detail
#endif
