// The exponential of a vector. This file is compiled once for each target.
#if defined(REPRISE_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_EXP_INL_H
#undef REPRISE_EXP_INL_H
#else
#define REPRISE_EXP_INL_H
#endif

#include "cpu/runtime/simd-inl.h"
#include "reprise/kernels/detail/math.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// The function that both devices share, on each lane. The loop compiles to straight vector code.
HWY_INLINE Vector exp(Vector x) {
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, kFloats, lanes);
#pragma GCC unroll 1
  for (float& lane : lanes) lane = math::exp(lane);
  return hn::Load(kFloats, lanes);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
