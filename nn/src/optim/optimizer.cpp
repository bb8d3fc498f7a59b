// What every optimizer shares: groups, schedules, the state of each parameter, and checkpoints.
#include "reprise/nn/optimizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "optim/batch_rule.h"
#include "prune/pruned_state.h"
#include "prune/pruning.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/row_gradient.h"
#include "reprise/core/live.h"
#include "state/snapshots.h"

namespace reprise {
namespace detail {

void require_within(const char* op, const char* option, double value, double limit) {
  if (value >= 0 && value < limit) return;
  fail("{}: {} is {}, but must be at least 0 and {}.", op, option, value,
       std::isinf(limit) ? "finite" : fmt::format("less than {}", limit));
}

namespace {

/// x, which was made under the form `made_under`, packed or not as the cell's value is now.
Tensor in_form_of(const Cell& cell, const Tensor& x, const ParameterForm* made_under) {
  const ParameterForm* now = form_of(cell);
  if (made_under == now && x.shape() == cell.value.shape()) return x;
  const Tensor whole =
      made_under != nullptr && made_under->is_packed(x) ? made_under->expanded(x) : x;
  return is_packed(cell) ? now->packed(whole) : whole;
}

}  // namespace

class OptimizerState : public std::enable_shared_from_this<OptimizerState> {
 public:
  template <class Options>
  OptimizerState(std::unique_ptr<BatchRule> rule, const nn::ParameterList& model,
                 const Options& options)
      : rule_(std::move(rule)), name_(rule_->name()), state_names_(rule_->state_names()) {
    if (model.size() == 0) {
      fail("{}: the model has no parameters. List its layers in REPRISE_FIELDS(...).", name_);
    }
    add_group(options.lr, options.weight_decay);
    for (const nn::NamedParameter& item : model) {
      const std::shared_ptr<Cell>& cell = TensorAccess::cell(item.parameter);
      slot_of_[cell->leaf.get()] = slots_.size();
      slots_.push_back({.cell = cell,
                        .name = fmt::format("{}.{}", slots_.size(), item.name),
                        .state = std::vector<Tensor>(state_names_.size())});
    }
    for (const nn::ParameterGroup& group : options.groups) {
      for (const nn::NamedParameter& item : group.parameters) join_next_group(item);
      add_group(group.lr, group.weight_decay.value_or(options.weight_decay));
    }
  }

  std::int64_t steps() const { return steps_; }
  double lr(std::size_t group = 0) const {
    const Group& settings = groups_[group];
    if (settings.proportion) return (*settings.proportion)(steps_)*lr(0);
    return settings.lr ? (*settings.lr)(steps_) : lr(0);
  }

  void set_lr(nn::Schedule schedule) {
    if (!first_set_at_) take_proportions(steps_);
    groups_[0].lr = std::move(schedule);
    awaits_schedule_ = false;
  }

  void update(const Gradients& gradients, const nn::UpdateOptions& options) {
    if (awaits_schedule_) {
      fail(
          "{}: the run that saved the checkpoint had given set_lr a schedule, which a file cannot "
          "hold. Call set_lr with it again.",
          name_);
    }
    std::vector<std::size_t> updated;
    std::vector<UpdateItem> items;
    updated.reserve(gradients.size());
    items.reserve(gradients.size());
    for (const auto& entry : TensorAccess::entries(gradients)) {
      const auto& [leaf, gradient, form, rows] = entry;
      const auto found = slot_of_.find(leaf.get());
      if (found == slot_of_.end()) {
        if (leaf->kind == Node::Kind::parameter && !options.ignore_other_parameters) {
          fail_unknown(entry.with_all_rows());
        }
        continue;
      }
      Slot& slot = slots_[found->second];
      if (slot.cell->frozen) continue;
      if (is_bf16(slot.cell->value)) {
        fail(
            "{}: the parameter {} is bfloat16, in which small updates would be lost. Freeze it, or "
            "train after nn::convert_to(model, DType::float32), under Precision::bf16.",
            name_, slot.name);
      }
      follow(slot);
      updated.push_back(found->second);
      if (rows != nullptr && form_of(*slot.cell) == nullptr &&
          rule_->takes_rows(slot.cell->value)) {
        items.push_back({slot.cell.get(), gradient, slot.state, rows->ids});
        continue;
      }
      const Tensor in_form = in_form_of(*slot.cell, entry.with_all_rows(), form.get());
      items.push_back(
          {slot.cell.get(), with_strides(name_, in_form, slot.cell->value.strides()), slot.state});
    }

    const Shape shape{updated.size(), sizeof(UpdateRates) / sizeof(float)};
    const Tensor rates =
        live(shape, DType::float32, slots_.front().cell->value.device(),
             {.state = shared_from_this(),
              .fill = [this, updated](void* to) { advance(updated, static_cast<std::byte*>(to)); },
              .undo = [this, updated] { retreat(updated); }});
    if (!items.empty()) rule_->update(items, rates);
  }

