// The built-in learning-rate schedules.
#include "reprise/nn/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reprise/kernels/detail/fail.h"

namespace reprise::nn {

using detail::fail;

Schedule cosine(double lr, std::int64_t steps, double final_lr) {
  if (steps < 1) fail("cosine: the number of steps is {}, but must be at least 1.", steps);
  return [=](std::int64_t step) {
    const double progress = static_cast<double>(std::min(step, steps)) / static_cast<double>(steps);
    return final_lr + (lr - final_lr) * (1 + std::cos(std::numbers::pi * progress)) / 2;
  };
}

Schedule step_decay(double lr, std::int64_t every, double gamma) {
  if (every < 1) fail("step_decay: the interval is {} steps, but must be at least 1.", every);
  return [=](std::int64_t step) {
    const std::int64_t decays = step / every;
    return lr * std::pow(gamma, static_cast<double>(decays));
  };
}

Schedule exponential_decay(double lr, double gamma) { return step_decay(lr, 1, gamma); }

Schedule warmup(Schedule after, std::int64_t steps) {
  if (steps < 0) fail("warmup: the number of steps is {}, but must be at least 0.", steps);
  return [after = std::move(after), steps](std::int64_t step) {
    if (step >= steps) return after(step);
    return after(step) * static_cast<double>(step + 1) / static_cast<double>(steps);
  };
}

Schedule noam(double lr, std::int64_t warmup_steps) {
  if (warmup_steps < 1) {
    fail("noam: the warm-up is {} steps, but must be at least 1.", warmup_steps);
  }
  return [=](std::int64_t step) {
    const double progress = static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
    return lr * std::min(progress, 1 / std::sqrt(progress));
  };
}

Schedule piecewise_constant(std::vector<Milestone> milestones) {
  if (milestones.empty() || milestones.front().step != 0) {
    fail("piecewise_constant: the first milestone must be at step 0.");
  }
  for (std::size_t i = 1; i < milestones.size(); ++i) {
    if (milestones[i].step > milestones[i - 1].step) continue;
    fail("piecewise_constant: step {} follows step {}, but the steps must increase.",
         milestones[i].step, milestones[i - 1].step);
  }
  return [milestones = std::move(milestones)](std::int64_t step) {
    const auto is_reached = [&](const Milestone& milestone) { return milestone.step <= step; };
    return (std::partition_point(milestones.begin() + 1, milestones.end(), is_reached) - 1)->lr;
  };
}

}  // namespace reprise::nn
