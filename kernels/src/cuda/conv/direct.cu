// Direct sparse convolution, which visits only the kept entries, in float32 and without atomics.
//
// For y and dx a block owns one channel at a run of positions, and a thread four of those, so that
// all threads follow the same entries and neighbouring threads read neighbouring pixels. For the
// entries' own gradient a warp, or on large images the block, owns one entry.
#include "cuda/conv/candidates.h"
#include "cuda/conv/geometry.cuh"
#include "cuda/gemm/epilogue.cuh"
#include "cuda/runtime/alignment.h"
#include "cuda/runtime/group.cuh"

namespace reprise::detail::cuda {
namespace {

constexpr int kPerThread = 4;
constexpr int kMostThreads = 128;
/// From this many terms on, an entry's gradient has a block.
constexpr std::int64_t kLongSum = 8192;

/// Shares out the elements of a result. Blocks that follow each other read the same pixels.
struct Runs {
  explicit Runs(const Images& result)
      : threads(static_cast<int>(std::min<std::int64_t>(
            round_up(ceil_div(result.positions(), kPerThread), kWarp), kMostThreads))),
        channels(result.channels),
        blocks(result.channels * ceil_div(result.positions(), std::int64_t{threads} * kPerThread)) {
  }

  Grid grid() const { return {.blocks = blocks, .block_threads = threads}; }

  /// This block's channel. `points` are this thread's positions, with a plane of -1 beyond the end.
  __device__ std::int64_t place(const Images& result, Point (&points)[kPerThread]) const {
    std::int64_t run = blockIdx.x;
    const std::int64_t channel = channels.peel(run);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const std::int64_t position = (run * kPerThread + i) * threads + threadIdx.x;
      points[i] = position < result.positions() ? result[position] : Point{-1, 0, 0};
    }
    return channel;
  }

  int threads;
  Divider channels;
  std::int64_t blocks;
};

struct Entries {
  Entries(const FilterPattern& pattern, const In& kept)
      : values(data_or_null(kept)),
        offsets(pattern.offsets.data<std::int32_t>()),
        rows(pattern.rows.data<std::int32_t>()),
        columns(pattern.columns.data<std::int32_t>()),
        column_offsets(pattern.column_offsets.data<std::int32_t>()),
        column_rows(pattern.column_rows.data<std::int32_t>()),
        column_order(pattern.column_order.data<std::int32_t>()),
        count(pattern.columns.numel()) {}

