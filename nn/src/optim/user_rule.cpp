// Runs a user's nn::UpdateRule, which is written with ordinary ops, on one parameter at a time.
#include <set>

#include "optim/batch_rule.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/copy.h"

namespace reprise::detail {
namespace {

class UserRule final : public BatchRule {
 public:
  explicit UserRule(std::unique_ptr<const nn::UpdateRule> rule) : rule_(std::move(rule)) {}

  const char* name() const override { return rule_->name(); }
  std::vector<std::string> state_names() const override { return rule_->state_names(); }

  /// `update` reads the row by position, so the fields' names mean nothing here.
  UpdateRates rates(double lr, double weight_decay, std::int64_t step) const override {
    return {static_cast<float>(lr), static_cast<float>(weight_decay), static_cast<float>(step), 0};
  }

  void update(std::span<const UpdateItem> items, const Tensor& rates) const override {
    const NoGrad no_grad;
    for (std::int64_t i = 0; const auto& [cell, gradient, state, no_ids] : items) {
      const Tensor row = rates[i++];
      const ParameterForm* form = form_of(*cell);
      const bool is_masked = form != nullptr && !is_packed(*cell);
      Tensor next = rule_->update({.weight = cell->value,
                                   .gradient = is_masked ? form->expanded(gradient) : gradient,
                                   .state = state,
                                   .lr = row[0],
                                   .weight_decay = row[1],
                                   .step = row[2]});
      require_float(name(), next, "the result of the rule's update");
      require_shape(name(), next, cell->value.shape(), "the result of the rule's update");
      if (TensorAccess::storage(next) == TensorAccess::storage(cell->value)) next = clone(next);
      form != nullptr ? store_in_form(name(), *cell, next) : copy_into(name(), cell->value, next);
      // As under the built-in rules, a weight that grows back starts without a past.
      for (const Tensor& x : is_masked ? state : state.first(0)) assign(x, form->expanded(x));
    }
  }

 private:
  std::unique_ptr<const nn::UpdateRule> rule_;
};

}  // namespace

std::unique_ptr<BatchRule> adapt_rule(std::unique_ptr<const nn::UpdateRule> rule) {
  std::set<std::string> seen;
  for (const std::string& name : rule->state_names()) {
    if (seen.insert(name).second) continue;
    fail("{}: state_names has \"{}\" twice, so a checkpoint could not hold both.", rule->name(),
         name);
  }
  return std::make_unique<UserRule>(std::move(rule));
}

}  // namespace reprise::detail
