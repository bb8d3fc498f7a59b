// Sums and extrema, mapped as axis_map.cuh describes.
//
// A thread folds its share of a chunk in registers, and the group then combines by shuffles. If
// there are several chunks, their results go to scratch and the same kernel reduces those. There
// are no atomics.
#include "reprise/kernels/detail/reduce.h"

#include <limits>

#include "cuda/reduce/passes.cuh"
#include "cuda/runtime/group.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

template <class T, class Stored = T>
struct Summation {
  using Element = Stored;
  T* y;
  float divisor;

  __device__ T identity() const { return 0; }
  __device__ T lift(Stored value, std::int64_t /*position*/, std::int64_t /*offset*/) const {
    return static_cast<T>(value);
  }
  __device__ T operator()(T a, T b) const { return Plus{}(a, b); }
  __device__ void store(std::int64_t offset, T sum) const {
    if constexpr (std::is_floating_point_v<T>) sum /= divisor;
    y[offset] = sum;
  }
};

template <class T>
struct Found {
  T value;
  std::int64_t position;
};

template <class T>
__device__ Found<T> exchange(Found<T> found, int distance) {
  return {cuda::exchange(found.value, distance), cuda::exchange(found.position, distance)};
}

template <class T>
struct Search {
  using Element = T;
  T* values;
  std::int64_t* positions;
  const std::int64_t* origins;  ///< In a second pass, where each element was found.
  bool largest;

  __device__ Found<T> identity() const {
    using Limits = std::numeric_limits<T>;
    constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return {largest ? kLowest : kHighest, std::numeric_limits<std::int64_t>::max()};
  }
  __device__ Found<T> lift(T value, std::int64_t position, std::int64_t offset) const {
    return {value, origins != nullptr ? origins[offset] : position};
  }
  __device__ Found<T> operator()(Found<T> a, Found<T> b) const {
    const bool second = beats(b.value, a.value, largest) ||
                        (!beats(a.value, b.value, largest) && b.position < a.position);
    return {second ? b.value : a.value, second ? b.position : a.position};
  }
  __device__ void store(std::int64_t offset, Found<T> found) const {
    values[offset] = found.value;
    positions[offset] = found.position;
  }
};

template <class Reduction>
__global__ void reduce(const typename Reduction::Element* __restrict__ x, AxisMap map,
                       Reduction reduction) {
  const AxisPlace at = map.place();
  const std::int64_t begin = at.chunk * map.chunk_length;
  const std::int64_t end = at.active ? min(begin + map.chunk_length, map.length) : 0;
  const std::int64_t steps = map.steps.divisor();

  auto result = reduction.identity();
  if (reads_quads(map.outer, map.length, map.inner)) {
    for (std::int64_t n = begin + at.step * kQuad; n < end; n += steps * kQuad) {
      const std::int64_t offset = map.offset(at, n);
      const auto quad = load_up_to<kQuad>(x + offset, end - n);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        if (n + i < end) result = reduction(result, reduction.lift(quad.at[i], n + i, offset + i));
      }
    }
  } else {
    // Four loads are in flight before the first is needed.
    for (std::int64_t first = begin + at.step; first < end; first += steps * kQuad) {
      Quad<typename Reduction::Element> quad{};
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        if (first + i * steps < end) quad.at[i] = x[map.offset(at, first + i * steps)];
      }
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        const std::int64_t n = first + i * steps;
        if (n < end) result = reduction(result, reduction.lift(quad.at[i], n, map.offset(at, n)));
      }
    }
  }
  result = combine_in_group(result, static_cast<int>(map.columns.divisor()), map.group_threads(),
                            reduction);
  if (at.active && at.step == 0) reduction.store(map.chunk_offset(at), result);
}

template <class Reduction>
void enqueue_pass(const typename Reduction::Element* x, const AxisMap& map, Reduction reduction,
                  const CudaStream& stream) {
  enqueue(reduce<Reduction>, map.grid(), stream, x, map, reduction);
}

template <class T, class Stored = T>
void sum(const Sum& kernel, const CudaStream& stream) {
  const AxisMap map = first_pass(kernel.x.shape);
  const auto* x = kernel.x.data<Stored>();
  T* y = kernel.y.data<T>();
  if (map.is_chunked()) {
    T* partials = static_cast<T*>(stream.scratch);
    enqueue_pass(x, map, Summation<T, Stored>{partials, 1}, stream);
    enqueue_pass(partials, second_pass(map), Summation<T>{y, kernel.divisor}, stream);
  } else {
    enqueue_pass(x, map, Summation<T, Stored>{y, kernel.divisor}, stream);
  }
}

template <class T>
void search(const Extremum& kernel, const CudaStream& stream) {
  const AxisMap map = first_pass(kernel.x.shape);
  Search<T> last{kernel.values.data<T>(), kernel.indices.data<std::int64_t>(), nullptr,
                 kernel.largest};
  if (map.is_chunked()) {
    T* values = static_cast<T*>(stream.scratch);
    auto* positions = reinterpret_cast<std::int64_t*>(values + partial_count(map));
    enqueue_pass(kernel.x.data<T>(), map, Search<T>{values, positions, nullptr, kernel.largest},
                 stream);
    last.origins = positions;
    enqueue_pass(values, second_pass(map), last, stream);
  } else {
    enqueue_pass(kernel.x.data<T>(), map, last, stream);
  }
}

}  // namespace
}  // namespace cuda

Prepared prepare(const Sum& kernel, CudaStream& /*stream*/) {
  return {.scratch_bytes =
              cuda::partial_count(cuda::first_pass(kernel.x.shape)) * size_of(kernel.y.dtype)};
}

void run(const Sum& kernel, CudaStream& stream) {
  if (kernel.x.dtype == DType::bfloat16) return cuda::sum<float, BFloat16>(kernel, stream);
  with_wide_type(kernel.x.dtype, [&]<class T>(T) { cuda::sum<T>(kernel, stream); });
}

Prepared prepare(const Extremum& kernel, CudaStream& /*stream*/) {
  return {.scratch_bytes = cuda::partial_count(cuda::first_pass(kernel.x.shape)) *
                           (size_of(kernel.x.dtype) + sizeof(std::int64_t))};
}

void run(const Extremum& kernel, CudaStream& stream) {
  with_wide_type(kernel.x.dtype, [&]<class T>(T) { cuda::search<T>(kernel, stream); });
}

}  // namespace reprise::detail