  const float* values;
  const std::int32_t *offsets, *rows, *columns, *column_offsets, *column_rows, *column_order;
  std::int64_t count;
};

/// An entry with its column taken apart, which one thread does for the whole block.
struct alignas(kVectorBytes) Staged {
  std::int32_t channel, row, column;
  float value;
};

__global__ void sparse_conv(float* __restrict__ y, const float* __restrict__ x, Entries entries,
                            Geometry geometry, Runs runs, Epilogue epilogue) {
  __shared__ Staged staged[kMostThreads];
  Point points[kPerThread];
  const std::int64_t channel = runs.place(geometry.output, points);
  const std::int64_t end = entries.offsets[channel + 1];

  float sums[kPerThread] = {};
  for (std::int64_t first = entries.offsets[channel]; first < end; first += runs.threads) {
    const auto count = static_cast<unsigned>(min(end - first, std::int64_t{runs.threads}));
    if (threadIdx.x < count) {
      const Point tap = geometry.taps[entries.columns[first + threadIdx.x]];
      staged[threadIdx.x] = {
          static_cast<std::int32_t>(tap.plane), static_cast<std::int32_t>(tap.row),
          static_cast<std::int32_t>(tap.column), entries.values[first + threadIdx.x]};
    }
    __syncthreads();
    for (unsigned e = 0; e < count; ++e) {
      const Staged entry = staged[e];
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        const std::int64_t offset = geometry.input_offset(points[i], {0, entry.row, entry.column});
        if (points[i].plane < 0 || offset < 0) continue;
        sums[i] = fmaf(entry.value,
                       x[geometry.input.start(points[i].plane, entry.channel) + offset], sums[i]);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (points[i].plane < 0) continue;
    y[geometry.output.at(points[i], channel)] =
        activate(sums[i] + bias_at(epilogue, channel), epilogue.activation);
  }
}

/// The entries of a column share their tap, so where it falls is worked out once for all of them.
__global__ void sparse_conv_input_gradient(float* __restrict__ dx, const float* __restrict__ dy,
                                           Entries entries, Geometry geometry, Runs runs) {
  Point points[kPerThread];
  const std::int64_t channel = runs.place(geometry.input, points);
  const std::int64_t taps = geometry.taps.area();

  float sums[kPerThread] = {};
  for (std::int64_t column = channel * taps; column < (channel + 1) * taps; ++column) {
    const std::int32_t begin = entries.column_offsets[column];
    const std::int32_t end = entries.column_offsets[column + 1];
    if (begin == end) continue;
    std::int64_t sources[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const std::int64_t offset = geometry.output_offset(points[i], geometry.taps[column]);
      sources[i] = points[i].plane < 0 || offset < 0
                       ? -1
                       : geometry.output.start(points[i].plane, 0) + offset;
    }
    for (std::int32_t e = begin; e < end; ++e) {
      const float value = entries.values[entries.column_order[e]];
      const float* plane = dy + entries.column_rows[e] * geometry.output.area();
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        if (sources[i] >= 0) sums[i] = fmaf(value, plane[sources[i]], sums[i]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (points[i].plane >= 0) dx[geometry.input.at(points[i], channel)] = sums[i];
  }
}

/// An entry's threads lie `across` the positions of an image, and the rest of them along the batch.
struct Team {
  explicit Team(const Images& output)
      : size(output.positions() >= kLongSum ? kBlockThreads : lanes_for(output.positions())),
        across(lanes_for(output.area(), size)),
        along(size / across.divisor()) {}

  int size;
  Divider across, along;
};

__global__ void sparse_conv_value_gradient(float* dvalues, const float* __restrict__ dy,
                                           const float* __restrict__ x, Entries entries,
                                           Geometry geometry, Team team) {
  std::int64_t entry = thread_index();
  const std::int64_t first_position = team.across.peel(entry);
  const std::int64_t first_sample = team.along.peel(entry);
  const Images& output = geometry.output;

  float total = 0;
  if (entry < entries.count) {
    const std::int64_t channel = entries.rows[entry];
    const Point tap = geometry.taps[entries.columns[entry]];
    for (std::int64_t position = first_position; position < output.area();
         position += team.across.divisor()) {
      const std::int64_t offset = geometry.input_offset(output[position], tap);
      if (offset < 0) continue;
      for (std::int64_t sample = first_sample; sample < output.batch;
           sample += team.along.divisor()) {
        total = fmaf(dy[output.start(sample, channel) + position],
                     x[geometry.input.start(sample, tap.plane) + offset], total);
      }
    }
  }
  total = combine_in_group(total, 1, team.size, Plus{});
  if (entry < entries.count && first_position == 0 && first_sample == 0) dvalues[entry] = total;
}

}  // namespace

void convolve_directly(const SparseConv& kernel, const CudaStream& stream) {
  const Geometry geometry(kernel.x.shape, kernel.y.shape, kernel.window);
  const Runs runs(geometry.output);
  enqueue(sparse_conv, runs.grid(), stream, kernel.y.data(), kernel.x.data(),
          {kernel.pattern, kernel.values}, geometry, runs,
          {data_or_null(kernel.bias), kernel.activation});
}

void convolve_directly(const SparseConvGradient& kernel, const CudaStream& stream) {
  const Geometry geometry(input_shape(kernel), kernel.dy.shape, kernel.window);
  const Entries entries(kernel.pattern, kernel.values);
  if (kernel.dx.defined()) {
    const Runs runs(geometry.input);
    enqueue(sparse_conv_input_gradient, runs.grid(), stream, kernel.dx.data(), kernel.dy.data(),
            entries, geometry, runs);
  }
  if (kernel.dvalues.defined()) {
    const Team team(geometry.output);
    enqueue(sparse_conv_value_gradient, threads(entries.count * team.size), stream,
            kernel.dvalues.data(), kernel.dy.data(), kernel.x.data(), entries, geometry, team);
  }
}

}  // namespace reprise::detail::cuda
