// bfloat16 as PTX and the vendor libraries define it, written apart from the library's own.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "device/operation.h"

namespace reprise::emulator {

/// Rounds to nearest, ties to even. Every NaN becomes the canonical one.
inline std::uint16_t to_bfloat16(float x) {
  if (std::isnan(x)) return 0x7FFF;
  const auto bits = std::bit_cast<std::uint32_t>(x);
  const std::uint32_t kept = bits >> 16, dropped = bits & 0xFFFF;
  const bool rounds_up = dropped > 0x8000 || (dropped == 0x8000 && kept % 2 == 1);
  return static_cast<std::uint16_t>(kept + (rounds_up ? 1 : 0));
}

inline float from_bfloat16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

/// Reads floats that device memory holds in either type.
inline void read_floats(Operation& operation, Address from, std::span<float> to, bool is_bfloat16) {
  if (!is_bfloat16) return operation.read(from, std::as_writable_bytes(to));
  std::vector<std::uint16_t> narrow(to.size());
  operation.read(from, std::as_writable_bytes(std::span(narrow)));
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = from_bfloat16(narrow[i]);
}

/// Writes floats to device memory that holds either type.
inline void write_floats(Operation& operation, Address to, std::span<const float> from,
                         bool is_bfloat16) {
  if (!is_bfloat16) return operation.write(to, std::as_bytes(from));
  std::vector<std::uint16_t> narrow(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) narrow[i] = to_bfloat16(from[i]);
  operation.write(to, std::as_bytes(std::span(narrow)));
}

}  // namespace reprise::emulator
