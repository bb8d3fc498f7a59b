// The kernels for a GPU: a thread for each element, since there is nothing to share.
#include <reprise/kernels/error.h>

#include <string>

#include "gate.h"

namespace custom {
namespace {

constexpr int kBlockThreads = 256;

__global__ void gate_forward(float* y, const float* a, const float* b, std::int64_t count) {
  const std::int64_t i = std::int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (i >= count) return;
  const float open = positive_part(a[i]);
  y[i] = open * open * b[i];
}

__global__ void gate_backward(float* da, float* db, const float* dy, const float* a, const float* b,
                              std::int64_t count) {
  const std::int64_t i = std::int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (i >= count) return;
  const float open = positive_part(a[i]);
  const float scaled = open * dy[i];
  da[i] = 2 * scaled * b[i];
  db[i] = scaled * open;
}

unsigned blocks_for(std::int64_t count) {
  return static_cast<unsigned>((count + kBlockThreads - 1) / kBlockThreads);
}

void check_launch() {
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw reprise::Error(std::string("gate: the launch failed: ") + cudaGetErrorString(status));
  }
}

}  // namespace

// Always on the stream given, which under `compile` is being captured into a graph.

void run(const Gate& kernel, kernels::CudaStream& stream) {
  const std::int64_t count = kernel.y.numel();
  if (count == 0) return;
  gate_forward<<<blocks_for(count), kBlockThreads, 0, stream.handle>>>(
      kernel.y.data(), kernel.a.data(), kernel.b.data(), count);
  check_launch();
}

void run(const GateGradient& kernel, kernels::CudaStream& stream) {
  const std::int64_t count = kernel.a.numel();
  if (count == 0) return;
  gate_backward<<<blocks_for(count), kBlockThreads, 0, stream.handle>>>(
      kernel.da.data(), kernel.db.data(), kernel.dy.data(), kernel.a.data(), kernel.b.data(),
      count);
  check_launch();
}

}  // namespace custom
