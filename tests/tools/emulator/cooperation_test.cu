// Correct kernels whose threads work together: they compute the right result, with no finding.
#include <algorithm>
#include <cstdint>
#include <numeric>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::Each;
using testing::ElementsAre;
using Cooperation = EmulatorTest;

constexpr unsigned kFullMask = 0xffffffff;

__global__ void number_threads(unsigned* out) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned index = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[index] = index;
}

TEST_F(Cooperation, EveryThreadOfAGridRunsOnce) {
  constexpr int kThreads = 2 * 3 * 4 * 5 * 3 * 7;
  const DeviceArray<unsigned> out(kThreads);
  number_threads<<<dim3(2, 3, 4), dim3(5, 3, 7)>>>(out.data());
  EXPECT_EQ(out.to_host(), counting<unsigned>(kThreads));
}

// The last block to finish adds up the partial sums.
__global__ void sum_in_one_launch(const int* x, int* partial, unsigned* finished, int* total) {
  extern __shared__ int sums[];
  sums[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    half >= 32 ? __syncthreads() : __syncwarp();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x != 0) return;
  partial[blockIdx.x] = sums[0];
  __threadfence();
  if (atomicInc(finished, gridDim.x) != gridDim.x - 1) return;
  *total = 0;
  for (unsigned block = 0; block < gridDim.x; ++block) *total += partial[block];
}

TEST_F(Cooperation, BarriersAndFencesOrderAccesses) {
  const DeviceArray<int> x(counting<int>(512));
  const DeviceArray<int> partial(4);
  const DeviceArray<unsigned> finished(std::vector{0U});
  const DeviceArray<int> total(1);
  sum_in_one_launch<<<4, 128, 128 * sizeof(int)>>>(x.data(), partial.data(), finished.data(),
                                                   total.data());
  EXPECT_THAT(total.to_host(), ElementsAre(511 * 512 / 2));
}

__global__ void exchange_in_eights(int* out) {
  const auto lane = static_cast<int>(threadIdx.x);
  int* const row = &out[std::size_t{threadIdx.x} * 6];
  row[0] = __shfl_up_sync(kFullMask, lane, 3, 8);
  row[1] = __shfl_down_sync(kFullMask, lane, 3, 8);
  row[2] = __shfl_xor_sync(kFullMask, lane, 5, 8);
  row[3] = __shfl_sync(kFullMask, lane, 10, 8);
  row[4] = __popc(__ballot_sync(0xffU << lane / 8 * 8, lane < 11));
  row[5] = __syncthreads_count(lane % 4 == 0) + __all_sync(kFullMask, lane < 31) * 100 +
           __any_sync(kFullMask, lane == 31) * 1000;
}

TEST_F(Cooperation, ShufflesAndVotesRespectWidthsAndMasks) {
  const DeviceArray<int> out(std::size_t{32} * 6);
  exchange_in_eights<<<1, 32>>>(out.data());
  const std::vector<int> rows = out.to_host();
  const auto row = [&](std::size_t lane) {
    return std::vector(&rows[lane * 6], &rows[lane * 6 + 6]);
  };
  EXPECT_THAT(row(9), ElementsAre(9, 12, 12, 10, 3, 1008));
  EXPECT_THAT(row(22), ElementsAre(19, 22, 19, 18, 0, 1008));
}

__global__ void group_by_remainder(unsigned* peers, unsigned* sums, int* minima) {
  const unsigned lane = threadIdx.x;
  peers[lane] = __match_any_sync(0xff, lane % 3);
  sums[lane] = __reduce_add_sync(peers[lane], lane);
  minima[lane] = __reduce_min_sync(peers[lane], -static_cast<int>(lane));
}

TEST_F(Cooperation, LanesWithEqualValuesReduceAmongThemselves) {
  const DeviceArray<unsigned> peers(8);
  const DeviceArray<unsigned> sums(8);
  const DeviceArray<int> minima(8);
  group_by_remainder<<<1, 8>>>(peers.data(), sums.data(), minima.data());
  EXPECT_THAT(peers.to_host(), ElementsAre(0x49, 0x92, 0x24, 0x49, 0x92, 0x24, 0x49, 0x92));
  EXPECT_THAT(sums.to_host(), ElementsAre(9, 12, 7, 9, 12, 7, 9, 12));
  EXPECT_THAT(minima.to_host(), ElementsAre(-6, -7, -5, -6, -7, -5, -6, -7));
}

