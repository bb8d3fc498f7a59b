// Learning-rate schedules: cosine annealing, step and exponential decay, warm-up and others.
#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise::nn {

/// A learning rate: a number, or any function of the updates made so far, which count from 0.
/// A compiled step evaluates it on every call.
class Schedule {
 public:
  Schedule(double constant)
      : rate_([constant](std::int64_t) { return constant; }), is_number_(true) {}

  template <class Function>
    requires(!std::is_same_v<Function, Schedule> &&
             std::is_invocable_r_v<double, Function&, std::int64_t>)
  Schedule(Function rate) : rate_(std::move(rate)) {}

  double operator()(std::int64_t step) const { return rate_(step); }
  /// Whether the rate was given as a number, and not as a function.
  bool is_number() const { return is_number_; }

 private:
  std::function<double(std::int64_t)> rate_;
  bool is_number_ = false;
};

/// Half a cosine from `lr` down to `final_lr` at `steps`, where it stays.
Schedule cosine(double lr, std::int64_t steps, double final_lr = 0);
/// lr * gamma^floor(step / every)
Schedule step_decay(double lr, std::int64_t every, double gamma = 0.1);
/// lr * gamma^step
Schedule exponential_decay(double lr, double gamma);

/// `after`, scaled by (step + 1) / steps until that reaches 1.
Schedule warmup(Schedule after, std::int64_t steps);
/// The original transformer's: lr * min(t / warmup_steps, sqrt(warmup_steps / t)) for t = step + 1.
/// `lr` is the peak, which in that paper's terms is factor / sqrt(d_model * warmup_steps).
Schedule noam(double lr, std::int64_t warmup_steps);

struct Milestone {
  std::int64_t step = 0;
  double lr = 0;
};

/// Each rate holds from its step on: `piecewise_constant({{0, 1e-3}, {500, 1e-4}})`.
Schedule piecewise_constant(std::vector<Milestone> milestones);

}  // namespace reprise::nn
