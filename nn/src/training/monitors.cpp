// The plateau schedule, early stopping and the average of weights.
#include "reprise/nn/monitors.h"

#include <algorithm>
#include <cmath>

#include "optim/batch_rule.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/nn/state.h"

namespace reprise::nn {
namespace {

using detail::require_within;

bool beats(double metric, double best, Goal mode, double margin) {
  if (!std::isfinite(best))
    return !std::isnan(metric) && metric != best &&
           (std::isnan(best) || (metric < best) == (mode == Goal::min));
  return mode == Goal::min ? metric < best - margin : metric > best + margin;
}

/// The values of a model's parameters, under each of their names.
TensorMap parameter_values(ConstModelRef model) {
  struct Finder final : FieldVisitor {
    void on_parameter(Parameter& parameter) override { found[path()] = parameter.value(); }
    TensorMap found;
  } finder;
  model.accept(finder);
  return std::move(finder.found);
}

}  // namespace

ReduceLrOnPlateau::ReduceLrOnPlateau(const PlateauOptions& options) : options_(options) {
  constexpr const char* kName = "ReduceLrOnPlateau";
  require_within(kName, "factor", options.factor, 1);
  require_within(kName, "patience", static_cast<double>(options.patience));
  require_within(kName, "threshold", options.threshold);
  require_within(kName, "cooldown", static_cast<double>(options.cooldown));
  require_within(kName, "min_lr", options.min_lr);
}

bool ReduceLrOnPlateau::step(Optimizer& optimizer, double metric) {
  ++bad_steps_;
  if (beats(metric, best_, options_.mode, options_.threshold * std::abs(best_))) {
    best_ = metric;
    bad_steps_ = 0;
  }
  if (cooldown_left_ > 0) {
    --cooldown_left_;
    bad_steps_ = 0;
  }
  if (bad_steps_ <= options_.patience) return false;
  bad_steps_ = 0;
  cooldown_left_ = options_.cooldown;
  if (optimizer.lr() <= options_.min_lr) return false;
  optimizer.set_lr(std::max(optimizer.lr() * options_.factor, options_.min_lr));
  return true;
}

EarlyStopping::EarlyStopping(const EarlyStoppingOptions& options) : options_(options) {
  if (options.patience < 1)
    detail::fail("EarlyStopping: the patience is {}, but must be at least 1.", options.patience);
  require_within("EarlyStopping", "min_delta", options.min_delta);
}

bool EarlyStopping::step(double metric) {
  const bool is_best = beats(metric, best_, options_.mode, options_.min_delta);
  if (is_best) best_ = metric;
  bad_steps_ = is_best ? 0 : bad_steps_ + 1;
  return is_best;
}

bool EarlyStopping::step(double metric, ConstModelRef model) {
  const bool is_best = step(metric);
  if (is_best) best_weights_ = nn::state_dict(model);
  return is_best;
}

void EarlyStopping::restore(ModelRef model) const {
  if (best_weights_.empty()) {
    detail::fail(
        "EarlyStopping: it has no weights. Give step the model, and a metric that is a number.");
  }
  load_state_dict(model, best_weights_);
}

WeightAverage::WeightAverage(ConstModelRef model, const WeightAverageOptions& options)
    : model_(model), options_(options) {
  require_within("WeightAverage", "decay", options.decay.value_or(0), 1);
}

void WeightAverage::update() {
  detail::refuse_in_static_step("WeightAverage::update");
  const NoGrad no_grad;
  const double share = options_.decay ? 1 - *options_.decay : 1 / static_cast<double>(updates_ + 1);
  for (const auto& [name, value] : parameter_values(model_)) {
    Tensor& average = averages_[name];
    if (!average.defined()) {
      const detail::Unrecorded once;
      average = clone(value.to(DType::float32));
      continue;
    }
    if (average.device() != value.device()) {  // As after loading a checkpoint.
      const detail::Unrecorded once;
      average = average.to(value.device());
    }
    assign(average, average + share * (value - average));
  }
  ++updates_;
}

TensorMap WeightAverage::state_dict() const {
  TensorMap state = nn::state_dict(model_);
  for (const auto& [name, average] : averages_) state[name] = clone(average);
  return state;
}

}  // namespace reprise::nn