  /// The tensor "steps" holds all the counts. State that is packed keeps the mask that it was made
  /// under, which the parameter may have left since.
  TensorMap snapshot() const {
    TensorMap state;
    std::vector<std::int64_t> steps{steps_};
    for (const Slot& slot : slots_) {
      steps.push_back(slot.steps);
      for (std::size_t i = 0; i < slot.state.size(); ++i) {
        const Tensor& x = slot.state[i];
        if (slot.form != nullptr && x.defined() && slot.form->is_packed(x)) {
          store_pruned(name_of(slot, i), x, dynamic_cast<const Pruning&>(*slot.form), state);
        } else if (x.defined()) {
          state[name_of(slot, i)] = x;
        }
      }
    }
    state["steps"] = tensor(steps);
    if (first_set_at_) {  // The step of the first call, then the bits of the rate if it is a
                          // number.
      std::vector<std::int64_t> set{*first_set_at_};
      if (main_schedule().is_number() && !awaits_schedule_)
        set.push_back(std::bit_cast<std::int64_t>(lr()));
      state["set_lr"] = tensor(set);
    }
    return state;
  }

  Restore prepare_restore(TensorMap saved) {
    auto pruned = extract_pruned("the optimizer", saved);
    const auto counts = saved.extract("steps");
    if (counts.empty()) fail("it was not saved from an optimizer");
    const auto steps = counts.mapped().to_vector<std::int64_t>();
    if (steps.size() != slots_.size() + 1) {
      fail("it had {} parameters, and now has {}", std::ssize(steps) - 1, slots_.size());
    }
    std::vector<std::int64_t> set;
    if (const auto entry = saved.extract("set_lr")) set = entry.mapped().to_vector<std::int64_t>();
    std::vector<Slot> restored = slots_;
    for (std::size_t i = 0; i < restored.size(); ++i) {
      restored[i].steps = steps[i + 1];
      take_state(restored[i], saved, pruned);
    }
    if (!saved.empty() || !pruned.empty()) {
      fail("{} is not part of this {}",
           saved.empty() ? pruned.begin()->first : saved.begin()->first, name_);
    }
    return [this, restored = std::move(restored), total = steps[0], set]() mutable {
      if (!set.empty()) restore_lr(set);
      slots_.swap(restored);
      steps_ = total;
      for (const Slot& slot : slots_) ++slot.cell->revision;  // Static steps hold the old state.
    };
  }

 private:
  struct Group {
    std::optional<nn::Schedule> lr;  ///< Left out, the first group's rate applies.
    double weight_decay;
    double current_lr = 0;
    /// Once `set_lr` has been called, this group's rate divided by the first group's.
    std::optional<nn::Schedule> proportion = std::nullopt;
  };

  struct Slot {
    std::shared_ptr<Cell> cell;
    std::string name;  ///< With its position, since several models may have the same names.
    std::size_t group = 0;
    std::int64_t steps = 0;                     ///< Its own updates, since some may skip it.
    std::vector<Tensor> state;                  ///< Undefined until the first update.
    std::shared_ptr<const ParameterForm> form;  ///< The form under which `state` was made.
  };

