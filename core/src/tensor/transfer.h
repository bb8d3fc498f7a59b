// Copies bytes between the host and a storage, on any device.
#pragma once

#include <cstring>

#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail {

inline void write_from_host(Device device, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  if (device.is_cuda()) return cuda::upload(device.index(), to, from, bytes);
  std::memcpy(to, from, bytes);
}

/// Throws if a kernel on a GPU has met a bad index.
inline void read_to_host(Device device, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return synchronize(device);
  if (device.is_cuda()) return cuda::download(device.index(), to, from, bytes);
  std::memcpy(to, from, bytes);
}

}  // namespace reprise::detail
