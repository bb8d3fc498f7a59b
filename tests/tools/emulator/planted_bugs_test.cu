// Each kernel has one bug, on the line marked "Planted", and the finding must name that line.
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr unsigned kWholeWarp = 0xffffffff;

std::string source_line_of(const Finding& finding) {
  std::ifstream source(THIS_FILE);
  std::string line;
  for (int i = 0; i < finding.line; ++i) std::getline(source, line);
  return line;
}

auto is_planted(FindingKind kind, const std::string& kernel, const std::string& message) {
  return testing::AllOf(is_finding(kind, kernel, message),
                        testing::Field(&Finding::file, HasSubstr("planted_bugs_test.cu")),
                        testing::ResultOf(source_line_of, HasSubstr("// Planted")));
}

class PlantedBugs : public EmulatorTest {
 protected:
  // Launches a kernel on 64 initialised ints.
  std::vector<Finding> run(void (*kernel)(int*), unsigned blocks, unsigned threads) const {
    return findings_of([&] { kernel<<<blocks, threads, 64>>>(x.data()); });
  }

  DeviceArray<int> x{counting<int>(64)};
};

__device__ void store_one(int* x) { *x = 1; }

__global__ void overrun_global(int* x) {
  store_one(&x[threadIdx.x]);  // Planted
}

TEST_F(PlantedBugs, GlobalOverrun) {
  EXPECT_THAT(run(overrun_global, 1, 64), IsEmpty());
  EXPECT_THAT(run(overrun_global, 1, 65),
              ElementsAre(is_planted(FindingKind::out_of_bounds, "overrun_global",
                                     "offset 256 of an allocation of 256 bytes. Inlined from")));
}

TEST_F(PlantedBugs, UseAfterFree) {
  int* const freed = DeviceArray<int>(1).data();
  const DeviceArray<int> successor(1);
  EXPECT_THAT(findings_of([&] { overrun_global<<<1, 1>>>(freed); }),
              ElementsAre(is_planted(FindingKind::out_of_bounds, "overrun_global", "")));
}

TEST_F(PlantedBugs, HostPointerInAKernel) {
  int on_host = 0;
  EXPECT_THAT(findings_of([&] { overrun_global<<<1, 1>>>(&on_host); }),
              ElementsAre(is_planted(FindingKind::out_of_bounds, "overrun_global",
                                     "neither device nor pinned")));
}

TEST_F(PlantedBugs, MemoryOfAnotherDevice) {
  set_machine({.device_count = 2});
  EXPECT_OK(cudaSetDevice(1));
  EXPECT_THAT(run(overrun_global, 1, 1),
              ElementsAre(is_planted(FindingKind::out_of_bounds, "overrun_global", "device 0")));
}

__global__ void overrun_shared(int* x) {
  __shared__ int first[32];
  __shared__ int second[32];
  second[threadIdx.x] = 0;
  first[threadIdx.x + 1] = 0;  // Planted
  __syncthreads();
  x[threadIdx.x] = first[x[1]] + second[x[1]];
}

__global__ void overrun_dynamic_shared(int*) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x] = 0;  // Planted
}

TEST_F(PlantedBugs, SharedOverrun) {
  EXPECT_THAT(run(overrun_shared, 1, 32),
              ElementsAre(is_planted(FindingKind::out_of_bounds, "overrun_shared",
                                     "offset 128 of a shared variable of 128 bytes")));
  EXPECT_THAT(run(overrun_dynamic_shared, 1, 17),
              ElementsAre(is_planted(FindingKind::out_of_bounds, "overrun_dynamic_shared",
                                     "offset 64 of dynamic shared memory of 64 bytes")));
}

__global__ void overrun_local(int* x) {
  int local[8];
  for (int i = 0; i < 8; ++i) local[i] = x[i];
  x[0] = local[x[8]];  // Planted
}

TEST_F(PlantedBugs, LocalOverrun) {
  EXPECT_THAT(run(overrun_local, 1, 1),
              ElementsAre(is_planted(FindingKind::out_of_bounds, "overrun_local", "local memory")));
}

__global__ void misalign_vector(int* x) {
  *reinterpret_cast<int4*>(x + 1 + threadIdx.x) = make_int4(1, 2, 3, 4);  // Planted
}