  /// The name in a snapshot of one tensor of a parameter's state.
  std::string name_of(const Slot& slot, std::size_t position) const {
    return slot.name + "." + state_names_[position];
  }

  /// The next update gives the state its weight's form and layout.
  void take_state(Slot& slot, TensorMap& whole, std::map<std::string, StoredPruned>& pruned) const {
    const Shape shape = shape_of(*slot.cell);
    slot.form = nullptr;
    for (std::size_t i = 0; i < slot.state.size(); ++i) {
      const std::string name = name_of(slot, i);
      Tensor x;
      if (const auto entry = whole.extract(name)) x = entry.mapped();
      Shape saved_shape = x.shape();
      if (const auto entry = pruned.extract(name)) {
        x = entry.mapped().values;
        slot.form = entry.mapped().pruning;
        saved_shape = slot.form->shape();
      }
      if (!x.defined() && slot.steps > 0) fail("{}, which {} needs, is missing", name, name_);
      if (x.defined() && (saved_shape != shape || x.dtype() != DType::float32)) {
        fail("{} is {} {}, but its parameter is {}", name, x.dtype(), saved_shape, shape);
      }
      slot.state[i] = x.defined() ? x.to(slot.cell->value.device()) : x;
    }
  }

  void add_group(std::optional<nn::Schedule> schedule, double weight_decay) {
    require_within(name_, "weight_decay", weight_decay);
    groups_.push_back({std::move(schedule), weight_decay});
    require_within(name_, "the learning rate", lr(groups_.size() - 1));
  }

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the first group always has a rate.
  const nn::Schedule& main_schedule() const { return *groups_[0].lr; }

  void restore_lr(const std::vector<std::int64_t>& set) {
    const bool has_schedule = first_set_at_ && !main_schedule().is_number() && !awaits_schedule_;
    if (!first_set_at_) take_proportions(set[0]);
    if (set.size() > 1) {
      set_lr(std::bit_cast<double>(set[1]));
    } else {
      awaits_schedule_ = !has_schedule;
    }
  }

  /// Records each group's rate as a proportion of the first group's. This is done once, so that the
  /// proportions survive a rate of 0.
  void take_proportions(std::int64_t now) {
    const nn::Schedule& main = main_schedule();
    // A schedule may start or end at 0.
    const std::int64_t step = main(now) > 0 ? now : main(0) > 0 ? 0 : 1;
    const double base = main(step);
    for (std::size_t group = 1; group < groups_.size(); ++group) {
      const std::optional<nn::Schedule>& own = groups_[group].lr;
      if (!own) continue;
      if (!(base > 0)) {
        fail(
            "set_lr: the optimizer's rate is {}, so that of groups[{}], which is {}, cannot change "
            "in proportion. Make the optimizer with a rate above 0, or give the group a schedule.",
            base, group - 1, (*own)(now));
      }
      groups_[group].proportion =
          main.is_number()
              ? nn::Schedule([rate = *own, base](std::int64_t at) { return rate(at) / base; })
              : nn::Schedule((*own)(step) / base);
    }
    first_set_at_ = now;
  }

  void join_next_group(const nn::NamedParameter& item) {
    const auto found = slot_of_.find(TensorAccess::cell(item.parameter)->leaf.get());
    if (found == slot_of_.end() || slots_[found->second].group != 0) {
      fail("{}: the parameter \"{}\" {} of groups[{}] {}.", name_, item.name,
           item.parameter.shape(), groups_.size() - 1,
           found == slot_of_.end() ? "is not in the model" : "is already in an earlier group");
    }
    slots_[found->second].group = groups_.size();
  }

  [[noreturn]] void fail_unknown(const Tensor& gradient) const {
    fail(
        "{}: there is a gradient for a parameter of shape {} that this optimizer was never given. "
        "Add it to the model's REPRISE_FIELDS, freeze it, or pass {{.ignore_other_parameters = "
        "true}} if another optimizer updates it.",
        name_, gradient.shape());
  }

