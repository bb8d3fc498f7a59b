// Scatter, and the sparse product over an edge list (COO SpMM).
//
// A thread makes one term and hands it to its target with an atomic. Neighbouring threads take
// neighbouring columns, so a warp's atomics share sectors, and a hub costs no more than any other
// node.
//
// Only a float sum depends on the order in which terms arrive. In deterministic mode it is done in
// fixed point instead: one pass finds each target's largest term, a second adds the terms as 64-bit
// integers scaled to that, and a third rounds the totals back.
#include <bit>
#include <limits>

#include "cuda/elementwise/index_map.cuh"
#include "cuda/gemm/epilogue.cuh"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/indexing.h"
#include "reprise/kernels/detail/sparse.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {
namespace cuda {
namespace {

// The 64-bit types that CUDA's atomics are declared for.
using Signed = long long;
using Unsigned = unsigned long long;

// Where terms come from.

template <class T>
struct Term {
  std::int64_t target;
  T value;
};

template <class T>
struct IndexedTerms {
  const T* x;
  IndexMap map;

  __device__ Term<T> operator[](std::int64_t i) const { return {map.follow(i), x[i]}; }
};

struct EdgeTerms {
  const std::int32_t* rows;
  const std::int32_t* columns;
  const float* values;
  const float* x;
  Divider width;

  __device__ Term<float> operator[](std::int64_t i) const {
    std::int64_t entry = i;
    const std::int64_t column = width.peel(entry);
    return {rows[entry] * width.divisor() + column,
            values[entry] * x[columns[entry] * width.divisor() + column]};
  }
};

// Where terms go.

struct FloatAtomics {
  float* y;
  Combine combine;

  __device__ void operator()(std::int64_t target, float value) const {
    if (combine == Combine::sum) {
      atomicAdd(y + target, value);
      return;
    }
    // Positive floats order as their bits do, and negative ones in reverse. A NaN is given the sign
    // that puts it beyond the winning end.
    const bool largest = combine == Combine::max;
    const unsigned bits = isnan(value) ? (largest ? 0x7fffffff : 0xffffffff) : math::to_bits(value);
    if (const int positive = static_cast<int>(bits); positive >= 0) {
      auto* cell = reinterpret_cast<int*>(y + target);
      largest ? atomicMax(cell, positive) : atomicMin(cell, positive);
    } else {
      auto* cell = reinterpret_cast<unsigned*>(y + target);
      largest ? atomicMin(cell, bits) : atomicMax(cell, bits);
    }
  }
};

struct IntegerAtomics {
  Signed* y;
  Combine combine;

  __device__ void operator()(std::int64_t target, Signed value) const {
    switch (combine) {
      case Combine::sum: atomicAdd(reinterpret_cast<Unsigned*>(y + target), value); break;
      case Combine::min: atomicMin(y + target, value); break;
      case Combine::max: atomicMax(y + target, value); break;
    }
  }
};

/// The first pass of a fixed-point sum.
struct LargestTerm {
  unsigned* largest;  ///< The bits of a magnitude, in which a NaN exceeds infinity.

  __device__ void operator()(std::int64_t target, float value) const {
    atomicMax(largest + target, math::to_bits(value) & 0x7fffffff);
  }
};

/// The second and third passes of a fixed-point sum.
struct FixedPoint {
  static constexpr unsigned kInfinityBits = 0x7f800000;
  // Where a term is not finite, the total holds these flags instead.
  static constexpr Unsigned kAbove = 1, kBelow = 2;

  const unsigned* largest;
  Unsigned* totals;
  int term_bits;  ///< What a term may take, so that no total overflows.

  /// Scaling by 2 to this power leaves every term of the target below 2^term_bits.
  __device__ int exponent(std::int64_t target) const {
    return term_bits + 126 - static_cast<int>(largest[target] >> 23);
  }
  /// Scales in two steps, since the power may be beyond a float's range.
  __device__ static float scale(float value, int power) {
    return value * math::power_of_two(power / 2) * math::power_of_two(power - power / 2);
  }

  __device__ void operator()(std::int64_t target, float value) const {
    if (largest[target] < kInfinityBits) {
      atomicAdd(totals + target, __float2ll_rn(scale(value, exponent(target))));
    } else if (isinf(value)) {
      atomicOr(totals + target, value > 0 ? kAbove : kBelow);
    }
  }