// Lanes leave the loop at different times, and half of them exit before the others shuffle.
__global__ void diverge_and_meet(int* out) {
  int steps = 0;
  for (unsigned n = threadIdx.x + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++steps;
  if (threadIdx.x >= 4) return;
  out[threadIdx.x] = __shfl_xor_sync(kFullMask, steps, 3);
}

TEST_F(Cooperation, DivergentLanesMeetAgainAndExitedOnesAreNotAwaited) {
  const DeviceArray<int> out(4);
  diverge_and_meet<<<1, 8>>>(out.data());
  EXPECT_THAT(out.to_host(), ElementsAre(2, 7, 1, 0));
}

__global__ void accumulate(float* sum, int* extremes, unsigned long long* product, bool* flags) {
  const auto i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  atomicAdd(sum, 0.5F);
  atomicMin(&extremes[0], 5 - i);
  atomicMax(&extremes[1], 5 - i);
  for (unsigned long long seen = *product, assumed = ~seen; seen != assumed;) {
    assumed = seen;
    seen = atomicCAS(product, assumed, assumed * 2);
  }
  flags[1 + i] = true;  // Neighbouring bytes of one word.
  flags[0] = true;      // The same value from every thread.
}

TEST_F(Cooperation, AtomicsAndHarmlessOverlapsAreNotRaces) {
  const DeviceArray<float> sum(std::vector{0.0F});
  const DeviceArray<int> extremes(std::vector{0, 0});
  const DeviceArray<unsigned long long> product(std::vector{1ULL});
  const DeviceArray<std::uint8_t> flags(41);
  accumulate<<<4, 10>>>(sum.data(), extremes.data(), product.data(),
                        reinterpret_cast<bool*>(flags.data()));
  EXPECT_THAT(sum.to_host(), ElementsAre(20));
  EXPECT_THAT(extremes.to_host(), ElementsAre(-34, 5));
  EXPECT_THAT(product.to_host(), ElementsAre(1ULL << 40));
  EXPECT_THAT(flags.to_host(), Each(1));
}

// D = A B + 1 for a row-major A of 16 x 8, which comes through cp.async and ldmatrix, and a
// row-major B of 8 x 8. The last row of A is not read, and so is zero.
__global__ void multiply_on_tensor_cores(const float* a, const float* b, float* d) {
  __shared__ __align__(16) float tile[16 * 8];
  const std::size_t lane = threadIdx.x;
  const auto shared = [&](std::size_t i) {
    return static_cast<unsigned>(__cvta_generic_to_shared(&tile[i]));
  };
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared(lane * 4)),
               "l"(a + lane * 4), "r"(lane < 30 ? 16 : 0));
  asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
  __syncwarp();

  unsigned x[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(shared(lane % 16 * 8 + lane / 16 * 4)));
  const std::size_t g = lane / 4;
  const std::size_t t = lane % 4;
  float y[4] = {1, 1, 1, 1};
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(y[0]), "+f"(y[1]), "+f"(y[2]), "+f"(y[3])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(__float_as_uint(b[t * 8 + g])),
        "r"(__float_as_uint(b[(t + 4) * 8 + g])));
  d[g * 8 + 2 * t] = y[0];
  d[g * 8 + 2 * t + 1] = y[1];
  d[(g + 8) * 8 + 2 * t] = y[2];
  d[(g + 8) * 8 + 2 * t + 1] = y[3];
}

TEST_F(Cooperation, TensorCoresUseTheDocumentedLayoutAndIgnoreLowBits) {
  std::vector<float> a_values = counting<float>(128);
  a_values[1] += 0x1p-12F;
  const DeviceArray<float> a(a_values);
  const DeviceArray<float> b(counting<float>(64));
  const DeviceArray<float> d(128);
  multiply_on_tensor_cores<<<1, 32>>>(a.data(), b.data(), d.data());

  std::vector<float> expected(128, 1);
  for (int i = 0; i < 15 * 8; ++i) {
    for (int k = 0; k < 8; ++k)
      expected[i] += static_cast<float>((i - i % 8 + k) * (k * 8 + i % 8));
  }
  EXPECT_EQ(d.to_host(), expected);
}

TEST_F(Cooperation, Sm75LacksTheTensorCoreInstructions) {
  set_machine({.architecture = 75});
  const DeviceArray<float> x(counting<float>(128));
  EXPECT_THAT(
      findings_of([&] { multiply_on_tensor_cores<<<1, 32>>>(x.data(), x.data(), x.data()); }),
      ElementsAre(is_finding(FindingKind::unsupported_instruction, "multiply_on_tensor_cores",
                             "needs sm_80")));
}

template <class T>
__global__ void copy_through_shared(const T* x, T* y, std::size_t global_stride,
                                    std::size_t shared_stride) {
  __shared__ T tile[32 * 33];
  tile[threadIdx.x * shared_stride] = x[threadIdx.x * global_stride];
  __syncwarp();
  y[threadIdx.x] = tile[0];
}

template <class T>
KernelStatistics measure_copy(std::size_t global_stride, std::size_t shared_stride) {
  const DeviceArray<T> x(std::vector<T>(std::size_t{32} * 32));
  const DeviceArray<T> y(32);
  const auto statistics = statistics_of(
      [&] { copy_through_shared<<<1, 32>>>(x.data(), y.data(), global_stride, shared_stride); });
  EXPECT_THAT(statistics, ElementsAre(testing::Key(testing::HasSubstr("copy_through_shared"))));
  return statistics.begin()->second;
}

TEST_F(Cooperation, SectorsShowWhetherLoadsAreCoalesced) {
  const KernelStatistics coalesced = measure_copy<float>(1, 1);
  EXPECT_EQ(coalesced.launches, 1);
  EXPECT_EQ(coalesced.loads.moved_bytes(), 128);
  EXPECT_EQ(coalesced.loads.useful_bytes, 128);
  EXPECT_EQ(coalesced.stores.sectors, 4);

  const Traffic strided = measure_copy<float>(8, 1).loads;
  EXPECT_EQ(strided.sectors, 32);
  EXPECT_EQ(strided.useful_bytes, 128);

  const Traffic broadcast = measure_copy<float>(0, 1).loads;
  EXPECT_EQ(broadcast.sectors, 1);
  EXPECT_EQ(broadcast.useful_bytes, 4);
}

TEST_F(Cooperation, BankConflictsAreCountedPerPass) {
  EXPECT_EQ(measure_copy<float>(1, 1).shared_requests, 2);
  EXPECT_EQ(measure_copy<float>(1, 1).bank_conflicts, 0);
  EXPECT_EQ(measure_copy<float>(1, 2).bank_conflicts, 1);
  EXPECT_EQ(measure_copy<float>(1, 32).bank_conflicts, 31);
  EXPECT_EQ(measure_copy<float>(1, 33).bank_conflicts, 0);
  EXPECT_EQ(measure_copy<float4>(1, 1).bank_conflicts, 0);
  EXPECT_EQ(measure_copy<float4>(1, 2).bank_conflicts, 4);
}

}  // namespace
}  // namespace reprise::emulator
