// SDDMM: dot products at a sparse matrix's entries.
//
// Part of a warp owns one head of an entry: its lanes read the two rows contiguously and combine by
// shuffles. Every entry costs the same, so hubs need no care, and neighbouring entries share their
// row of a in the cache.
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/group.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"
#include "cuda/tuner/routine.h"

namespace reprise::detail::cuda {
namespace {

template <int kPerLane>
__global__ void sddmm(float* __restrict__ values, std::int64_t entries, const std::int32_t* used,
                      const std::int32_t* rows, const std::int32_t* columns,
                      const float* __restrict__ a, const float* __restrict__ b, std::int64_t width,
                      Divider heads, Divider lanes) {
  std::int64_t entry = thread_index();
  const std::int64_t lane = lanes.peel(entry);
  const std::int64_t head = heads.peel(entry);
  float sum = 0;
  if (entry < *used) {
    a += (rows[entry] * heads.divisor() + head) * width;
    b += (columns[entry] * heads.divisor() + head) * width;
    for (std::int64_t i = lane * kPerLane; i < width; i += lanes.divisor() * kPerLane) {
      const auto left = load_pack<kPerLane>(a + i);
      const auto right = load_pack<kPerLane>(b + i);
#pragma unroll
      for (int j = 0; j < kPerLane; ++j) sum = fmaf(left.at[j], right.at[j], sum);
    }
  }
  sum = combine_in_warp(sum, 1, static_cast<int>(lanes.divisor()), Plus{});
  if (entry < entries && lane == 0) values[entry * heads.divisor() + head] = sum;
}

template <int kPerLane>
void multiply(const Sddmm& kernel, const CudaStream& stream) {
  const std::int64_t width = kernel.a.shape[1] / kernel.heads();
  const int lanes = lanes_for(width / kPerLane);
  const std::int32_t* last_offset =
      kernel.offsets.data<std::int32_t>() + kernel.offsets.numel() - 1;
  enqueue(sddmm<kPerLane>, threads(kernel.values.numel() * lanes), stream, kernel.values.data(),
          kernel.values.shape[0], last_offset, kernel.rows.data<std::int32_t>(),
          kernel.columns.data<std::int32_t>(), kernel.a.data(), kernel.b.data(), width,
          Divider(kernel.heads()), Divider(lanes));
}

}  // namespace

MaybeRoutine<Sddmm> make_edge_sddmm(const Sddmm& kernel, const CudaStream& /*stream*/) {
  const bool in_quads = kernel.a.shape[1] / kernel.heads() % kQuad == 0 &&
                        is_aligned(kernel.a.address) && is_aligned(kernel.b.address);
  return Routine<Sddmm>{.run = in_quads ? multiply<kQuad> : multiply<1>};
}

}  // namespace reprise::detail::cuda
