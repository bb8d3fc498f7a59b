// Times the training steps, and prints their speed.
#include "speedometer.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

namespace examples::text {

using namespace reprise;

bool Speedometer::was_warmup(const CompileStats& stats) {
  const bool has_replayed = stats.replays > std::exchange(replays_, stats.replays);
  const bool ever_replays = stats.plans > 0;
  return ever_replays ? !has_replayed : stats.calls <= ProfilerOptions{}.warmup_steps;
}

const Throughput& Speedometer::end_step(bool is_warmup, std::int64_t tokens, const Group& group) {
  Throughput& phase = is_warmup ? warmup_ : steady_;
  const Clock::time_point before = std::exchange(last_, Clock::now());
  phase.seconds += std::chrono::duration<double>(last_ - before).count();
  phase.tokens += std::llround(group.all_reduce(static_cast<double>(tokens)));
  ++phase.steps;
  return phase;
}

void Speedometer::add_to(Report& report) const {
  const double first_step = std::chrono::duration<double>(first_step_ - start_).count();
  if (steady_.steps > 0) {
    fmt::print("speed: {:.1f} steps/s, {:.0f} tokens/s over {} steps\n", steady_.steps_per_second(),
               steady_.tokens_per_second(), steady_.steps);
  }
  fmt::print("warm-up: {} more steps in {:.2f} s, for {} plans; the first began after {:.2f} s\n",
             warmup_.steps, warmup_.seconds, report.compile.plans, first_step);
  report.add_metrics({{"steps_per_second", steady_.steps_per_second()},
                      {"tokens_per_second", steady_.tokens_per_second()},
                      {"warmup_steps", warmup_.steps},
                      {"warmup_seconds", warmup_.seconds},
                      {"plans", report.compile.plans},
                      {"seconds_to_first_step", first_step}});
}

}  // namespace examples::text
