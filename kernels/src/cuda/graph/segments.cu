// Segment reductions, as terms of the walk that segment_walk.cuh explains.
#include "cuda/graph/segment_walk.cuh"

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

}  // namespace reprise::detail
