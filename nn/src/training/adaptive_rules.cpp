// RMSprop and Adagrad, as update rules in ordinary ops. A plan fuses each into one pass.
#include <algorithm>

#include "optim/batch_rule.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise::nn {
namespace {

using detail::require_within;

template <class Options>
class DecayingRule : public UpdateRule {
 protected:
  explicit DecayingRule(const Options& settings)
      : options(settings),
        decays_(settings.weight_decay != 0 ||
                std::ranges::any_of(settings.groups, [](const auto& group) {
                  return group.weight_decay.has_value();
                })) {}

  Tensor gradient_of(const ParameterUpdate& p) const {
    return decays_ ? p.gradient + p.weight_decay * p.weight : p.gradient;
  }

  Options options;

 private:
  bool decays_;
};

struct RmsPropRule final : DecayingRule<RmsPropOptions> {
  explicit RmsPropRule(const RmsPropOptions& settings) : DecayingRule(settings) {
    require_within("rmsprop", "alpha", options.alpha, 1);
    require_within("rmsprop", "eps", options.eps);
    require_within("rmsprop", "momentum", options.momentum);
  }

  const char* name() const override { return "rmsprop"; }

  std::vector<std::string> state_names() const override {
    std::vector<std::string> names{"square_avg"};
    if (options.centered) names.emplace_back("grad_avg");
    if (options.momentum > 0) names.emplace_back("momentum_buffer");
    return names;
  }

  Tensor update(const ParameterUpdate& p) const override {
    const auto averaged = [&](const Tensor& average, const Tensor& term) {
      assign(average, options.alpha * average + (1 - options.alpha) * term);
      return average;
    };
    const Tensor gradient = gradient_of(p);
    Tensor variance = averaged(p.state[0], square(gradient));
    if (options.centered)
      variance = clamp_min(variance - square(averaged(p.state[1], gradient)), 0);
    Tensor direction = gradient / (sqrt(variance) + options.eps);
    if (options.momentum > 0) {
      direction = options.momentum * p.state.back() + direction;
      assign(p.state.back(), direction);
    }
    return p.weight - p.lr * direction;
  }
};

struct AdagradRule final : DecayingRule<AdagradOptions> {
  explicit AdagradRule(const AdagradOptions& settings) : DecayingRule(settings) {
    require_within("adagrad", "lr_decay", options.lr_decay);
    require_within("adagrad", "initial_accumulator_value", options.initial_accumulator_value);
    require_within("adagrad", "eps", options.eps);
  }

  const char* name() const override { return "adagrad"; }
  std::vector<std::string> state_names() const override { return {"sum"}; }

  Tensor update(const ParameterUpdate& p) const override {
    const Tensor lr = options.lr_decay > 0 ? p.lr / (1 + (p.step - 1) * options.lr_decay) : p.lr;
    const Tensor gradient = gradient_of(p);
    Tensor total = p.state[0] + square(gradient);
    assign(p.state[0], total);
    if (options.initial_accumulator_value > 0) total = total + options.initial_accumulator_value;
    return p.weight - lr * (gradient / (sqrt(total) + options.eps));
  }
};

}  // namespace

RmsProp::RmsProp(const ParameterList& model, const RmsPropOptions& options)
    : Optimizer(model, RmsPropRule(options), {options.lr, options.weight_decay, options.groups}) {}

Adagrad::Adagrad(const ParameterList& model, const AdagradOptions& options)
    : Optimizer(model, AdagradRule(options), {options.lr, options.weight_decay, options.groups}) {}

}  // namespace reprise::nn
