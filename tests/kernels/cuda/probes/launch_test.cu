#include <cooperative_groups.h>

#include "probe.h"

namespace reprise::test {
namespace {

using LaunchProbe = Probe;

// Each block counts itself, and after the barrier reports how many have.
__global__ void count_blocks(float* count, float* seen) {
  if (threadIdx.x == 0) atomicAdd(count, 1.0F);
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) seen[blockIdx.x] = atomicAdd(count, 0.0F);
}

// The first `staying` threads report how many reach a barrier, and a full-mask vote, that the
// others leave out.
__global__ void count_threads(float* counts, unsigned staying) {
  if (threadIdx.x >= staying) return;
  const int at_barrier = __syncthreads_count(1);
  const int at_vote = __popc(__ballot_sync(~0U, 1));
  if (threadIdx.x + 1 != staying) return;
  counts[0] = static_cast<float>(at_barrier);
  counts[1] = static_cast<float>(at_vote);
}

TEST_F(LaunchProbe, CapturingACooperativeLaunch) {
  constexpr int kBlocks = 8;
  const Buffer count(Floats{0});
  const Buffer seen{Floats(kBlocks)};
  void* pointers[] = {count.data(), seen.data()};
  void* arguments[] = {static_cast<void*>(&pointers[0]), static_cast<void*>(&pointers[1])};
  cudaError_t launched = cudaErrorUnknown;
  const cudaError_t captured = capture_and_replay([&] {
    launched = cudaLaunchCooperativeKernel(count_blocks, kBlocks, 32, arguments, 0, stream);
  });
  record("launch", cudaGetErrorName(launched));
  record("capture", cudaGetErrorName(captured));
  const bool ran = launched == cudaSuccess && captured == cudaSuccess;
  EXPECT_EQ(seen.floats(), Floats(kBlocks, ran ? kBlocks : 0));
}

TEST_F(LaunchProbe, ABlockHolds1024Threads) {
  const Buffer counts(Floats{0, 0});
  count_threads<<<1, 1025, 0, stream>>>(counts.data<float>(), 1025);
  record("launch_of_1025", cudaGetErrorName(cudaGetLastError()));
  count_threads<<<1, 1024, 0, stream>>>(counts.data<float>(), 1024);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(counts.floats()[0], 1024);
}

TEST_F(LaunchProbe, ThreadsThatExitBeforeABarrier) {
  const Buffer counts(Floats{0, 0});
  count_threads<<<1, 128, 0, stream>>>(counts.data<float>(), 40);
  const Floats found = counts.floats();
  record("at_barrier_when_40_of_128_stay", std::to_string(static_cast<int>(found[0])));
  record("at_vote_when_8_of_32_stay", std::to_string(static_cast<int>(found[1])));
  EXPECT_GT(found[0], 0);
}

}  // namespace
}  // namespace reprise::test