  /// Makes the state on first use, so that a frozen parameter has none, and keeps it on the
  /// weight's device and in its form.
  void follow(Slot& slot) const {
    const Tensor& weight = slot.cell->value;
    const auto fits = [&](const Tensor& state) {
      return state.defined() && state.device() == weight.device() &&
             state.shape() == weight.shape() && state.strides() == weight.strides();
    };
    if (slot.form == slot.cell->leaf->form && std::ranges::all_of(slot.state, fits)) return;
    const Unrecorded once;
    const auto followed = [&](const Tensor& state) {
      if (state.defined()) {
        return with_strides(name_,
                            in_form_of(*slot.cell, state.to(weight.device()), slot.form.get()),
                            weight.strides());
      }
      Tensor fresh =
          allocate(name_, weight.shape(), weight.strides(), DType::float32, weight.device());
      copy_into(name_, fresh, 0);
      return fresh;
    };
    std::vector<Tensor> state(slot.state.size());  // Apart, since any copy may run out of memory.
    std::ranges::transform(slot.state, state.begin(), followed);
    slot.state = std::move(state);
    slot.form = slot.cell->leaf->form;
  }

  /// The host's part of an update, which also runs before each replay of a static step.
  void advance(const std::vector<std::size_t>& updated, std::byte* to) {
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      groups_[group].current_lr = lr(group);
      require_within(name_, "the learning rate", groups_[group].current_lr);
    }
    ++steps_;
    for (const std::size_t index : updated) {
      const Group& group = groups_[slots_[index].group];
      const UpdateRates rates =
          rule_->rates(group.current_lr, group.weight_decay, ++slots_[index].steps);
      std::memcpy(to, &rates, sizeof rates);
      to += sizeof rates;
    }
  }

  void retreat(const std::vector<std::size_t>& updated) {
    --steps_;
    for (const std::size_t index : updated) --slots_[index].steps;
  }

  std::unique_ptr<BatchRule> rule_;
  const char* name_;
  std::vector<std::string> state_names_;
  std::vector<Group> groups_;  // The first holds whatever is in no other.
  std::vector<Slot> slots_;
  std::unordered_map<const Node*, std::size_t> slot_of_;
  std::int64_t steps_ = 0;
  std::optional<std::int64_t> first_set_at_;  ///< The step at which `set_lr` was first called.
  bool awaits_schedule_ = false;
};

namespace {

OptimizerState& checked(const std::shared_ptr<OptimizerState>& state) {
  if (state == nullptr) fail("Optimizer: this one has been moved from.");
  return *state;
}

}  // namespace

TensorMap OptimizerAccess::snapshot(const nn::Optimizer& optimizer) {
  return checked(optimizer.state_).snapshot();
}

Restore OptimizerAccess::prepare_restore(nn::Optimizer& optimizer, TensorMap saved) {
  return checked(optimizer.state_).prepare_restore(std::move(saved));
}

}  // namespace detail

namespace nn {

using detail::checked;
using detail::OptimizerState;

void Optimizer::update(const Gradients& gradients, const UpdateOptions& options) {
  checked(state_).update(gradients, options);
}

std::int64_t Optimizer::steps() const { return checked(state_).steps(); }
double Optimizer::lr() const { return checked(state_).lr(); }

void Optimizer::set_lr(Schedule lr) {
  detail::refuse_in_static_step("set_lr");
  checked(state_).set_lr(std::move(lr));
}

Optimizer::Optimizer(const ParameterList& model, std::unique_ptr<const UpdateRule> rule,
                     const OptimizerOptions& options)
    : state_(
          std::make_shared<OptimizerState>(detail::adapt_rule(std::move(rule)), model, options)) {}

Sgd::Sgd(const ParameterList& model, const SgdOptions& options)
    : Optimizer(std::make_shared<OptimizerState>(detail::sgd_rule(options), model, options)) {}

Adam::Adam(const ParameterList& model, const AdamOptions& options)
    : Optimizer(std::make_shared<OptimizerState>(detail::adam_rule(options), model, options)) {}

AdamW::AdamW(const ParameterList& model, const AdamWOptions& options)
    : Optimizer(std::make_shared<OptimizerState>(detail::adamw_rule(options), model, options)) {}

}  // namespace nn
}  // namespace reprise
