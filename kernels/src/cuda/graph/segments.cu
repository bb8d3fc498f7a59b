// Segment reductions, as terms of the walk that segment_walk.cuh explains. In `entry_dots`, part of
// a warp owns one head of one entry, reads the two rows contiguously and combines by shuffles.
#include "cuda/graph/segment_walk.cuh"
#include "cuda/runtime/group.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

struct ReduceTerm {
  static constexpr int kResults = 1;
  SegmentCursor segments;
  const float *x, *weights;
  std::int64_t width, heads;
  Divider head_width;
  Combine how;

  __device__ Combine combine() const { return how; }
  __device__ Values<1> operator()(std::int64_t /*row*/, std::int64_t entry,
                                  std::int64_t column) const {
    const float value = x[segments.item(entry) * width + column];
    if (weights == nullptr) return {value};
    head_width.peel(column);
    return {weights[segments.edge(entry) * heads + column] * value};
  }
};

struct MatchTerm {
  static constexpr int kResults = 1;
  SegmentCursor segments;
  const float *own, *others, *shares;
  std::int64_t width;

  __device__ static Combine combine() { return Combine::sum; }
  __device__ Values<1> operator()(std::int64_t row, std::int64_t entry, std::int64_t column) const {
    const std::int64_t place = segments.item(entry) * width + column;
    if (others[place] != own[row * width + column]) return {0};
    return {shares != nullptr ? shares[place] : 1};
  }
};

__global__ void entry_dots(float* __restrict__ y, SegmentCursor segments, std::int64_t entries,
                           const std::int32_t* rows, const float* __restrict__ a,
                           const float* __restrict__ b, std::int64_t columns, Divider heads,
                           Divider lanes) {
  std::int64_t entry = thread_index();
  const std::int64_t lane = lanes.peel(entry);
  const std::int64_t head = heads.peel(entry);
  float sum = 0;
  if (entry < segments.used()) {
    a += (rows[entry] * heads.divisor() + head) * columns;
    b += (segments.item(entry) * heads.divisor() + head) * columns;
    for (std::int64_t i = lane; i < columns; i += lanes.divisor()) sum = fmaf(a[i], b[i], sum);
  }
  sum = combine_in_warp(sum, 1, static_cast<int>(lanes.divisor()), Plus{});
  if (entry < entries && lane == 0) y[entry * heads.divisor() + head] = sum;
}

}  // namespace
}  // namespace cuda

Prepared prepare(const SegmentReduce& kernel, CudaStream&) {
  return cuda::prepare_walk(kernel.y, kernel.segments);
}

void run(const SegmentReduce& kernel, CudaStream& stream) {
  const std::int64_t width = kernel.y.shape[1];
  const cuda::ReduceTerm term{SegmentCursor(kernel.segments),
                              kernel.x.data(),
                              kernel.weights.data(),
                              width,
                              kernel.heads(),
                              cuda::Divider(width / kernel.heads()),
                              kernel.combine};
  cuda::run_walk(kernel.y, kernel.segments, term, stream);
}

Prepared prepare(const SegmentMatches& kernel, CudaStream&) {
  return cuda::prepare_walk(kernel.y, kernel.segments);
}

void run(const SegmentMatches& kernel, CudaStream& stream) {
  const cuda::MatchTerm term{SegmentCursor(kernel.segments), kernel.own.data(),
                             kernel.others.data(), kernel.shares.data(), kernel.y.shape[1]};
  cuda::run_walk(kernel.y, kernel.segments, term, stream);
}

void run(const EntryDots& kernel, CudaStream& stream) {
  const std::int64_t heads = kernel.y.shape[1];
  const std::int64_t columns = kernel.a.shape[1] / heads;
  const int lanes = cuda::lanes_for(columns);
  cuda::enqueue(cuda::entry_dots, cuda::threads(kernel.y.numel() * lanes), stream, kernel.y.data(),
                SegmentCursor(kernel.segments), kernel.y.shape[0], kernel.rows.data<std::int32_t>(),
                kernel.a.data(), kernel.b.data(), columns, cuda::Divider(heads),
                cuda::Divider(lanes));
}

}  // namespace reprise::detail
