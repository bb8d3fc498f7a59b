// Microbenchmarks for the roofline's ceilings: peak FLOP/s, bandwidth and launch overhead. Each
// ceiling is the best of a few trials, since whatever disturbs one can only slow it.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>
#include <tuple>

#include "profile/test_bed.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/machine.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/profiler.h"
#include "reprise/kernels/detail/fork.h"
#include "reprise/kernels/settings.h"

namespace reprise {
namespace {

using detail::ProbeBuffer;
using detail::seconds_on;

constexpr double kCachedBytes = 8e6;
constexpr double kTrialSeconds = 1e-3;
constexpr double kSecondsPerCeiling = 0.05;
constexpr int kLeastTrials = 3;
constexpr int kMostTrials = 50;
constexpr int kMostRepeats = 1 << 24;
constexpr double kClockTick = 1e-9;

/// `work(repeats)` returns how much it did. Repeats double until a trial is long enough to time.
double best_rate(Device device, const std::function<double(int)>& work, int most = kMostRepeats) {
  double best = 0;
  double spent = 0;
  for (int repeats = 1, trials = 0;
       trials < kLeastTrials || (spent < kSecondsPerCeiling && trials < kMostTrials);) {
    double amount = 0;
    const double seconds = seconds_on(device, [&] { amount = work(repeats); });
    best = std::max(best, amount / std::max(seconds, kClockTick));
    spent += seconds;
    if (seconds < kTrialSeconds && repeats < most) {
      repeats *= 2;
    } else {
      ++trials;
    }
  }
  return best;
}

/// The FLOP/s of a matrix product that float32 arithmetic would need a few trials' time for.
double product_rate(Device device, double float32_rate) {
  const double side = std::clamp(std::cbrt(4 * kTrialSeconds * float32_rate), 16.0, 4096.0);
  const auto n = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(side)));
  const Tensor a = ones({n, n}, {.device = device});
  const auto multiply = [&](int) {
    matmul(a, a);
    return 2 * static_cast<double>(n * n * n);
  };
  return best_rate(device, multiply, 1);
}

Ceilings measure(Device device) {
  // More than a core's own cache holds, since an operand is seldom still there.
  constexpr std::int64_t kCpuCachedBytes = 4 << 20;
  constexpr std::int64_t kOneBlockBytes = 4 << 10;
  const ProbeBuffer large = detail::beyond_caches(device);
  // On a GPU `cached` is a sixteenth of `large`: 8 MB, which also has enough floats to fill the GPU
  // with threads.
  const ProbeBuffer cached(device, device.is_cpu() ? kCpuCachedBytes : large.bytes() / 16);
  const ProbeBuffer tiny(device, kOneBlockBytes);
  const auto launch_one = [&](int) {
    if (device.is_cuda()) tiny.compute(0);
    return 1.0;
  };

  Ceilings found{
      .memory_bytes_per_second = best_rate(
          device, [&](int) { return large.sweep(1); }, 1),
      .cache_bytes_per_second = best_rate(device, [&](int n) { return cached.sweep(n); }),
      .launch_seconds = 1 / best_rate(device, launch_one, 1)};
  // Arithmetic comes last, since the pool's threads take a while after waking to get a core each.
  found.flops_per_second = best_rate(device, [&](int rounds) { return cached.compute(rounds); });
  found.cache_bytes_per_second =
      std::max(found.cache_bytes_per_second, found.memory_bytes_per_second);
  if (precision() == Precision::tf32 && machine(device).has_tf32) {
    found.tf32_flops_per_second = product_rate(device, found.flops_per_second);
  }
  if (precision() == Precision::bf16 && machine(device).has_bf16) {
    found.bf16_flops_per_second = product_rate(device, found.flops_per_second);
  }
  return found;
}

}  // namespace

double Ceilings::compute_seconds(double flops) const {
  return flops / std::max({flops_per_second, tf32_flops_per_second, bf16_flops_per_second});
}

double Ceilings::memory_seconds(double bytes) const {
  return bytes / (bytes <= kCachedBytes ? cache_bytes_per_second : memory_bytes_per_second);
}

Ceilings measure_ceilings(Device device) {
  detail::refuse_in_compiled_step("measure_ceilings");
  using Key = std::tuple<std::string, int, InstructionSet, Precision>;
  static detail::ForkSafeMutex mutex;
  static std::map<Key, Ceilings> known;
  const Key key{to_string(device), num_threads(), instruction_set(), precision()};
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  const Profiler::Pause pause;
  return known[key] = measure(device);
}

}  // namespace reprise
