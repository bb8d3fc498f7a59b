// Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
//
// A random op gets a `Draw`, and block b of that draw is four words that depend on nothing else.
// Any thread of any device can therefore compute any element, and all agree.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/host_device.h"
#include "reprise/kernels/detail/math.h"

namespace reprise::detail::philox {

/// The key and the number of a draw, as kernels find them in their int64[2] operand.
struct Draw {
  std::uint64_t seed;
  std::uint64_t number;  ///< How many draws the generator had made before.
};

struct Block {
  std::uint32_t word[4];
};

inline constexpr int kRounds = 10;
inline constexpr std::uint32_t kMultiplier0 = 0xD2511F53;
inline constexpr std::uint32_t kMultiplier1 = 0xCD9E8D57;
inline constexpr std::uint32_t kKeyStep0 = 0x9E3779B9;
inline constexpr std::uint32_t kKeyStep1 = 0xBB67AE85;

REPRISE_HOST_DEVICE std::uint32_t low(std::uint64_t x) { return static_cast<std::uint32_t>(x); }
REPRISE_HOST_DEVICE std::uint32_t high(std::uint64_t x) { return low(x >> 32); }

REPRISE_HOST_DEVICE Block block(Draw draw, std::uint64_t index) {
  Block c = {{low(index), high(index), low(draw.number), high(draw.number)}};
  std::uint32_t key0 = low(draw.seed);
  std::uint32_t key1 = high(draw.seed);
  for (int round = 0; round < kRounds; ++round, key0 += kKeyStep0, key1 += kKeyStep1) {
    const std::uint64_t p0 = std::uint64_t{kMultiplier0} * c.word[0];
    const std::uint64_t p1 = std::uint64_t{kMultiplier1} * c.word[2];
    c = {{high(p1) ^ c.word[1] ^ key0, low(p1), high(p0) ^ c.word[3] ^ key1, low(p0)}};
  }
  return c;
}

/// A uniform number in [0, 1).
REPRISE_HOST_DEVICE float unit(std::uint32_t word) {
  return static_cast<float>(static_cast<std::int32_t>(word >> 8)) * 0x1p-24f;
}

/// A uniform number in [from, to).
REPRISE_HOST_DEVICE float uniform(std::uint32_t word, float from, float to) {
  const float value = fmaf(unit(word), to - from, from);
  return value < to ? value : from;
}

/// A standard normal number, by Box and Muller's method.
REPRISE_HOST_DEVICE float normal(std::uint32_t first, std::uint32_t second) {
  const float radius = sqrtf(-2 * math::log(1 - unit(first)));
  // The sine over half a turn is distributed as over a whole one, and its series is short there.
  const float angle = (unit(second) - 0.5f) * 3.14159265f;  // NOLINT(modernize-use-std-numbers)
  return radius * angle *
         math::polynomial(angle * angle, 1.f, -1.f / 6, 1.f / 120, -1.f / 5040, 1.f / 362880,
                          -1.f / 39916800.f);
}

/// A uniform integer in [from, from + span). The bias is below span / 2^64.
REPRISE_HOST_DEVICE std::int64_t integer(std::uint32_t first, std::uint32_t second,
                                         std::int64_t from, std::uint64_t span) {
  const std::uint64_t bits = std::uint64_t{second} << 32 | first;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(from) + bits % span);
}

}  // namespace reprise::detail::philox
