// Checks the offsets of a packed batch, so that attention's kernels can trust them.
#include "cuda/index/index_reader.cuh"
#include "cuda/runtime/group.cuh"
#include "reprise/kernels/detail/attention.h"

namespace reprise::detail {
namespace cuda {
namespace {

struct Offsets {
  __device__ bool accept(std::int64_t i, std::int64_t last) const {
    return given.accept(given[i], 1 + (i == 0 ? 0 : i == last ? rows : given[i + 1]));
  }

  std::int64_t* checked;
  IndexReader given;
  std::int64_t rows;
};

/// One block.
__global__ void check_attention_offsets(Offsets queries, Offsets keys, std::int64_t last) {
  std::int64_t bad = 0;
  for (std::int64_t i = threadIdx.x; i <= last; i += kBlockThreads) {
    bad += queries.accept(i, last) && keys.accept(i, last) ? 0 : 1;
  }
  bad = combine_in_group(bad, 1, kBlockThreads, Plus{});
  for (std::int64_t i = threadIdx.x; i <= last + 1; i += kBlockThreads) {
    queries.checked[i] = i > last ? queries.rows : bad > 0 ? 0 : queries.given[i];
    keys.checked[i] = i > last ? keys.rows : bad > 0 ? 0 : keys.given[i];
  }
}

}  // namespace
}  // namespace cuda

void run(const CheckOffsets& kernel, CudaStream& stream) {
  cuda::enqueue(
      cuda::check_attention_offsets, {.blocks = 1}, stream,
      {kernel.checked_queries.data<std::int64_t>(), {kernel.queries, 0, stream}, kernel.query_rows},
      {kernel.checked_keys.data<std::int64_t>(), {kernel.keys, 0, stream}, kernel.key_rows},
      kernel.queries.numel() - 1);
}

}  // namespace reprise::detail
