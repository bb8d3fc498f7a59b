// Launching a kernel. Every grid is one-dimensional, since only x goes beyond 65,535 blocks.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cuda/runtime/check.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlockThreads = 256;

struct Grid {
  std::int64_t blocks = 0;
  int block_threads = kBlockThreads;
  std::size_t shared_bytes = 0;
};

/// A grid of at least `count` threads.
inline Grid threads(std::int64_t count) { return {.blocks = ceil_div(count, kBlockThreads)}; }

/// The least power of two that gives each of `items` a lane, but no more than `limit`.
inline int lanes_for(std::int64_t items, int limit = kWarp) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(items, limit))));
}

/// This thread's number in a grid made by `threads`.
__device__ inline std::int64_t thread_index() {
  return std::int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
}

/// Queues `kernel`, unless the grid is empty, and throws if the launch is refused.
template <class... Parameters>
void enqueue(void (*kernel)(Parameters...), const Grid& grid, const CudaStream& stream,
             const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks == 0) return;
  check_grid(grid.blocks, stream.op);
  kernel<<<static_cast<unsigned>(grid.blocks), grid.block_threads, grid.shared_bytes,
           stream.handle>>>(arguments...);
  check(cudaGetLastError(), stream.op, "a kernel launch");
}

}  // namespace reprise::detail::cuda
