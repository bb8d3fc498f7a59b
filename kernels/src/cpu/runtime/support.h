// What CPU kernels share besides vectors: task sizes, each thread's buffer, and index checks.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "reprise/kernels/kernel.h"
#include "reprise/kernels/parallel.h"

namespace reprise::detail::cpu {

inline constexpr std::size_t kCacheLine = 64;

/// Elements in one task of a streaming kernel: about a microsecond, several times what it costs to
/// hand a task to another core.
inline constexpr std::int64_t kGrain = 8192;

/// How many items of `elements` each make up one task.
constexpr std::int64_t items_per_task(std::int64_t elements) {
  return ceil_div(kGrain, std::max<std::int64_t>(elements, 1));
}

/// The most columns that one task takes of a tensor that it walks row by row.
inline constexpr std::int64_t kStrip = 256;

/// The largest power of two that is at most `value`, or else 1.
constexpr std::int64_t power_of_two_below(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(value | 1)));
}

inline constexpr std::int64_t kThreadBufferFloats = std::int64_t{1} << 18;

/// This thread's own 64-byte-aligned buffer, for data that should stay in its core's cache.
float* thread_buffer();

[[noreturn]] void fail_index(const char* op, std::int64_t index, std::int64_t limit);

/// Throws unless `index` is in [0, limit). The pool hands the error to the thread that launched.
inline void check_index(std::int64_t index, std::int64_t limit, const kernels::CpuStream& stream) {
  if (static_cast<std::uint64_t>(index) >= static_cast<std::uint64_t>(limit)) [[unlikely]] {
    fail_index(stream.op, index, limit);
  }
}

}  // namespace reprise::detail::cpu
