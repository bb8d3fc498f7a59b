#include <fmt/format.h>

#include "probe.h"
#include "reprise/kernels/detail/probes.h"

namespace reprise::test {
namespace {

using RuntimeProbe = Probe;

TEST_F(RuntimeProbe, Versions) {
  const auto versions = detail::cuda::versions();
  for (const auto& [part, version] : versions) record(part, version);
  EXPECT_NE(versions.at(0).second, "not found");
}

TEST_F(RuntimeProbe, FreeingInACapture) {
  void* memory = nullptr;
  require_success(cudaMalloc(&memory, 256));
  cudaError_t freed = cudaErrorUnknown;
  const cudaError_t captured = capture_and_replay([&] { freed = cudaFree(memory); });
  record("cudaFree", cudaGetErrorName(freed));
  record("capture", cudaGetErrorName(captured));
  if (freed != cudaSuccess) {
    EXPECT_EQ(cudaFree(memory), cudaSuccess) << "a refused free must leave the memory allocated";
  }
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
}

TEST_F(RuntimeProbe, WhenACapturedCopyReadsPinnedMemory) {
  float* pinned = nullptr;
  require_success(cudaMallocHost(reinterpret_cast<void**>(&pinned), sizeof(float)));
  const Buffer copy(Floats{0});
  *pinned = 1;
  EXPECT_EQ(
      capture_and_replay(
          [&] { cudaMemcpyAsync(copy.data(), pinned, copy.bytes(), cudaMemcpyDefault, stream); },
          [&] { *pinned = 2; }),
      cudaSuccess);
  const float copied = copy.floats()[0];
  record("read", copied == 2 ? "at replay" : "at capture");
  EXPECT_NE(copied, 0);
  cudaFreeHost(pinned);
}

}  // namespace
}  // namespace reprise::test
