// The CPU's runtime: its stream, aligned allocation, and flushing denormals to zero.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reprise/kernels/kernel.h"

namespace reprise::detail::cpu {

/// The CPU's stream has no fault record: a CPU kernel throws at a bad index.
kernels::CpuStream stream();

/// 256-byte aligned, or null if the system has no room.
void* allocate(std::size_t bytes);
void release(void* memory, std::size_t bytes) noexcept;

/// While it lives, this thread treats denormals as zero. They cost a hundred cycles each on some
/// processors, and the caller's own arithmetic must not be affected.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

}  // namespace reprise::detail::cpu
