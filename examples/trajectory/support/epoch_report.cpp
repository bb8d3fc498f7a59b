// Prints an epoch's loss, minADE and speed.
#include "epoch_report.h"

#include <fmt/format.h>

#include <cstdio>
#include <string>

#include "common/process.h"

namespace examples::trajectory {

void report_epoch(const TrainingRun& run, Phase phase, const EpochError& error,
                  const Counters& before, const Counters& after, Report& report) {
  const double seconds = after.loading.loop_seconds - before.loading.loop_seconds;
  const double waiting = (after.loading.wait_seconds - before.loading.wait_seconds) / seconds;
  const auto steps = static_cast<double>(after.compiling.calls - before.compiling.calls);
  const auto replays = static_cast<double>(after.compiling.replays - before.compiling.replays);
  fmt::print("epoch {}: loss {:.2f}, minADE {:.3f} m of {}; {:.3g} steps/s, waited {:.1f} %\n",
             run.epoch(), run.last_loss(), error.min_ade(),
             phase == Phase::first ? "mode 0" : "modes 1 to 5", steps / seconds, 100 * waiting);
  std::fflush(stdout);
  report.metric_groups.push_back({"epochs",
                                  std::to_string(run.epoch()),
                                  {{"loss", run.last_loss()},
                                   {"min_ade", error.min_ade()},
                                   {"steps_per_second", steps / seconds},
                                   {"replayed_fraction", replays / steps},
                                   {"data_wait_fraction", waiting},
                                   {"peak_rss_mb", peak_resident_megabytes()}}});
}

}  // namespace examples::trajectory
