// A warp owns a row of the table. It finds that row's ids by bisection and adds their terms in
// order, a lane to a column, so there are no atomics and the result always repeats.
#include "reprise/kernels/detail/embedding.h"

#include "cuda/launch.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

__global__ void embedding_gradient(float* dweight, std::int64_t rows, std::int64_t width,
                                   const float* dy, const std::int64_t* ids,
                                   const std::int64_t* places, std::int64_t count,
                                   std::int64_t padding) {
  const std::int64_t row = thread_index() / kWarp;
  if (row >= rows) return;
  const std::int64_t first = count_below(ids, count, row);
  const bool is_used = row != padding && first < count && ids[first] == row;
  const std::int64_t end = is_used ? count_below(ids, count, row + 1) : first;
  for (std::int64_t column = threadIdx.x % kWarp; column < width; column += kWarp) {
    float sum = 0;
    for (std::int64_t i = first; i < end; ++i) sum += dy[places[i] * width + column];
    dweight[row * width + column] = sum;
  }
}

}  // namespace
}  // namespace cuda

void run(const EmbeddingGradient& kernel, CudaStream& stream) {
  const Shape& table = kernel.dweight.shape;
  cuda::enqueue(cuda::embedding_gradient, cuda::threads(table[0] * cuda::kWarp), stream,
                kernel.dweight.data(), table[0], table[1], kernel.dy.data(),
                kernel.ids.data<std::int64_t>(), kernel.places.data<std::int64_t>(),
                kernel.ids.numel(), kernel.padding);
}

}  // namespace reprise::detail
