// The alignment of device memory and of vectorised accesses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reprise/kernels/detail/host_device.h"

namespace reprise::detail::cuda {

/// The widest access that a thread can make.
inline constexpr int kVectorBytes = 16;
/// What allocations and scratch are aligned to. A replay keeps addresses modulo this.
inline constexpr int kAllocationAlignment = 256;

REPRISE_HOST_DEVICE bool is_aligned(const void* address, std::size_t bytes = kVectorBytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

inline int offset_from_alignment(const void* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % kAllocationAlignment);
}

}  // namespace reprise::detail::cuda
