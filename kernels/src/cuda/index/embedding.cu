// The gradient of an embedding on a GPU, as a segmented sum over sorted ids.
//
// A warp owns 128 columns of a row of the table, and a lane four of them. It finds that row's ids
// by bisection and adds their terms in order, so there are no atomics and the result always
// repeats. A frequent id has hundreds of terms, so many are loaded before the first is added.
#include "reprise/kernels/detail/embedding.h"

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

constexpr int kStrip = kWarp * kQuad;
constexpr int kTermsInFlight = 8;

struct Terms {
  const float* __restrict__ dy;
  const std::int64_t* __restrict__ ids;
  const std::int64_t* __restrict__ places;
  std::int64_t count, padding;
};

template <bool kAligned>
__global__ void embedding_gradient(float* dweight, std::int64_t rows, std::int64_t width,
                                   Divider strips, Terms terms) {
  std::int64_t row = thread_index() / kWarp;
  const std::int64_t column = strips.peel(row) * kStrip + std::int64_t{threadIdx.x % kWarp} * kQuad;
  if (row >= rows || column >= width) return;
  const std::int64_t first = count_below(terms.ids, terms.count, row);
  const bool is_used = row != terms.padding && first < terms.count && terms.ids[first] == row;
  const std::int64_t end = is_used ? count_below(terms.ids, terms.count, row + 1) : first;
  Quad<> sum{};
  for (std::int64_t done = first; done < end; done += kTermsInFlight) {
    Quad<> loaded[kTermsInFlight];
#pragma unroll
    for (int i = 0; i < kTermsInFlight; ++i) {
      const float* from = terms.dy + terms.places[min(done + i, end - 1)] * width + column;
      loaded[i] = kAligned ? load_pack<kQuad>(from) : load_up_to<kQuad>(from, width - column);
    }
#pragma unroll
    for (int i = 0; i < kTermsInFlight * kQuad; ++i) {
      if (done + i / kQuad < end) sum.at[i % kQuad] += loaded[i / kQuad].at[i % kQuad];
    }
  }
  store_up_to(dweight + row * width + column, width - column, sum);
}

}  // namespace
}  // namespace cuda

void run(const EmbeddingGradient& kernel, CudaStream& stream) {
  const Shape& table = kernel.dweight.shape;
  const cuda::Divider strips(ceil_div(table[1], cuda::kStrip));
  const bool aligned = table[1] % cuda::kQuad == 0 && cuda::is_aligned(kernel.dy.address);
  cuda::enqueue(aligned ? cuda::embedding_gradient<true> : cuda::embedding_gradient<false>,
                cuda::threads(table[0] * strips.divisor() * cuda::kWarp), stream,
                kernel.dweight.data(), table[0], table[1], strips,
                {kernel.dy.data(), kernel.ids.data<std::int64_t>(),
                 kernel.places.data<std::int64_t>(), kernel.ids.numel(), kernel.padding});
}

}  // namespace reprise::detail
