// A thread owns one element of the result, in both passes. Neighbouring windows share cache lines.
#include "reprise/kernels/detail/pooling.h"

#include "cuda/divider.cuh"
#include "cuda/launch.cuh"
#include "reprise/kernels/detail/math.h"

namespace reprise::detail {
namespace cuda {
namespace {

using Span = PoolAxis::Span;

struct Place {
  std::int64_t row, column;
  std::int64_t origin;  ///< Of this plane and lane, in the tensor that is read.
};

/// Takes an element of the result to its place.
struct Places {
  Places(const View& result, const View& source)
      : count(result.numel()),
        source_plane(source.shape[1] * source.shape[2] * source.shape[3]),
        rows(result.shape[1]),
        columns(result.shape[2]),
        inner(result.shape[3]) {}

  __device__ Place operator[](std::int64_t index) const {
    const std::int64_t lane = inner.peel(index);
    const std::int64_t column = columns.peel(index);
    const std::int64_t row = rows.peel(index);
    return {row, column, index * source_plane + lane};
  }

  std::int64_t count, source_plane;
  Divider rows, columns, inner;
};

__global__ void pool(float* y, std::int32_t* chosen, const float* x, Places places,
                     Pooling pooling) {
  const std::int64_t index = thread_index();
  if (index >= places.count) return;
  const Place place = places[index];
  const Span rows = pooling.down.inputs_of(place.row);
  const Span columns = pooling.across.inputs_of(place.column);
  const std::int64_t width = pooling.across.inputs;

  float total = 0;
  float best = -math::kInfinity;
  std::int64_t where = rows.count * columns.count > 0 ? rows.first * width + columns.first : -1;
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const std::int64_t start = (rows.first + i * pooling.down.window.dilation) * width;
    float of_row = 0;
    for (std::int64_t j = 0; j < columns.count; ++j) {
      const std::int64_t position = start + columns.first + j * pooling.across.window.dilation;
      const float value = x[place.origin + position * places.inner.divisor()];
      of_row += value;
      if (value > best || isnan(value)) {
        best = value;
        where = position;
      }
    }
    total += of_row;
  }
  y[index] =
      pooling.kind == Pooling::Kind::max
          ? best
          : total * (pooling.down.weight_in(place.row) * pooling.across.weight_in(place.column));
  if (chosen != nullptr) chosen[index] = static_cast<std::int32_t>(where);
}

__global__ void pool_gradient(float* dx, const float* dy, const std::int32_t* chosen, Places places,
                              Pooling pooling) {
  const std::int64_t index = thread_index();
  if (index >= places.count) return;
  const Place place = places[index];
  const Span rows = pooling.down.outputs_of(place.row);
  const Span columns = pooling.across.outputs_of(place.column);
  const std::int64_t position = place.row * pooling.across.inputs + place.column;

  float total = 0;
  for (std::int64_t i = rows.first; i < rows.first + rows.count; ++i) {
    for (std::int64_t j = columns.first; j < columns.first + columns.count; ++j) {
      const std::int64_t from =
          place.origin + (i * pooling.across.outputs + j) * places.inner.divisor();
      if (pooling.kind == Pooling::Kind::average) {
        total += dy[from] * (pooling.down.weight_in(i) * pooling.across.weight_in(j));
      } else if (chosen[from] == position) {
        total += dy[from];
      }
    }
  }
  dx[index] = total;
}

}  // namespace
}  // namespace cuda

void run(const Pool& kernel, CudaStream& stream) {
  cuda::enqueue(cuda::pool, cuda::threads(kernel.y.numel()), stream, kernel.y.data(),
                kernel.chosen.defined() ? kernel.chosen.data<std::int32_t>() : nullptr,
                kernel.x.data(), {kernel.y, kernel.x}, kernel.pooling);
}

void run(const PoolGradient& kernel, CudaStream& stream) {
  cuda::enqueue(cuda::pool_gradient, cuda::threads(kernel.dx.numel()), stream, kernel.dx.data(),
                kernel.dy.data(), kernel.chosen.data<std::int32_t>(), {kernel.dx, kernel.dy},
                kernel.pooling);
}

}  // namespace reprise::detail