TEST_F(PlantedBugs, MisalignedVector) {
  EXPECT_THAT(run(misalign_vector, 1, 1),
              ElementsAre(is_planted(FindingKind::misaligned, "misalign_vector", "16 bytes")));
}

__global__ void increment(int* x) {
  ++x[threadIdx.x];  // Planted
}

TEST_F(PlantedBugs, UninitialisedGlobalMemory) {
  const auto is_uninitialized =
      ElementsAre(is_planted(FindingKind::uninitialized, "increment", "offset 7 "));
  const DeviceArray<int> fresh(2);
  EXPECT_OK(cudaMemset(fresh.data(), 0, 7));
  EXPECT_OK(cudaMemcpy(x.data(), fresh.data(), fresh.bytes(), cudaMemcpyDeviceToDevice));
  EXPECT_THAT(run(increment, 1, 2), is_uninitialized);
  EXPECT_THAT(run(increment, 1, 2), IsEmpty());
  mark_uninitialized(reinterpret_cast<char*>(x.data()) + 7, 1);
  EXPECT_THAT(run(increment, 1, 2), is_uninitialized);
}

__global__ void inherit_shared(int* x) {
  __shared__ int tile[2];
  if (blockIdx.x == 0) tile[threadIdx.x] = x[2];
  __syncthreads();
  x[blockIdx.x] = tile[threadIdx.x];  // Planted
}

TEST_F(PlantedBugs, SharedMemoryLeftByAnotherBlock) {
  EXPECT_THAT(run(inherit_shared, 2, 1),
              ElementsAre(is_planted(FindingKind::uninitialized, "inherit_shared", "shared")));
}

__global__ void wait_for_too_few(int* x) {
  extern __shared__ int dynamic[];
  for (int stage = 0; stage < 2; ++stage) {
    const auto to = static_cast<unsigned>(__cvta_generic_to_shared(&dynamic[stage]));
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(x));
    asm volatile("cp.async.commit_group;");
  }
  asm volatile("cp.async.wait_group 1;" ::: "memory");
  x[1] = dynamic[x[0]];
  x[2] = dynamic[x[0] + 1];  // Planted
}

TEST_F(PlantedBugs, ReadBeforeAnAsynchronousCopyLands) {
  EXPECT_THAT(run(wait_for_too_few, 1, 1),
              ElementsAre(is_planted(FindingKind::uninitialized, "wait_for_too_few", "cp.async")));
}

__global__ void omit_barrier(int* x) {
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncwarp();
  x[threadIdx.x] = tile[threadIdx.x % 32];  // Planted
}

TEST_F(PlantedBugs, SharedReadAfterWriteAcrossWarps) {
  EXPECT_THAT(run(omit_barrier, 1, 64),
              ElementsAre(is_planted(FindingKind::shared_race, "omit_barrier",
                                     "thread 32 reads what thread 0 wrote at ")));
}

// It would work on a warp that ran in lockstep, as the emulator's does.
__global__ void trust_lockstep(int* x) {
  __shared__ int tile[32];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncwarp();
  const int first = __shfl_xor_sync(kWholeWarp, tile[x[0]], 1);
  if (threadIdx.x == 0) tile[x[0]] = first + 1;  // Planted
}

TEST_F(PlantedBugs, SharedWriteAfterReadWithinAWarp) {
  EXPECT_THAT(run(trust_lockstep, 1, 32),
              ElementsAre(is_planted(FindingKind::shared_race, "trust_lockstep",
                                     "thread 0 writes what thread 31 read")));
}

__global__ void read_unfinished_sum(int* x) {
  atomicAdd(&x[0], 1);
  x[1 + threadIdx.x] = x[0];  // Planted
}

TEST_F(PlantedBugs, PlainReadOfAnAtomicSum) {
  EXPECT_THAT(run(read_unfinished_sum, 1, 2),
              ElementsAre(is_planted(FindingKind::global_race, "read_unfinished_sum", "")));
}

TEST_F(PlantedBugs, RaceBetweenBlocks) {
  EXPECT_THAT(run(increment, 2, 1),
              Contains(is_planted(FindingKind::global_race, "increment", "another block wrote")));
}

__global__ void skip_barrier(int* x) {
  if (x[threadIdx.x] >= 40) return;
  __syncthreads();  // Planted
}

__global__ void split_barrier(int* x) {
  if (x[threadIdx.x] < 40) {
    __syncthreads();  // Planted
  } else {
    x[threadIdx.x] = __syncthreads_count(1);  // Planted
  }
}

