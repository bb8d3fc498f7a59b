// The gated sums of a crystal graph convolution, as terms of the walk that segment_walk.cuh
// explains. A thread owns one channel: both its gate and its value.
#include "cuda/graph/segment_walk.cuh"
#include "gated_message.h"
#include "reprise/kernels/detail/gated_sum.h"

namespace reprise::detail {
namespace cuda {
namespace {

struct GatedOperands {
  explicit GatedOperands(const GatedEdges& edges)
      : segments(edges.segments),
        own(edges.own.data()),
        others(edges.others.data()),
        features(edges.features.data()),
        weight(edges.weight.data()),
        channels(edges.channels()),
        depth(edges.depth()) {}

  __device__ GatedMessage at(std::int64_t row, std::int64_t entry, std::int64_t channel) const {
    float gate = own[row * 2 * channels + channel];
    float value = own[(row * 2 + 1) * channels + channel];
    for (std::int64_t k = 0; k < depth; ++k) {
      const float feature = features[segments.edge(entry) * depth + k];
      gate = fmaf(feature, weight[k * 2 * channels + channel], gate);
      value = fmaf(feature, weight[(k * 2 + 1) * channels + channel], value);
    }
    const float* other = others + segments.item(entry) * 2 * channels + channel;
    return {gate + other[0], value + other[channels]};
  }

  SegmentCursor segments;
  const float *own, *others, *features, *weight;
  std::int64_t channels, depth;
};

struct MessageTerm {
  static constexpr int kResults = 1;
  GatedOperands in;

  __device__ static Combine combine() { return Combine::sum; }
  __device__ Values<1> operator()(std::int64_t row, std::int64_t entry,
                                  std::int64_t channel) const {
    return {in.at(row, entry, channel).message()};
  }
};

struct SlopeTerm {
  static constexpr int kResults = 2;
  GatedOperands in;
  const float* dy;
  bool reversed;

  __device__ static Combine combine() { return Combine::sum; }
  __device__ Values<2> operator()(std::int64_t row, std::int64_t entry,
                                  std::int64_t channel) const {
    const float scale = dy[(reversed ? in.segments.item(entry) : row) * in.channels + channel];
    const GatedMessage gated = in.at(row, entry, channel);
    return {scale * gated.gate_slope(), scale * gated.value_slope()};
  }
};

__global__ void gated_edge_gradient(float* dz, SlopeTerm term, const std::int32_t* rows,
                                    std::int64_t first, std::int64_t count, Divider channels) {
  std::int64_t i = thread_index();
  const std::int64_t channel = channels.peel(i);
  if (i >= count) return;
  const std::int64_t entry = first + i;
  const Values<2> slopes =
      entry < term.in.segments.used() ? term(rows[entry], entry, channel) : Values<2>{};
  dz[i * 2 * channels.divisor() + channel] = slopes.at[0];
  dz[(i * 2 + 1) * channels.divisor() + channel] = slopes.at[1];
}

}  // namespace
}  // namespace cuda

Prepared prepare(const GatedSum& kernel, CudaStream&) {
  return cuda::prepare_walk(kernel.y, kernel.edges.segments);
}

void run(const GatedSum& kernel, CudaStream& stream) {
  const cuda::MessageTerm term{cuda::GatedOperands(kernel.edges)};
  cuda::run_walk(kernel.y, kernel.edges.segments, term, stream);
}

Prepared prepare(const GatedSumGradient& kernel, CudaStream&) {
  return cuda::prepare_walk(kernel.down, kernel.edges.segments);
}

void run(const GatedSumGradient& kernel, CudaStream& stream) {
  const cuda::SlopeTerm term{cuda::GatedOperands(kernel.edges), kernel.dy.data(), kernel.reversed};
  cuda::run_walk(kernel.down, kernel.edges.segments, term, stream);
}

void run(const GatedEdgeGradient& kernel, CudaStream& stream) {
  const cuda::SlopeTerm term{cuda::GatedOperands(kernel.edges), kernel.dy.data(), false};
  cuda::enqueue(cuda::gated_edge_gradient, cuda::threads(kernel.dz.numel() / 2), stream,
                kernel.dz.data(), term, kernel.rows.data<std::int32_t>(), kernel.first,
                kernel.dz.shape[0], cuda::Divider(kernel.edges.channels()));
}

}  // namespace reprise::detail
