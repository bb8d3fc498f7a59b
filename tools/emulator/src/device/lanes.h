// The SIMT basics: lane masks, a register's value in each of a warp's 32 lanes, and bit casts.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace reprise::emulator {

inline constexpr unsigned kWarpSize = 32;
inline constexpr unsigned kMaxBlockThreads = 1024;

using LaneMask = std::uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

/// One register across a warp. Reading truncates to the instruction's type, so the bits above that
/// type may hold anything and wrapping arithmetic is the same for every width.
using Lanes = std::array<std::uint64_t, kWarpSize>;

constexpr bool has_lane(LaneMask lanes, unsigned lane) { return ((lanes >> lane) & 1) != 0; }
constexpr unsigned first_lane(LaneMask lanes) {
  return static_cast<unsigned>(std::countr_zero(lanes));
}

template <class Body>
void for_each_lane(LaneMask lanes, Body body) {
  for (; lanes != 0; lanes &= lanes - 1) body(first_lane(lanes));
}

inline void assign(Lanes& destination, LaneMask lanes, const Lanes& source) {
  if (lanes == kAllLanes) {
    destination = source;
  } else {
    for_each_lane(lanes, [&](unsigned lane) { destination[lane] = source[lane]; });
  }
}

inline void broadcast(Lanes& destination, LaneMask lanes, std::uint64_t bits) {
  if (lanes == kAllLanes) {
    destination.fill(bits);
  } else {
    for_each_lane(lanes, [&](unsigned lane) { destination[lane] = bits; });
  }
}

/// The lanes in which a predicate register is true.
inline LaneMask lanes_where(const Lanes& predicate) {
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    lanes |= static_cast<LaneMask>(predicate[lane] & 1) << lane;
  }
  return lanes;
}

template <class T>
T from_bits(std::uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

/// Signed integers are sign-extended, as PTX requires when a register is wider than the type.
template <class T>
std::uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<std::uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<std::uint64_t>(value);
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

}  // namespace reprise::emulator
