// Converts between a pruned filter's kept entries and its dense form, which is channels-last.
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"
#include "reprise/kernels/detail/conv.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// A row holds the weights of one output channel.
struct Rows {
  explicit Rows(const View& filter)
      : channels(filter.shape[1]),
        width(filter.numel() / filter.shape[0]),
        taps(filter.shape[2] * filter.shape[3]) {}

  /// A pattern's columns run through the taps first, and the memory through the channels.
  __device__ std::int64_t place_of(std::int64_t column) const {
    const std::int64_t tap = taps.peel(column);
    return tap * channels + column;
  }

  std::int64_t channels, width;
  Divider taps;
};

/// A block clears a row and then writes its entries. The cache merges the two writes.
__global__ void spread_entries(float* filter, const float* values, const std::int32_t* offsets,
                               const std::int32_t* columns, Rows rows) {
  float* row = filter + blockIdx.x * rows.width;
  const std::int64_t end = offsets[blockIdx.x + 1];
  for (std::int64_t i = std::int64_t{threadIdx.x} * kQuad; i < rows.width;
       i += std::int64_t{kBlockThreads} * kQuad) {
    store_up_to(row + i, rows.width - i, Quad<>{});
  }
  __syncthreads();
#pragma unroll 4
  for (std::int64_t entry = offsets[blockIdx.x] + threadIdx.x; entry < end;
       entry += kBlockThreads) {
    row[rows.place_of(columns[entry])] = values[entry];
  }
}

__global__ void pick_entries(float* values, const float* filter, const std::int32_t* row_of,
                             const std::int32_t* columns, std::int64_t count, Rows rows) {
  const std::int64_t entry = thread_index();
  if (entry >= count) return;
  values[entry] = filter[row_of[entry] * rows.width + rows.place_of(columns[entry])];
}

}  // namespace
}  // namespace cuda

void run(const SpreadEntries& kernel, CudaStream& stream) {
  cuda::enqueue(cuda::spread_entries, {.blocks = kernel.filter.shape[0]}, stream,
                kernel.filter.data(), kernel.values.data(),
                kernel.pattern.offsets.data<std::int32_t>(),
                kernel.pattern.columns.data<std::int32_t>(), cuda::Rows(kernel.filter));
}

void run(const PickEntries& kernel, CudaStream& stream) {
  cuda::enqueue(cuda::pick_entries, cuda::threads(kernel.values.numel()), stream,
                kernel.values.data(), kernel.filter.data(),
                kernel.pattern.rows.data<std::int32_t>(),
                kernel.pattern.columns.data<std::int32_t>(), kernel.values.numel(),
                cuda::Rows(kernel.filter));
}

}  // namespace reprise::detail
