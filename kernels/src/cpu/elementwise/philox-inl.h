// Draws Philox words with explicit vectors. This file is compiled once for each target.
#if defined(REPRISE_PHILOX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_PHILOX_INL_H
#undef REPRISE_PHILOX_INL_H
#else
#define REPRISE_PHILOX_INL_H
#endif

#include <cstring>

#include "cpu/runtime/simd-inl.h"
#include "reprise/kernels/detail/philox.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

inline constexpr std::int64_t kTileBlocks = 128;
inline constexpr std::int64_t kTileWords = 4 * kTileBlocks;

#if HWY_TARGET == HWY_SCALAR

inline void draw_blocks(philox::Draw draw, std::uint64_t first, std::int64_t count, void* words) {
  for (std::int64_t i = 0; i < count; ++i) {
    const philox::Block block = philox::block(draw, first + i);
    std::memcpy(static_cast<std::byte*>(words) + i * sizeof block, &block, sizeof block);
  }
}

#else

/// Writes `count` blocks, rounded up to a divisor of kTileBlocks.
///
/// Each word is the low half of a 64-bit lane, which is what the widening multiply reads; the high
/// halves hold leftovers. A round then needs no shuffle. Several vectors hide the multiply's
/// latency.
inline void draw_blocks(philox::Draw draw, std::uint64_t first, std::int64_t count, void* words) {
  constexpr hn::ScalableTag<std::uint64_t> kWide;
  constexpr hn::ScalableTag<std::uint32_t> kNarrow;
  constexpr std::int64_t kBlocks = hn::MaxLanes(kWide);
  constexpr int kChains = kRegisters / 8;
  using Wide = hn::Vec<decltype(kWide)>;
  const auto multiplier0 = hn::Set(kNarrow, philox::kMultiplier0);
  const auto multiplier1 = hn::Set(kNarrow, philox::kMultiplier1);

  for (std::int64_t done = 0; done < count; done += kChains * kBlocks) {
    Wide c[kChains][4];
    REPRISE_UNROLL
    for (int i = 0; i < kChains; ++i) {
      c[i][0] = hn::Add(hn::Iota(kWide, 0), hn::Set(kWide, first + done + i * kBlocks));
      c[i][1] = hn::ShiftRight<32>(c[i][0]);
      c[i][2] = hn::Set(kWide, philox::low(draw.number));
      c[i][3] = hn::Set(kWide, philox::high(draw.number));
    }
    Wide key0 = hn::Set(kWide, philox::low(draw.seed));
    Wide key1 = hn::Set(kWide, philox::high(draw.seed));
    for (int round = 0; round < philox::kRounds; ++round) {
      REPRISE_UNROLL
      for (Wide* word : c) {
        const Wide p0 = hn::MulEven(hn::BitCast(kNarrow, word[0]), multiplier0);
        const Wide p1 = hn::MulEven(hn::BitCast(kNarrow, word[2]), multiplier1);
        word[0] = hn::Xor3(hn::ShiftRight<32>(p1), word[1], key0);
        word[2] = hn::Xor3(hn::ShiftRight<32>(p0), word[3], key1);
        word[1] = p1;
        word[3] = p0;
      }
      key0 = hn::Add(key0, hn::Set(kWide, philox::kKeyStep0));
      key1 = hn::Add(key1, hn::Set(kWide, philox::kKeyStep1));
    }
    REPRISE_UNROLL
    for (int i = 0; i < kChains; ++i) {
      const Wide low_half = hn::Set(kWide, 0xffffffff);
      const Wide front = hn::OrAnd(hn::ShiftLeft<32>(c[i][1]), c[i][0], low_half);
      const Wide back = hn::OrAnd(hn::ShiftLeft<32>(c[i][3]), c[i][2], low_half);
      hn::StoreInterleaved2(front, back, kWide,
                            static_cast<std::uint64_t*>(words) + 2 * (done + i * kBlocks));
    }
  }
}

#endif

/// The same bytes, as the type that a kernel reads them in.
using Word [[gnu::may_alias]] = std::uint32_t;
using HalfWord [[gnu::may_alias]] = std::uint16_t;

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
