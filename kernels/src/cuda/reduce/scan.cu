// Prefix sums by reduce-then-scan, mapped as axis_map.cuh describes, with groups of at most a warp.
//
// A group walks along its chunk, scanning `steps` positions at a time by shuffles and carrying the
// total in a register. With several chunks, a first pass finds their totals, those are scanned in
// the same way, and the last pass starts each chunk from the total before it. No block waits for
// another.
#include "cuda/reduce/axis_map.cuh"
#include "cuda/runtime/group.cuh"
#include "reprise/kernels/detail/reduce.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// The loads that a thread has in flight.
constexpr int kScanBatch = 4;

template <class T>
struct ScanPass {
  const T* x;
  T* y;       ///< Null in the pass that finds the totals. It may be x.
  T* totals;  ///< One for each chunk, in the order of the scan, or null if there is one chunk.
  bool reverse;
};

template <class T>
__global__ void scan_chunks(ScanPass<T> pass, AxisMap map) {
  const AxisPlace at = map.place();
  const std::int64_t begin = at.chunk * map.chunk_length;
  const std::int64_t end = at.active ? min(begin + map.chunk_length, map.length) : 0;
  const std::int64_t steps = map.steps.divisor();
  const auto offset = [&](std::int64_t n) {
    return map.offset(at, pass.reverse ? map.length - 1 - n : n);
  };
  const int columns = static_cast<int>(map.columns.divisor());
  const int span = map.group_threads();
  const int lane = static_cast<int>(threadIdx.x) & (span - 1);

  T carry = 0;
  if (pass.y != nullptr && at.active && at.chunk > 0) {
    carry = pass.totals[map.chunk_offset(at) - map.inner];
  }
  // The count is the same for the whole warp, as the shuffles need.
  for (std::int64_t done = 0; done < map.chunk_length; done += kScanBatch * steps) {
    const std::int64_t first = begin + done + at.step;
    T values[kScanBatch];
#pragma unroll
    for (int i = 0; i < kScanBatch; ++i) {
      values[i] = first + i * steps < end ? pass.x[offset(first + i * steps)] : 0;
    }
#pragma unroll
    for (int i = 0; i < kScanBatch; ++i) {
      T sum = values[i];
      for (int distance = columns; distance < span; distance *= 2) {
        const T before = __shfl_up_sync(kWholeWarp, sum, distance, span);
        if (lane >= distance) sum = Plus{}(before, sum);
      }
      sum = Plus{}(carry, sum);
      if (pass.y != nullptr && first + i * steps < end) pass.y[offset(first + i * steps)] = sum;
      carry = __shfl_sync(kWholeWarp, sum, lane | (span - columns), span);
    }
  }
  if (pass.y == nullptr && at.active && at.step == 0) pass.totals[map.chunk_offset(at)] = carry;
}

AxisMap map_scan(const Shape& shape) { return map_axis(shape, 1, kWarp); }

template <class T>
void scan(const T* x, T* y, const Shape& shape, bool reverse, T* scratch,
          const CudaStream& stream) {
  const AxisMap map = map_scan(shape);
  T* totals = map.is_chunked() ? scratch : nullptr;
  if (map.is_chunked()) {
    enqueue(scan_chunks<T>, map.grid(), stream, {x, nullptr, totals, reverse}, map);
    scan(totals, totals, map.chunk_shape(), false, totals + map.chunk_shape().product(), stream);
  }
  enqueue(scan_chunks<T>, map.grid(), stream, {x, y, totals, reverse}, map);
}

}  // namespace
}  // namespace cuda

Prepared prepare(const Scan& kernel, CudaStream& /*stream*/) {
  std::int64_t totals = 0;
  for (cuda::AxisMap map = cuda::map_scan(kernel.x.shape); map.is_chunked();
       map = cuda::map_scan(map.chunk_shape())) {
    totals += map.chunk_shape().product();
  }
  return {.scratch_bytes = totals * size_of(kernel.x.dtype)};
}

void run(const Scan& kernel, CudaStream& stream) {
  if (kernel.x.numel() == 0) return;
  with_wide_type(kernel.x.dtype, [&]<class T>(T) {
    cuda::scan(kernel.x.data<T>(), kernel.y.data<T>(), kernel.x.shape, kernel.reverse,
               static_cast<T*>(stream.scratch), stream);
  });
}

}  // namespace reprise::detail
