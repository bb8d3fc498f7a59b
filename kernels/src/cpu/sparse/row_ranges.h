// Cuts the rows of a CSR pattern into ranges of equal cost, for the kernels that sum rows by index.
#pragma once

#include <algorithm>
#include <cstdint>

namespace reprise::detail::cpu {

/// The cost of starting a row and storing it, counted in entries.
inline constexpr std::int64_t kRowCost = 2;

/// The first row before which the cost of the rows is at least `cost`.
inline std::int64_t row_at_cost(const std::int32_t* offsets, std::int64_t rows, std::int64_t cost) {
  const auto is_before = [&](const std::int32_t& offset) {
    return offset + kRowCost * (&offset - offsets) < cost;
  };
  return std::partition_point(offsets, offsets + rows, is_before) - offsets;
}

}  // namespace reprise::detail::cpu
