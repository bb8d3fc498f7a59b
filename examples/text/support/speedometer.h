// Steps and tokens per second, with the warm-up counted apart.
#pragma once

#include <chrono>
#include <cstdint>

#include "common/report.h"

namespace examples::text {

using Clock = std::chrono::steady_clock;

/// Steps, with the whole of their time: waiting for the batch too.
struct Throughput {
  std::int64_t steps = 0, tokens = 0;
  double seconds = 0;

  double steps_per_second() const { return static_cast<double>(steps) / seconds; }
  double tokens_per_second() const { return static_cast<double>(tokens) / seconds; }
};

/// Make it when the program starts, since it also reports the time until the first step.
class Speedometer {
 public:
  void begin_training() { first_step_ = Clock::now(); }
  void begin_epoch() { last_ = Clock::now(); }
  void begin_step(const reprise::CompileStats& stats) {
    if (stats.calls == 0) first_step_ = Clock::now();
  }
  /// Call it once after each step. Warm-up steps are those that are recorded for a new bucket's
  /// plan, or without `compile` the first few.
  bool was_warmup(const reprise::CompileStats& stats);
  /// Counts the step and all ranks' tokens. Returns the totals of the warm-up, or of the rest.
  const Throughput& end_step(bool is_warmup, std::int64_t tokens, const Group& group);

  /// Prints the speed, and adds it to the report's metrics.
  void add_to(Report& report) const;

 private:
  Clock::time_point start_ = Clock::now(), first_step_, last_;
  Throughput warmup_, steady_;
  std::int64_t replays_ = 0;
};

}  // namespace examples::text
