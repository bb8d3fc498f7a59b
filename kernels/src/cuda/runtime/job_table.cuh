// Several jobs in one launch. The table travels as the kernel's argument, so a captured step needs
// none in memory. Each job has whole blocks.
#pragma once

#include <bit>
#include <cstdint>

#include "cuda/runtime/launch.cuh"

namespace reprise::detail::cuda {

template <class Job, int kCapacity>
struct JobTable {
  static_assert(std::has_single_bit(unsigned{kCapacity}));

  struct Place {
    int index;
    std::int64_t block;  ///< Among the job's own.
  };

  bool is_full() const { return count == kCapacity; }

  void add(const Job& job, std::int64_t own_blocks) {
    first_blocks[count] = static_cast<unsigned>(blocks);
    jobs[count++] = job;
    blocks += own_blocks;
  }

  /// The last job that starts at or before the block. An empty one shares its successor's start.
  __device__ Place find(unsigned block = blockIdx.x) const {
    int index = 0;
    for (int step = kCapacity / 2; step > 0; step /= 2) {
      if (index + step < count && first_blocks[index + step] <= block) index += step;
    }
    return {index, block - first_blocks[index]};
  }

  std::int64_t blocks = 0;
  int count = 0;
  unsigned first_blocks[kCapacity] = {};
  Job jobs[kCapacity] = {};
};

/// Launches `kernel` with a job for each of `kernels`. `add(table, each)` adds one.
template <class Table, class Kernels, class Add>
void enqueue_jobs(void (*kernel)(Table), const Kernels& kernels, const CudaStream& stream,
                  Add add) {
  for (auto next = kernels.begin(); next != kernels.end();) {
    Table table;
    while (next != kernels.end() && !table.is_full()) add(table, *next++);
    enqueue(kernel, {table.blocks}, stream, table);
  }
}

}  // namespace reprise::detail::cuda
