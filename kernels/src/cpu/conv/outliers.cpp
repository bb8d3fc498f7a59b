// The scan for outliers that Winograd's convolution would spread. Magnitudes are compared as
// integers, among which NaN is the largest.
#include "cpu/conv/outliers.h"

#include <atomic>
#include <bit>
#include <cmath>

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/outliers.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

std::int32_t largest_magnitude_bits(const float* values, std::int64_t count) {
  constexpr hn::RebindToSigned<Floats> kWords;
  const auto bits_of = [=](Vector value)
                           REPRISE_INLINED { return hn::BitCast(kWords, hn::Abs(value)); };
  const std::int64_t whole = count / kLanes * kLanes;
  auto largest = bits_of(load_first(values + whole, count - whole));
  for (std::int64_t i = 0; i < whole; i += kLanes) {
    largest = hn::Max(largest, bits_of(hn::LoadU(kFloats, values + i)));
  }
  return hn::GetLane(hn::MaxOfLanes(kWords, largest));
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {
namespace {

/// Below this, what a value leaves in its neighbours is rounding at the scale of activations.
constexpr float kLeastOutlier = 512;
/// From here on a value is an outlier whatever the others are.
constexpr float kCertainOutlier = 65536;

float largest_magnitude(const float* values, std::int64_t count) {
  std::atomic<std::int32_t> largest = 0;
  kernels::parallel_for(count, 4 * kGrain, [&](std::int64_t begin, std::int64_t end) {
    const std::int32_t own = REPRISE_DISPATCH(largest_magnitude_bits)(values + begin, end - begin);
    std::int32_t known = largest.load();
    while (known < own && !largest.compare_exchange_weak(known, own)) {
    }
  });
  return std::bit_cast<float>(largest.load());
}

}  // namespace

bool has_outliers(const float* values, std::int64_t count) {
  const float largest = largest_magnitude(values, count);
  if (largest < kLeastOutlier) return false;
  if (!(largest < kCertainOutlier)) return true;
  // Data that is merely large has values at every scale. A no-data value stands apart.
  return std::none_of(values, values + count, [&](float value) {
    return std::abs(value) >= largest / 32 && std::abs(value) < largest / 4;
  });
}

}  // namespace reprise::detail::cpu
#endif
