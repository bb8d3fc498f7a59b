#include <gtest/gtest.h>

#include <cstdint>
#include <numeric>
#include <thread>
#include <vector>

#include "cuda/runtime/check.h"
#include "cuda/runtime/upload.h"
#include "gpu_launch.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "support/device.h"

namespace reprise::test {
namespace {

namespace cuda = detail::cuda;
using kernels::CudaStream;

int gpu_index() { return test_device().index(); }

int value_in(const std::shared_ptr<void>& memory) {
  int value = 0;
  cuda::download(gpu_index(), &value, memory.get(), sizeof value);
  return value;
}

void store(const std::shared_ptr<void>& memory, int value, const CudaStream& stream) {
  cuda::upload_as_arguments(memory.get(), &value, sizeof value, stream);
}

TEST(Runtime, UploadsOfEverySizeLeaveTheirSourceFreeAtOnce) {
  for (const std::size_t size : {0, 1, 256, 257, 4000, 4001}) {
    std::vector<std::uint8_t> sent(size);
    std::iota(sent.begin(), sent.end(), 1);
    const auto first = gpu_memory(size);
    const auto second = gpu_memory(size);

    std::vector<std::uint8_t> buffer = sent;
    cuda::upload(gpu_index(), first.get(), buffer.data(), size);
    buffer.assign(size, 0);
    cuda::copy(gpu_index(), second.get(), first.get(), size);
    cuda::download(gpu_index(), buffer.data(), second.get(), size);
    EXPECT_EQ(buffer, sent) << size;
  }
}

TEST(Runtime, AFailedAllocationDamagesNothing) {
  EXPECT_EQ(cuda::allocate(gpu_index(), 2 * cuda::properties(gpu_index()).memory_bytes), nullptr);
  const auto cell = gpu_memory(sizeof(int));
  store(cell, 7, cuda::compute_stream(gpu_index()));
  EXPECT_EQ(value_in(cell), 7);
}

TEST(Runtime, AGraphRunsOnlyWhenLaunched) {
  const auto cell = gpu_memory(sizeof(int));
  store(cell, 1, cuda::compute_stream(gpu_index()));
  const cuda::Graph graph(gpu_index(), [&](CudaStream& stream) { store(cell, 2, stream); });
  EXPECT_EQ(value_in(cell), 1);
  graph.launch();
  EXPECT_EQ(value_in(cell), 2);
}

TEST(Runtime, ACaptureSurvivesReleasesAndOtherThreadsWork) {
  const auto cell = gpu_memory(sizeof(int));
  auto doomed = gpu_memory(1);
  const cuda::Graph graph(gpu_index(), [&](CudaStream& stream) {
    doomed.reset();
    std::jthread([] {
      const auto own = gpu_memory(sizeof(int));
      store(own, 3, cuda::compute_stream(gpu_index()));
      EXPECT_EQ(value_in(own), 3);
    }).join();
    store(cell, 4, stream);
  });
  graph.launch();
  EXPECT_EQ(value_in(cell), 4);
}

TEST(Runtime, AnExceptionEndsTheCapture) {
  const auto fail = [](CudaStream&) { throw Error("no good"); };
  EXPECT_TRUE(throws([&] { const cuda::Graph graph(gpu_index(), fail); }, {"no good"}));
  EXPECT_NE(gpu_memory(1), nullptr);
}

TEST(Runtime, ACudaErrorNamesTheOpAndTheCall) {
  EXPECT_TRUE(throws([] { cuda::check(cudaErrorIllegalAddress, "matmul", "cudaMemsetAsync"); },
                     {"matmul: cudaMemsetAsync failed", "cudaErrorIllegalAddress"}));
  EXPECT_THROW(cuda::check(cudaErrorMemoryAllocation, "compile", "cudaGraphInstantiate"),
               OutOfMemory);
  EXPECT_TRUE(
      throws([] { cuda::check_grid(std::int64_t{1} << 31, "add"); }, {"add", "2147483648"}));
}

}  // namespace
}  // namespace reprise::test
