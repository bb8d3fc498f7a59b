// How every benchmark is run: one call at a time, in wall time, summed up by the median.
#pragma once

#include <reprise/reprise.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "reprise/core/detail/statistics.h"

namespace bench {

using Counters = std::vector<std::pair<std::string, double>>;

struct Workload {
  /// One call. It returns once the device has finished.
  std::function<void()> run;
  double flops = 0;  ///< If given, the benchmark reports GFLOP/s.
  double bytes = 0;  ///< Likewise GB/s.
  /// If given, more figures to report, after the last call.
  std::function<Counters()> counters = {};
  /// If given, the least time that the device's ceilings allow a call.
  std::function<double()> least_seconds = {};
  /// If it is not empty, the benchmark reports this and is not run.
  std::string why_skipped = {};
};

/// Registers a benchmark. `make` is called only if it runs, once, and its workload is warmed up.
/// If the benchmark named `baseline` has run before it, it also reports how many times as fast it
/// is.
void add(const std::string& name, std::function<Workload()> make, const std::string& baseline = {});

using reprise::detail::median;

/// A workload that runs `ops` eagerly on a device and waits for them.
Workload of_ops(reprise::Device device, std::function<void()> ops);

/// A `Workload::least_seconds`, from the FLOPs and bytes of what `ops` launch.
std::function<double()> least_seconds_of(reprise::Device device, std::function<void()> ops);

/// The CPU, and the first GPU if there is one.
std::vector<reprise::Device> devices();
/// "cpu" or "cuda"
std::string name_of(reprise::Device device);

/// Calls `add_all` and runs what Google Benchmark's flags select. Returns the exit status.
/// With REPRISE_BENCH_PROFILES=DIR, each benchmark is also profiled after its timing, into DIR.
int run(int argc, char** argv, const std::function<void()>& add_all);

}  // namespace bench