  __device__ float total(std::int64_t target) const {
    const Unsigned bits = totals[target];
    if (largest[target] < kInfinityBits) {
      return scale(static_cast<float>(static_cast<Signed>(bits)), -exponent(target));
    }
    if (largest[target] > kInfinityBits || bits == (kAbove | kBelow)) return math::kNan;
    return bits == kAbove ? math::kInfinity : -math::kInfinity;
  }
};

template <class Terms, class Sink>
__global__ void scatter(Terms terms, std::int64_t count, Sink sink) {
  const std::int64_t i = thread_index();
  if (i >= count) return;
  const auto term = terms[i];
  if (term.target != IndexMap::kNowhere) sink(term.target, term.value);
}

__global__ void round_totals(float* y, std::int64_t size, Divider width, FixedPoint sums,
                             Epilogue epilogue) {
  const std::int64_t i = thread_index();
  if (i >= size) return;
  std::int64_t row = i;
  y[i] = sums.total(i) + bias_at(epilogue, width.peel(row));
}

template <class T>
__global__ void fill_identity(T* y, std::int64_t size, T identity) {
  if (thread_index() < size) y[thread_index()] = identity;
}

template <class Terms, class Sink>
void scatter_terms(const Terms& terms, std::int64_t count, Sink sink, const CudaStream& stream) {
  enqueue(scatter<Terms, Sink>, threads(count), stream, terms, count, sink);
}

template <class T, class Sink>
void scatter_atomically(const Scatter& kernel, const IndexMap& map, const CudaStream& stream) {
  using Limits = std::numeric_limits<T>;
  T identity = 0;
  if (kernel.combine == Combine::min) {
    identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  } else if (kernel.combine == Combine::max) {
    identity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }
  const std::int64_t size = kernel.y.numel();
  enqueue(fill_identity<T>, threads(size), stream, kernel.y.data<T>(), size, identity);
  scatter_terms(IndexedTerms<T>{kernel.x.data<T>(), map}, kernel.x.numel(),
                Sink{kernel.y.data<T>(), kernel.combine}, stream);
}

std::size_t fixed_point_bytes(const Out& y) {
  return y.numel() * (sizeof(Unsigned) + sizeof(unsigned));
}

/// No target gets more than `most_terms` of the `count` terms.
template <class Terms>
void sum_in_fixed_point(const Out& y, const Terms& terms, std::int64_t count,
                        std::int64_t most_terms, Epilogue epilogue, const CudaStream& stream) {
  auto* totals = static_cast<Unsigned*>(stream.scratch);
  auto* largest = reinterpret_cast<unsigned*>(totals + y.numel());
  const FixedPoint sums{largest, totals, std::countl_zero(static_cast<Unsigned>(most_terms)) - 2};
  check(cudaMemsetAsync(stream.scratch, 0, fixed_point_bytes(y), stream.handle), stream.op,
        "cudaMemsetAsync");
  scatter_terms(terms, count, LargestTerm{largest}, stream);
  scatter_terms(terms, count, sums, stream);
  enqueue(round_totals, threads(y.numel()), stream, y.data(), y.numel(), Divider(y.shape.back()),
          sums, epilogue);
}

/// `run` follows this decision, not the setting, which may have changed since.
Prepared choose_summation(const Out& y, bool depends_on_order) {
  if (!depends_on_order || !deterministic() || y.numel() == 0) return {.variant = "atomic"};
  static const auto marker = std::make_shared<const bool>(true);
  return {.scratch_bytes = fixed_point_bytes(y), .variant = "fixed_point", .state = marker};
}

bool chose_fixed_point(const CudaStream& stream) { return stream.state != nullptr; }

}  // namespace
}  // namespace cuda

Prepared prepare(const Scatter& kernel, CudaStream& /*stream*/) {
  return cuda::choose_summation(kernel.y,
                                kernel.y.dtype == DType::float32 && kernel.combine == Combine::sum);
}

void run(const Scatter& kernel, CudaStream& stream) {
  const cuda::IndexMap map(kernel.index, kernel.y.shape[1], kernel.y.shape[2], stream);
  if (cuda::chose_fixed_point(stream)) {
    cuda::sum_in_fixed_point(kernel.y, cuda::IndexedTerms<float>{kernel.x.data(), map},
                             kernel.x.numel(), kernel.x.shape[1], {}, stream);
  } else if (kernel.y.dtype == DType::float32) {
    cuda::scatter_atomically<float, cuda::FloatAtomics>(kernel, map, stream);
  } else {
    cuda::scatter_atomically<cuda::Signed, cuda::IntegerAtomics>(kernel, map, stream);
  }
}

Prepared prepare(const ScatterSpmm& kernel, CudaStream& /*stream*/) {
  return cuda::choose_summation(kernel.y, true);
}

void run(const ScatterSpmm& kernel, CudaStream& stream) {
  const std::int64_t entries = kernel.values.numel();
  const std::int64_t width = kernel.y.shape[1];
  const cuda::EdgeTerms terms{kernel.rows.data<std::int32_t>(), kernel.columns.data<std::int32_t>(),
                              kernel.values.data(), kernel.x.data(), cuda::Divider(width)};
  const cuda::Epilogue epilogue{.bias = cuda::data_or_null(kernel.bias)};
  if (cuda::chose_fixed_point(stream)) {
    cuda::sum_in_fixed_point(kernel.y, terms, entries * width, entries, epilogue, stream);
  } else {
    cuda::finish(kernel.y, nullptr, 0, epilogue, stream);
    cuda::scatter_terms(terms, entries * width, cuda::FloatAtomics{kernel.y.data(), Combine::sum},
                        stream);
  }
}

}  // namespace reprise::detail
