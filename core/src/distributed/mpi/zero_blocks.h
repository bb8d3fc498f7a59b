// A lossless encoding that leaves out blocks of zeros, such as the rows of an embedding's gradient
// that no sample looked up. It is the other blocks in order, and then a bit for each block.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace reprise::detail {

inline constexpr std::size_t kZeroBlockBytes = 64;

/// The encoding, or nothing unless it saves an eighth, which repays the copies.
inline std::vector<std::byte> without_zero_blocks(std::span<const std::byte> bytes) {
  constexpr std::array<std::byte, kZeroBlockBytes> kZeros{};
  const std::size_t blocks = bytes.size() / kZeroBlockBytes;
  std::vector<std::byte> bits((blocks + 7) / 8);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < blocks; ++i) {
    if (std::memcmp(&bytes[i * kZeroBlockBytes], kZeros.data(), kZeroBlockBytes) == 0) continue;
    bits[i / 8] |= std::byte{1} << i % 8;
    ++kept;
  }
  if (8 * kept >= 7 * blocks) return {};

  // The bytes after the last whole block always travel.
  const std::span<const std::byte> rest = bytes.subspan(blocks * kZeroBlockBytes);
  std::vector<std::byte> encoded(kept * kZeroBlockBytes + rest.size() + bits.size());
  std::byte* to = encoded.data();
  for (std::size_t i = 0; i < blocks; ++i) {
    if ((bits[i / 8] >> i % 8 & std::byte{1}) == std::byte{}) continue;
    to = std::copy_n(&bytes[i * kZeroBlockBytes], kZeroBlockBytes, to);
  }
  std::ranges::copy(bits, std::ranges::copy(rest, to).out);
  return encoded;
}

/// Decodes in place. `bytes` has the original size, and begins with `encoded_size` of an encoding.
inline void restore_zero_blocks(std::span<std::byte> bytes, std::size_t encoded_size) {
  const std::size_t blocks = bytes.size() / kZeroBlockBytes;
  const std::size_t rest = bytes.size() % kZeroBlockBytes;
  std::byte* from = bytes.data() + encoded_size - (blocks + 7) / 8;
  const std::vector<std::byte> bits(from, bytes.data() + encoded_size);
  std::memmove(bytes.data() + blocks * kZeroBlockBytes, from -= rest, rest);
  for (std::size_t i = blocks; i-- > 0;) {
    std::byte* block = &bytes[i * kZeroBlockBytes];
    if ((bits[i / 8] >> i % 8 & std::byte{1}) == std::byte{}) {
      std::memset(block, 0, kZeroBlockBytes);
    } else {
      std::memmove(block, from -= kZeroBlockBytes, kZeroBlockBytes);
    }
  }
}

}  // namespace reprise::detail
