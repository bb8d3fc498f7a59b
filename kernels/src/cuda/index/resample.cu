// Resampling along one or two axes, on a GPU. A thread sums the taps of one result, so stores are
// contiguous, and neighbours' loads meet in L1.
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/indexing.h"

namespace reprise::detail {
namespace cuda {
namespace {

struct AxisTaps {
  AxisTaps(const In& tap_sources, const In& tap_weights, std::int64_t inputs)
      : sources(tap_weights.defined() ? tap_sources.data<std::int32_t>() : nullptr),
        weights(tap_weights.defined() ? tap_weights.data() : nullptr),
        length(inputs),
        entries(tap_weights.defined() ? tap_weights.numel() : 0),
        count(tap_weights.defined() ? tap_weights.shape[1] : 1) {}

  /// The weighted sum of `value(source)` for one result.
  template <class Value>
  __device__ float blend(std::int64_t result, Value value) const {
    float sum = 0;
    for (std::int64_t at = result; at < entries && weights[at] != 0; at += count.divisor()) {
      sum = fmaf(weights[at], value(sources[at]), sum);
    }
    return sum;
  }

  const std::int32_t* sources;
  const float* weights;
  std::int64_t length, entries;
  Divider count;
};

__global__ void resample(float* __restrict__ y, const float* __restrict__ x, std::int64_t results,
                         AxisTaps down, AxisTaps across, Divider inner) {
  std::int64_t outer = thread_index();
  if (outer >= results) return;
  const std::int64_t i = inner.peel(outer);
  const std::int64_t column = across.count.peel(outer);
  const std::int64_t row = down.count.peel(outer);
  y[thread_index()] = across.blend(column, [&](std::int64_t n) {
    const auto in_row = [&](std::int64_t m) {
      return x[((outer * down.length + m) * across.length + n) * inner.divisor() + i];
    };
    return down.weights != nullptr ? down.blend(row, in_row) : in_row(0);
  });
}

}  // namespace
}  // namespace cuda

void run(const Resample& kernel, CudaStream& stream) {
  if (kernel.y.numel() == 0) return;
  cuda::enqueue(
      cuda::resample, cuda::threads(kernel.y.numel()), stream, kernel.y.data(), kernel.x.data(),
      kernel.y.numel(), {kernel.row_sources, kernel.row_weights, kernel.input_rows()},
      {kernel.sources, kernel.weights, kernel.x.shape[1]}, cuda::Divider(kernel.y.shape[2]));
}

}  // namespace reprise::detail
