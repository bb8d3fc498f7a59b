// Fast integer division by an invariant divisor, for index arithmetic.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace reprise::detail::cuda {

/// Divides by a number that the host knows with one multiplication (Granlund and Montgomery, 1994).
/// A GPU has no integer divide, and its routine for 64 bits would dominate a kernel that only moves
/// memory.
class Divider {
 public:
  Divider() = default;

  /// An extent of 0 has nothing to divide, and counts as 1.
  explicit Divider(std::int64_t divisor) : divisor_(std::max<std::int64_t>(divisor, 1)) {
    const auto wide = static_cast<std::uint64_t>(divisor_);
    shift_ = std::countr_zero(std::bit_ceil(wide));
    const __uint128_t excess = std::bit_ceil(wide) - wide;
    multiplier_ = static_cast<std::uint64_t>((excess << 64) / wide) + 1;
  }

  __host__ __device__ std::int64_t divisor() const { return divisor_; }

  /// Takes the fastest coordinate off a flat index: returns the remainder and leaves the quotient.
  __device__ std::int64_t peel(std::int64_t& index) const {
    const auto dividend = static_cast<std::uint64_t>(index);
    index = static_cast<std::int64_t>((__umul64hi(dividend, multiplier_) + dividend) >> shift_);
    return static_cast<std::int64_t>(dividend) - index * divisor_;
  }

 private:
  std::int64_t divisor_ = 1;
  std::uint64_t multiplier_ = 1;
  int shift_ = 0;
};

}  // namespace reprise::detail::cuda
