// bfloat16: the upper half of a float32, so the same range with 8 bits of precision.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/host_device.h"

namespace reprise {

/// A number as a bfloat16 tensor stores it. It has no arithmetic: convert it to float.
struct BFloat16 {
  BFloat16() = default;

  /// Rounds to nearest, ties to even. A NaN stays one.
  REPRISE_HOST_DEVICE constexpr explicit BFloat16(float x)
      : bits(static_cast<std::uint16_t>(rounded(__builtin_bit_cast(std::uint32_t, x)) >> 16)) {}

  REPRISE_HOST_DEVICE constexpr explicit operator float() const {
    return __builtin_bit_cast(float, std::uint32_t{bits} << 16);
  }

  std::uint16_t bits;

 private:
  REPRISE_HOST_DEVICE static constexpr std::uint32_t rounded(std::uint32_t wide) {
    const std::uint32_t as_nan = wide | ((wide & 0x007F0000) == 0 ? 0x00400000 : 0);
    const std::uint32_t nearest = wide + 0x7FFF + (wide >> 16 & 1);
    return (wide & 0x7FFFFFFF) > 0x7F800000 ? as_nan : nearest;
  }
};

}  // namespace reprise