TEST_F(PlantedBugs, DivergentBarrier) {
  EXPECT_THAT(run(skip_barrier, 1, 64),
              ElementsAre(is_planted(FindingKind::divergence, "skip_barrier", "only 40 of 64")));
  EXPECT_THAT(run(split_barrier, 1, 64),
              ElementsAre(is_planted(FindingKind::divergence, "split_barrier", "different")));
}

__global__ void shuffle_in_a_branch(int* x) {
  if (threadIdx.x < 16) x[threadIdx.x] = __shfl_xor_sync(kWholeWarp, x[threadIdx.x], 1);  // Planted
  __syncthreads();
}

__global__ void shuffle_from_nobody(int* x) {
  x[threadIdx.x] = __shfl_down_sync(kWholeWarp, x[threadIdx.x], 1);  // Planted
}

TEST_F(PlantedBugs, ShuffleWithoutItsLanes) {
  EXPECT_THAT(run(shuffle_in_a_branch, 1, 32),
              ElementsAre(is_planted(FindingKind::divergence, "shuffle_in_a_branch",
                                     "wait for lanes 0xffff0000")));
  EXPECT_THAT(run(shuffle_from_nobody, 1, 20),
              ElementsAre(is_planted(FindingKind::divergence, "shuffle_from_nobody", "lane 20")));
}

__global__ void give_up(int* x) {
  if (x[threadIdx.x] == 3) __trap();  // Planted
}

TEST_F(PlantedBugs, Trap) {
  EXPECT_THAT(run(give_up, 1, 8),
              ElementsAre(is_planted(FindingKind::trap, "give_up", "thread 3")));
}

TEST_F(PlantedBugs, StreamsWithoutAnEventBetweenThem) {
  const auto findings_with = [&](bool wait) {
    return findings_of([&] {
      overrun_global<<<1, 1, 0, stream>>>(x.data());
      EXPECT_OK(cudaEventRecord(event, stream));
      if (wait) EXPECT_OK(cudaStreamWaitEvent(other_stream, event));
      increment<<<1, 1, 0, other_stream>>>(x.data());
      EXPECT_OK(cudaDeviceSynchronize());
    });
  };
  EXPECT_THAT(findings_with(true), IsEmpty());
  // Which stream runs first depends on the queues that earlier tests left for reuse.
  constexpr FindingKind kKind = FindingKind::missing_synchronization;
  EXPECT_THAT(findings_with(false),
              Contains(testing::AnyOf(is_planted(kKind, "increment", "overrun_global"),
                                      is_planted(kKind, "overrun_global", "increment"))));
}

TEST_F(PlantedBugs, AFaultIsStickyAndSurfacesLate) {
  const auto findings = findings_of([&] {
    overrun_global<<<1, 65>>>(x.data());
    EXPECT_OK(cudaGetLastError());
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
    EXPECT_EQ(cudaMemset(x.data(), 0, 1), cudaErrorIllegalAddress);
  });
  EXPECT_EQ(findings.size(), 1);
  EXPECT_OK(cudaDeviceSynchronize());
}

using PlantedBugsDeathTest = PlantedBugs;

TEST_F(PlantedBugsDeathTest, AnUnexpectedFindingFailsAProcessThatNeverWaits) {
  const auto race_and_exit = [&] {
    increment<<<2, 1>>>(x.data());
    std::exit(0);
  };
  EXPECT_EXIT(race_and_exit(), testing::ExitedWithCode(1),
              "planted_bugs_test.cu:[0-9]+: global memory race in .*increment");
}

TEST_F(PlantedBugsDeathTest, AListenerCanSeeAnUnexpectedFindingButNotExcuseIt) {
  const auto trap_and_exit = [&] {
    give_up<<<1, 8>>>(x.data());
    const std::size_t first = take_unexpected_findings().size();
    std::cerr << "took " << first << ", then " << take_unexpected_findings().size();
    std::exit(0);
  };
  EXPECT_EXIT(trap_and_exit(), testing::ExitedWithCode(1), "took 1, then 0");
}

TEST_F(PlantedBugsDeathTest, HostCodeCannotTouchDeviceMemory) {
  EXPECT_DEATH(*static_cast<volatile int*>(x.data()) = 1, "dereferenced a device pointer");
}

}  // namespace
}  // namespace reprise::emulator
