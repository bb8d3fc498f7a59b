// Roofline probes: loops that nothing but the GPU's arithmetic, or its memory, holds back.
#include "reprise/kernels/detail/probes.h"

#include "cuda/runtime/launch.cuh"

namespace reprise::detail::cuda {
namespace {

constexpr int kChains = 8;  // Independent, so that they hide each other's latency.
constexpr int kStepsPerRound = 8;

__global__ void multiply_add(float* sink, std::int64_t count, int rounds) {
  const std::int64_t i = thread_index();
  if (i >= count) return;
  float chains[kChains];
#pragma unroll
  for (int c = 0; c < kChains; ++c) chains[c] = static_cast<float>(threadIdx.x + c);
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int k = 0; k < kChains * kStepsPerRound; ++k) {
      chains[k % kChains] = fmaf(chains[k % kChains], 0.5f, 0.5f);
    }
  }
  float total = 0;
#pragma unroll
  for (const float chain : chains) total += chain;
  sink[i] = total;
}

__global__ void increment(float4* data, std::int64_t count) {
  const std::int64_t i = thread_index();
  if (i >= count) return;
  const float4 old = data[i];
  data[i] = {old.x + 1, old.y + 1, old.z + 1, old.w + 1};
}

}  // namespace

double probe_arithmetic(const CudaStream& stream, float* sink, std::int64_t count, int rounds) {
  enqueue(multiply_add, threads(count), stream, sink, count, rounds);
  return 2.0 * kChains * kStepsPerRound * rounds * static_cast<double>(count);
}

void probe_memory(const CudaStream& stream, float* data, std::int64_t count, int passes) {
  for (int pass = 0; pass < passes; ++pass) {
    enqueue(increment, threads(count / 4), stream, reinterpret_cast<float4*>(data), count / 4);
  }
}

}  // namespace reprise::detail::cuda
