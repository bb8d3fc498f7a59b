// Gather along an axis, and its reverse in place, on a GPU.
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

__global__ void put(std::uint8_t* __restrict__ y, const std::uint8_t* __restrict__ x,
                    std::int64_t elements, int bytes, IndexMap map, const bool* __restrict__ kept,
                    Divider count, Divider inner) {
  const std::int64_t i = thread_index();
  if (i >= elements) return;
  const std::int64_t target = map.follow(i);
  std::int64_t row = i;
  inner.peel(row);
  if (target == IndexMap::kNowhere || (kept != nullptr && !kept[count.peel(row)])) return;
  if (bytes == sizeof(float)) {
    reinterpret_cast<float*>(y)[target] = reinterpret_cast<const float*>(x)[i];
    return;
  }
  for (int byte = 0; byte < bytes; ++byte) y[target * bytes + byte] = x[i * bytes + byte];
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

void run(const Put& kernel, CudaStream& stream) {
  if (kernel.x.numel() == 0) return;
  In index = kernel.index;
  index.shape = kernel.x.shape;
  index.strides = {0, 1, 0};
  cuda::enqueue(
      cuda::put, cuda::threads(kernel.x.numel()), stream, kernel.y.data<std::uint8_t>(),
      kernel.x.data<std::uint8_t>(), kernel.x.numel(), static_cast<int>(size_of(kernel.x.dtype)),
      cuda::IndexMap(index, kernel.y.shape[1], index.shape[2], stream), kernel.kept.data<bool>(),
      cuda::Divider(index.shape[1]), cuda::Divider(index.shape[2]));
}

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
