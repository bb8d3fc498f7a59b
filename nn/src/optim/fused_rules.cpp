// SGD, Adam and AdamW, each as one launch of `Update` for all parameters but large embeddings.
#include <cmath>
#include <utility>

#include "optim/batch_rule.h"
#include "prune/pruning.h"
#include "reprise/core/launch.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

struct FusedOptions {
  const char* name;
  UpdateFormula formula;
  double beta1 = 0, beta2 = 0, eps = 0;
  double dampening = 0;
  bool decouples_decay = false;
};

class FusedRule final : public BatchRule {
 public:
  explicit FusedRule(const FusedOptions& options) : options_(options) {}

  const char* name() const override { return options_.name; }

  std::vector<std::string> state_names() const override {
    if (options_.formula == UpdateFormula::sgd) return {};
    if (options_.formula != UpdateFormula::adam) return {"momentum_buffer"};
    return {"exp_avg", "exp_avg_sq"};
  }

  UpdateRates rates(double lr, double weight_decay, std::int64_t step) const override {
    double size = lr;
    double correction = step == 1 ? 1 : 1 - options_.dampening;
    if (options_.formula == UpdateFormula::adam) {
      size /= 1 - std::pow(options_.beta1, static_cast<double>(step));
      correction = 1 / std::sqrt(1 - std::pow(options_.beta2, static_cast<double>(step)));
    }
    const bool shrinks = options_.decouples_decay;
    return {.step = static_cast<float>(size),
            .correction = static_cast<float>(correction),
            .l2 = static_cast<float>(shrinks ? 0 : weight_decay),
            .shrink = static_cast<float>(shrinks ? 1 - lr * weight_decay : 1)};
  }

  bool takes_rows(const Tensor& weight) const override {
    return weight.is_contiguous() && weight.size(1) <= RowUpdate::kWidestRow;
  }

  void update(std::span<const UpdateItem> items, const Tensor& rates) const override {
    Update kernel{.rates = rates,
                  .rule = options_.formula,
                  .constants = {.beta1 = static_cast<float>(options_.beta1),
                                .beta2 = static_cast<float>(options_.beta2),
                                .rest1 = static_cast<float>(1 - options_.beta1),
                                .rest2 = static_cast<float>(1 - options_.beta2),
                                .eps = static_cast<float>(options_.eps)}};
    kernel.slots.reserve(items.size());
    for (const auto& [cell, gradient, state, ids] : items) {
      const Tensor& weight = cell->value;
      UpdateSlot& slot = kernel.slots.emplace_back(UpdateSlot{weight, gradient});
      if (!state.empty()) slot.first = state[0];
      if (state.size() > 1) slot.second = state[1];
      if (form_of(*cell) != nullptr && !is_packed(*cell)) {
        slot.kept = pruning_of(*cell)->bits(weight.strides(), weight.device());
      }
      if (!ids.defined()) continue;
      slot.gradient = {};
      // An empty slot keeps its place, since the rates go by that.
      launch(options_.name, RowUpdate{.slot = std::exchange(slot, {}),
                                      .gradient = {.dy = gradient, .ids = ids},
                                      .rates = rates,
                                      .place = std::ssize(kernel.slots) - 1,
                                      .rule = kernel.rule,
                                      .constants = kernel.constants});
    }
    launch(options_.name, std::move(kernel));
  }

 private:
  FusedOptions options_;
};

template <class Options>
std::unique_ptr<BatchRule> any_adam(const char* name, const Options& options,
                                    bool decouples_decay) {
  require_within(name, "beta1", options.beta1, 1);
  require_within(name, "beta2", options.beta2, 1);
  require_within(name, "eps", options.eps);
  return std::make_unique<FusedRule>(FusedOptions{.name = name,
                                                  .formula = UpdateFormula::adam,
                                                  .beta1 = options.beta1,
                                                  .beta2 = options.beta2,
                                                  .eps = options.eps,
                                                  .decouples_decay = decouples_decay});
}

}  // namespace

std::unique_ptr<BatchRule> sgd_rule(const nn::SgdOptions& options) {
  require_within("sgd", "momentum", options.momentum);
  require_within("sgd", "dampening", options.dampening);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail("sgd: nesterov needs a momentum and no dampening, but they are {} and {}.",
         options.momentum, options.dampening);
  }
  const UpdateFormula formula = options.nesterov       ? UpdateFormula::nesterov
                                : options.momentum > 0 ? UpdateFormula::momentum
                                                       : UpdateFormula::sgd;
  return std::make_unique<FusedRule>(FusedOptions{.name = "sgd",
                                                  .formula = formula,
                                                  .beta1 = options.momentum,
                                                  .dampening = options.dampening});
}

std::unique_ptr<BatchRule> adam_rule(const nn::AdamOptions& options) {
  return any_adam("adam", options, false);
}

std::unique_ptr<BatchRule> adamw_rule(const nn::AdamWOptions& options) {
  return any_adam("adamw", options, true);
}

}  // namespace reprise::detail
