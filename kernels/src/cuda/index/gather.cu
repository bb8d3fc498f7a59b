// Gather along an axis, on a GPU.
//
// A thread copies one word of the result, so stores are contiguous. The word is an element, or 16
// bytes where the index picks whole aligned rows, as for embeddings and node features.
#include "cuda/elementwise/index_map.cuh"
#include "cuda/runtime/alignment.h"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/indexing.h"

namespace reprise::detail {
namespace cuda {
namespace {

template <class Word>
__global__ void gather(Word* __restrict__ y, const Word* __restrict__ x, std::int64_t words,
                       IndexMap map) {
  const std::int64_t i = thread_index();
  if (i >= words) return;
  const std::int64_t source = map.follow(i);
  Word word{};
  if (source != IndexMap::kNowhere) word = x[source];
  y[i] = word;
}

std::size_t row_bytes(const Gather& kernel) { return kernel.y.shape[2] * size_of(kernel.y.dtype); }

template <class Word>
void gather_words(const Gather& kernel, const CudaStream& stream) {
  const auto inner = static_cast<std::int64_t>(row_bytes(kernel) / sizeof(Word));
  const std::int64_t words = kernel.y.shape[0] * kernel.y.shape[1] * inner;
  enqueue(gather<Word>, threads(words), stream, kernel.y.data<Word>(), kernel.x.data<Word>(), words,
          IndexMap(kernel.index, kernel.x.shape[1], inner, stream));
}

}  // namespace
}  // namespace cuda

void run(const Gather& kernel, CudaStream& stream) {
  if (kernel.index.strides[2] == 0 && cuda::row_bytes(kernel) % cuda::kVectorBytes == 0 &&
      cuda::is_aligned(kernel.y.address) && cuda::is_aligned(kernel.x.address)) {
    cuda::gather_words<uint4>(kernel, stream);
  } else if (size_of(kernel.y.dtype) == sizeof(std::uint64_t)) {
    cuda::gather_words<std::uint64_t>(kernel, stream);
  } else if (size_of(kernel.y.dtype) == sizeof(std::uint32_t)) {
    cuda::gather_words<std::uint32_t>(kernel, stream);
  } else if (size_of(kernel.y.dtype) == sizeof(std::uint16_t)) {
    cuda::gather_words<std::uint16_t>(kernel, stream);
  } else {
    cuda::gather_words<std::uint8_t>(kernel, stream);
  }
}

}  // namespace reprise::detail
