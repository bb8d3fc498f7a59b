// Roofline probes: loops that nothing but the processor's arithmetic, or its memory, holds back.
#include "reprise/kernels/detail/probes.h"

#include <atomic>

#include "cpu/runtime/targets.h"
#include "reprise/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/runtime/probes.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// Returns the FLOPs done. `result` keeps the compiler from dropping them.
double multiply_add(int rounds, std::atomic<float>& result) {
  constexpr int kChains = 12;  // Independent, so that they hide each other's latency.
  const Vector half = hn::Set(kFloats, 0.5f);
  Vector chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = hn::Iota(kFloats, static_cast<float>(i + 2));
  for (int round = 0; round < rounds; ++round) {
    REPRISE_UNROLL
    for (Vector& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  Vector total = half;
  for (const Vector& chain : chains) total = hn::Add(total, chain);
  result.store(sum_of_lanes(total), std::memory_order_relaxed);
  return 2.0 * kChains * kLanes * rounds;
}

/// Not in place: a line that has just been read is written almost for free, which few kernels gain
/// from.
void increment(float* to, const float* from, std::int64_t count) {
  constexpr std::int64_t kVectors = 4;
  const Vector one = hn::Set(kFloats, 1);
  for (std::int64_t next = 0; next < count; next += kVectors * kLanes) {
    REPRISE_UNROLL
    for (std::int64_t i = 0; i < kVectors * kLanes; i += kLanes) {
      hn::StoreU(hn::Add(hn::LoadU(kFloats, from + next + i), one), kFloats, to + next + i);
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

double probe_arithmetic(int rounds) {
  std::atomic<float> result = 0;
  std::atomic<double> flops_per_task = 0;
  parallel_tasks(num_threads(), [&](std::int64_t) {
    flops_per_task = REPRISE_DISPATCH(multiply_add)(rounds, result);
  });
  return flops_per_task * num_threads();
}

void probe_memory(float* data, std::int64_t count, int passes) {
  const std::int64_t share = ceil_div(count / kProbeGranule, num_threads()) * kProbeGranule;
  kernels::parallel_for(count, share, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t half = (end - begin) / 2;
    for (int pass = 0; pass < passes; ++pass) {
      REPRISE_DISPATCH(increment)(data + begin + half, data + begin, half);
      REPRISE_DISPATCH(increment)(data + begin, data + begin + half, half);
    }
  });
}

}  // namespace reprise::detail::cpu
#endif
