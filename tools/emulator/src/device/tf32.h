// Rounding and truncation of float32 to TF32, the input format of tensor cores.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace reprise::emulator {

inline constexpr std::uint32_t kTf32DroppedBits = (1U << 13) - 1;

/// What a tensor core makes of a float that was not rounded first.
inline float truncate_to_tf32(float x) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & ~kTf32DroppedBits);
}

/// Rounds to 10 mantissa bits, with ties away from zero.
inline float round_to_tf32(float x) {
  if (!std::isfinite(x)) return x;
  constexpr std::uint32_t kHalf = (kTf32DroppedBits + 1) / 2;
  return truncate_to_tf32(std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) + kHalf));
}

}  // namespace reprise::emulator
