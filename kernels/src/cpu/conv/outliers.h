// Detects the inputs on which Winograd's convolution is numerically unsafe.
#pragma once

#include <cstdint>

namespace reprise::detail::cpu {

/// Whether the values hold a NaN, an infinity, or a number that dwarfs the rest, as a raster's
/// no-data value does: -3.4e38, or -9999 among values near 1. It runs on the thread pool.
bool has_outliers(const float* values, std::int64_t count);

}  // namespace reprise::detail::cpu
