// Vector helpers. Like the kernels that use it, this file is compiled once for each target.
#if defined(REPRISE_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_SIMD_INL_H
#undef REPRISE_SIMD_INL_H
#else
#define REPRISE_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "reprise/kernels/bfloat16.h"

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define REPRISE_UNROLL _Pragma("GCC unroll 16")
// A lambda that takes or returns vectors must not become a call.
#define REPRISE_INLINED __attribute__((always_inline))
// For a loop whose arrays either coincide or do not overlap.
#ifdef __clang__
#define REPRISE_VECTORIZE _Pragma("clang loop vectorize(assume_safety)")
#else
#define REPRISE_VECTORIZE _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr std::int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr std::int64_t kLineFloats = 16;
inline constexpr int kRegisters = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32;
/// On other targets Highway's masked loads and stores touch the whole vector.
inline constexpr bool kHasMaskedMemory = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

/// The first `count` lanes from memory, and zeros. No other memory is touched.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_first(Tag tag, const float* from, std::int64_t count) {
  if constexpr (kHasMaskedMemory) {
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
  } else {
    if (count == static_cast<std::int64_t>(hn::Lanes(tag))) return hn::LoadU(tag, from);
    HWY_ALIGN float lanes[kLanes] = {};
    std::copy_n(from, count, lanes);
    return hn::Load(tag, lanes);
  }
}

HWY_INLINE Vector load_first(const float* from, std::int64_t count) {
  return load_first(kFloats, from, count);
}

HWY_INLINE Vector load_whole(const float* from) { return hn::LoadU(kFloats, from); }

HWY_INLINE Vector load_whole(const BFloat16* from) {
  const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, Floats>(), &from->bits);
  return hn::BitCast(kFloats,
                     hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Floats>(), halves)));
}

HWY_INLINE Vector load_first(const BFloat16* from, std::int64_t count) {
  BFloat16 lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load_whole(lanes);
}

HWY_INLINE void store_first(Vector value, float* to, std::int64_t count) {
  if (count == kLanes) {
    hn::StoreU(value, kFloats, to);
  } else if constexpr (kHasMaskedMemory) {
    hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
  } else {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(value, kFloats, lanes);
    std::copy_n(lanes, count, to);
  }
}

/// Stops the compiler from loading a vector again for each instruction that uses it.
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& value) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(value.raw));
#endif
}

HWY_INLINE float sum_of_lanes(Vector value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

/// Unlike Max, it keeps a NaN on every target.
HWY_INLINE Vector relu(Vector value) {
  return hn::IfThenZeroElse(hn::Lt(value, hn::Zero(kFloats)), value);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
