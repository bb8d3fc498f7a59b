// The limits of a launch.
#include "support.h"

namespace reprise::emulator {
namespace {

using Launches = EmulatorTest;

__global__ void do_nothing() {}
__global__ void __launch_bounds__(64) do_nothing_in_small_blocks() {}

__global__ void touch_shared(int last) {
  extern __shared__ char bytes[];
  bytes[last] = 1;
}

cudaError_t launch(dim3 grid, dim3 block, void (*kernel)() = do_nothing) {
  kernel<<<grid, block>>>();
  return cudaGetLastError();
}

TEST_F(Launches, GridsAndBlocksHaveLimits) {
  EXPECT_OK(launch(dim3(1, 65535), 1));
  EXPECT_OK(launch(1, dim3(16, 1, 64)));
  EXPECT_EQ(launch(0, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(dim3(1, 65536), 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, dim3(1, 1, 65)), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, dim3(33, 32)), cudaErrorInvalidConfiguration);
  EXPECT_OK(cudaGetLastError());  // A refused launch is not sticky.
}

TEST_F(Launches, LaunchBoundsAreEnforced) {
  EXPECT_OK(launch(1, 64, do_nothing_in_small_blocks));
  EXPECT_EQ(launch(1, 65, do_nothing_in_small_blocks), cudaErrorInvalidValue);
}

TEST_F(Launches, MoreThan48KilobytesOfSharedMemoryNeedOptingIn) {
  const auto launch_with = [](int bytes) {
    touch_shared<<<1, 1, bytes>>>(bytes - 1);
    return cudaGetLastError();
  };
  const auto opt_in = [](int bytes) {
    cudaFuncSetAttribute(touch_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    return cudaGetLastError();
  };
  EXPECT_OK(opt_in(48 << 10));
  EXPECT_OK(launch_with(48 << 10));
  EXPECT_EQ(launch_with(49 << 10), cudaErrorInvalidValue);

  for (const auto& [architecture, limit] :
       {std::pair{75, 64 << 10}, {86, 99 << 10}, {90, 227 << 10}}) {
    set_machine({.architecture = architecture});
    EXPECT_EQ(opt_in(limit + 1), cudaErrorInvalidValue);
    EXPECT_OK(opt_in(limit));
    EXPECT_OK(launch_with(limit));
  }
}

TEST_F(Launches, AStreamBelongsToItsDevice) {
  set_machine({.device_count = 2});
  EXPECT_OK(cudaSetDevice(1));
  do_nothing<<<1, 1, 0, stream>>>();
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidResourceHandle);
}

TEST_F(Launches, AReplayCountsAsOneGraphLaunch) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  const CallCounts capturing = calls_of([&] {
    EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    do_nothing<<<1, 1, 0, stream>>>();
    do_nothing<<<1, 1, 0, stream>>>();
    EXPECT_OK(cudaStreamEndCapture(stream, &graph));
  });
  EXPECT_EQ(capturing, CallCounts{.kernel_launches = 2});
  EXPECT_OK(cudaGraphInstantiate(&executable, graph, 0));

  const auto statistics = statistics_of([&] {
    EXPECT_EQ(calls_of([&] { EXPECT_OK(cudaGraphLaunch(executable, other_stream)); }),
              CallCounts{.graph_launches = 1});
  });
  ASSERT_EQ(statistics.size(), 1);
  EXPECT_EQ(statistics.begin()->second.launches, 2);
}

}  // namespace
}  // namespace reprise::emulator
