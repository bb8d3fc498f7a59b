#include "common/harness.h"

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <reprise/core/timing.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <utility>

#include "common/process.h"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kWarmupCalls = 3;  // Two recordings, and the replay that first touches the arena.
constexpr std::size_t kMinSamples = 5;
constexpr int kProfiledCalls = 34;  // A GPU times the launches of one replay in 16.
constexpr int kProfileRows = 40;

double seconds_of(const Workload& workload) {
  const Clock::time_point start = Clock::now();
  workload.run();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Google Benchmark calls a benchmark several times while it finds the iteration count. The latest
/// workload is kept for that, and no other, so that its memory is its own.
struct Latest {
  std::string name;
  Workload workload;
  double peak_megabytes = 0;
};

Latest& latest() {
  static Latest kept;
  return kept;
}

/// Profiles some further calls of the latest workload, if REPRISE_BENCH_PROFILES names a folder.
/// Only when the next one is asked for is it known that its timing is over.
void profile_latest() {
  const char* folder = std::getenv("REPRISE_BENCH_PROFILES");
  if (folder == nullptr || latest().name.empty() || !latest().workload.why_skipped.empty()) return;
  const reprise::Profiler profiler({.warmup_steps = 1, .timeline_spans = 0});
  for (int call = 0; call < kProfiledCalls; ++call) {
    const reprise::Profiler::Step step;
    latest().workload.run();
  }
  std::string stem = latest().name;
  std::ranges::replace(stem, '/', '-');
  std::filesystem::create_directories(folder);
  const std::string path = std::filesystem::path(folder) / stem;
  std::ofstream(path + ".txt") << profiler.profile().table(kProfileRows);
  profiler.save(path + ".json");
}

const Workload& warm_workload(const std::string& name, const std::function<Workload()>& make) {
  if (name != latest().name) {
    profile_latest();
    latest() = {};
    static const reprise::Precision at_start = reprise::precision();
    reprise::set_precision(at_start);
    for (const reprise::Device device : devices()) reprise::empty_cache(device);
    reprise::manual_seed(0);
    latest() = {name, make()};
    for (int call = 0; call < kWarmupCalls; ++call) latest().workload.run();
  }
  return latest().workload;
}

/// Returns the median, in seconds.
double measure(benchmark::State& state, const Workload& workload) {
  std::vector<double> seconds;
  seconds.reserve(state.max_iterations);
  while (state.KeepRunning()) state.SetIterationTime(seconds.emplace_back(seconds_of(workload)));
  while (seconds.size() < kMinSamples) seconds.push_back(seconds_of(workload));

  const double middle = median(std::move(seconds));
  state.counters["median_ms"] = 1e3 * middle;
  if (workload.flops > 0) state.counters["GFLOP/s"] = 1e-9 * workload.flops / middle;
  if (workload.bytes > 0) state.counters["GB/s"] = 1e-9 * workload.bytes / middle;
  // The ceilings' probes take 128 MB, which is no part of a workload's peak.
  if (latest().peak_megabytes == 0) latest().peak_megabytes = examples::peak_resident_megabytes();
  state.counters["peak_rss_mb"] = latest().peak_megabytes;
  if (workload.least_seconds)
    state.counters["ceiling_pct"] = 100 * workload.least_seconds() / middle;
  if (!workload.counters) return middle;
  for (const auto& [name, value] : workload.counters()) state.counters[name] = value;
  return middle;
}

}  // namespace

void add(const std::string& name, std::function<Workload()> make, const std::string& baseline) {
  const auto body = [name, baseline, make = std::move(make)](benchmark::State& state) {
    static std::map<std::string, double> medians;
    const Workload& workload = warm_workload(name, make);
    if (!workload.why_skipped.empty()) return state.SkipWithError(workload.why_skipped.c_str());
    const double seconds = medians[name] = measure(state, workload);
    if (medians.contains(baseline)) state.counters["vs_baseline"] = medians[baseline] / seconds;
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it.
  benchmark::RegisterBenchmark(name.c_str(), body)->UseManualTime()->Unit(benchmark::kMillisecond);
}

Workload of_ops(reprise::Device device, std::function<void()> ops) {
  return {.run = [device, ops = std::move(ops)] {
    ops();
    reprise::synchronize(device);
  }};
}

std::function<double()> least_seconds_of(reprise::Device device, std::function<void()> ops) {
  // Once, since Google Benchmark asks after each of its trial runs.
  return [device, ops = std::move(ops), least = std::optional<double>()]() mutable {
    if (!least) {
      const auto timing = reprise::time_ops(device, ops, {.min_seconds = 0, .min_calls = 1});
      least = timing.share_of_ceiling * timing.seconds;
    }
    return *least;
  };
}

std::vector<reprise::Device> devices() {
  if (reprise::cuda_device_count() == 0) return {reprise::Device::cpu()};
  return {reprise::Device::cpu(), reprise::Device::cuda()};
}

std::string name_of(reprise::Device device) { return device.is_cpu() ? "cpu" : "cuda"; }

int run(int argc, char** argv, const std::function<void()>& add_all) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    for (const reprise::Device device : devices()) {
      benchmark::AddCustomContext(name_of(device), reprise::banner(device));
    }
    add_all();
    const std::size_t matched = benchmark::RunSpecifiedBenchmarks();
    profile_latest();
    latest() = {};
    benchmark::Shutdown();
    return matched > 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", argv[0], error.what());
    return 1;
  }
}

}  // namespace bench
