// Converts between a pruned filter's kept entries and its dense form, which is channels-last.
#include <span>

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/job_table.cuh"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/conv.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// A row holds the weights of one output channel.
struct Rows {
  Rows() = default;
  explicit Rows(const View& filter)
      : channels(filter.shape[1]),
        width(filter.numel() / filter.shape[0]),
        taps(filter.shape[2] * filter.shape[3]) {}

  /// A pattern's columns run through the taps first, and the memory through the channels.
  __device__ std::int64_t place_of(std::int64_t column) const {
    const std::int64_t tap = taps.peel(column);
    return tap * channels + column;
  }

  std::int64_t channels = 0, width = 0;
  Divider taps;
};

struct Filter {
  Filter() = default;
  template <class Kernel>
  explicit Filter(const Kernel& kernel)
      : dense(kernel.filter),
        values(static_cast<float*>(kernel.values.address)),
        offsets(kernel.pattern.offsets.template data<std::int32_t>()),
        row_of(kernel.pattern.rows.template data<std::int32_t>()),
        columns(kernel.pattern.columns.template data<std::int32_t>()),
        count(kernel.values.numel()),
        rows(kernel.filter) {}

  FloatArray dense;
  float* values = nullptr;
  const std::int32_t *offsets = nullptr, *row_of = nullptr, *columns = nullptr;
  std::int64_t count = 0;
  Rows rows;
};

using Filters = JobTable<Filter, 16>;

/// A block clears a row and then writes its entries. The cache merges the two writes.
__global__ void spread_entries(const __grid_constant__ Filters filters) {
  const auto [index, block] = filters.find();
  const Filter filter = filters.jobs[index];
  const Rows& rows = filter.rows;
  const FloatArray row = filter.dense + block * rows.width;
  const std::int64_t end = filter.offsets[block + 1];
  for (std::int64_t i = std::int64_t{threadIdx.x} * kQuad; i < rows.width;
       i += std::int64_t{kBlockThreads} * kQuad) {
    row.store_up_to(i, rows.width - i, Quad<>{});
  }
  __syncthreads();
#pragma unroll 4
  for (std::int64_t entry = filter.offsets[block] + threadIdx.x; entry < end;
       entry += kBlockThreads) {
    row.store(rows.place_of(filter.columns[entry]), filter.values[entry]);
  }
}

__global__ void pick_entries(const __grid_constant__ Filters filters) {
  const auto [index, block] = filters.find();
  const Filter filter = filters.jobs[index];
  const std::int64_t entry = block * kBlockThreads + threadIdx.x;
  if (entry >= filter.count) return;
  filter.values[entry] = filter.dense[filter.row_of[entry] * filter.rows.width +
                                      filter.rows.place_of(filter.columns[entry])];
}

template <class Kernel>
void convert_all(std::span<const Kernel> kernels, const CudaStream& stream) {
  constexpr bool kSpreads = std::is_same_v<Kernel, SpreadEntries>;
  enqueue_jobs(kSpreads ? spread_entries : pick_entries, kernels, stream,
               [](Filters& filters, const Kernel& kernel) {
                 filters.add(Filter(kernel), kSpreads ? kernel.filter.shape[0]
                                                      : threads(kernel.values.numel()).blocks);
               });
}

}  // namespace
}  // namespace cuda

void run(const SpreadEntries& kernel, CudaStream& stream) {
  cuda::convert_all(std::span(&kernel, 1), stream);
}
void run(const PickEntries& kernel, CudaStream& stream) {
  cuda::convert_all(std::span(&kernel, 1), stream);
}
void run(const Several<SpreadEntries>& kernel, CudaStream& stream) {
  cuda::convert_all<SpreadEntries>(kernel.jobs, stream);
}
void run(const Several<PickEntries>& kernel, CudaStream& stream) {
  cuda::convert_all<PickEntries>(kernel.jobs, stream);
}

}  // namespace reprise::detail
