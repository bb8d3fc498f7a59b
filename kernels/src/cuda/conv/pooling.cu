// Max and average pooling and their gradients on a GPU.
//
// A thread owns one element of the result in both passes, or four neighbours along `inner`.
// Neighbouring windows share cache lines.
#include "reprise/kernels/detail/pooling.h"

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/launch.cuh"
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

template <int kWidth>
__global__ void pool(FloatArray y, std::int32_t* chosen, FloatArray x, Places places,
                     Pooling pooling) {
  const std::int64_t index = thread_index() * kWidth;
  if (index >= places.count) return;
  const Place place = places[index];
  const Span rows = pooling.down.inputs_of(place.row);
  const Span columns = pooling.across.inputs_of(place.column);
  const std::int64_t width = pooling.across.inputs;

  Pack<float, kWidth> total{};
  Pack<float, kWidth> best;
  Pack<std::int32_t, kWidth> where;
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    best.at[k] = -math::kInfinity;
    where.at[k] = static_cast<std::int32_t>(
        rows.count * columns.count > 0 ? rows.first * width + columns.first : -1);
  }
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const std::int64_t start = (rows.first + i * pooling.down.window.dilation) * width;
    Pack<float, kWidth> of_row{};
    for (std::int64_t j = 0; j < columns.count; ++j) {
      const std::int64_t position = start + columns.first + j * pooling.across.window.dilation;
      const auto values = x.load<kWidth>(place.origin + position * places.inner.divisor());
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        const float value = values.at[k];
        of_row.at[k] += value;
        if (value > best.at[k] || isnan(value)) {
          best.at[k] = value;
          where.at[k] = static_cast<std::int32_t>(position);
        }
      }
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) total.at[k] += of_row.at[k];
  }
  if (pooling.kind == Pooling::Kind::average) {
    const float weight = pooling.down.weight_in(place.row) * pooling.across.weight_in(place.column);
#pragma unroll
    for (int k = 0; k < kWidth; ++k) best.at[k] = total.at[k] * weight;
  }
  y.store(index, best);
  if (chosen != nullptr) store_pack(chosen + index, where);
}

template <int kWidth>
__global__ void pool_gradient(FloatArray dx, FloatArray dy, const std::int32_t* chosen,
                              Places places, Pooling pooling) {
  const std::int64_t index = thread_index() * kWidth;
  if (index >= places.count) return;
  const Place place = places[index];
  const Span rows = pooling.down.outputs_of(place.row);
  const Span columns = pooling.across.outputs_of(place.column);
  const auto position = static_cast<std::int32_t>(place.row * pooling.across.inputs + place.column);

  Pack<float, kWidth> total{};
  for (std::int64_t i = rows.first; i < rows.first + rows.count; ++i) {
    for (std::int64_t j = columns.first; j < columns.first + columns.count; ++j) {
      const std::int64_t from =
          place.origin + (i * pooling.across.outputs + j) * places.inner.divisor();
      const Pack<float, kWidth> terms = dy.load<kWidth>(from);
      if (pooling.kind == Pooling::Kind::average) {
        const float weight = pooling.down.weight_in(i) * pooling.across.weight_in(j);
#pragma unroll
        for (int k = 0; k < kWidth; ++k) total.at[k] += terms.at[k] * weight;
      } else {
        const Pack<std::int32_t, kWidth> where = load_pack<kWidth>(chosen + from);
#pragma unroll
        for (int k = 0; k < kWidth; ++k) total.at[k] += where.at[k] == position ? terms.at[k] : 0;
      }
    }
  }
  dx.store(index, total);
}

/// How many elements a thread owns.
int width_for(const View& result, const View& source, const View& chosen) {
  const bool in_quads = result.shape[3] % kQuad == 0 && FloatArray(result).moves_in_quads() &&
                        FloatArray(source).moves_in_quads() && is_aligned(chosen.address);
  return in_quads ? kQuad : 1;
}

}  // namespace
}  // namespace cuda

void run(const Pool& kernel, CudaStream& stream) {
  const int width = cuda::width_for(kernel.y, kernel.x, kernel.chosen);
  cuda::enqueue(width > 1 ? cuda::pool<cuda::kQuad> : cuda::pool<1>,
                cuda::threads(kernel.y.numel() / width), stream, kernel.y,
                kernel.chosen.defined() ? kernel.chosen.data<std::int32_t>() : nullptr, kernel.x,
                {kernel.y, kernel.x}, kernel.pooling);
}

void run(const PoolGradient& kernel, CudaStream& stream) {
  const int width = cuda::width_for(kernel.dx, kernel.dy, kernel.chosen);
  cuda::enqueue(width > 1 ? cuda::pool_gradient<cuda::kQuad> : cuda::pool_gradient<1>,
                cuda::threads(kernel.dx.numel() / width), stream, {kernel.dx, kernel.rounds},
                {kernel.dy, kernel.rounds}, kernel.chosen.data<std::int32_t>(),
                {kernel.dx, kernel.dy}, kernel.pooling);
}

}  // namespace reprise::detail
