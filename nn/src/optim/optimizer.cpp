#include "reprise/nn/optimizer.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "prune/pruned_state.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/pruning.h"
#include "reprise/core/launch.h"
#include "reprise/core/live.h"
#include "reprise/kernels/detail/update.h"
#include "state/snapshots.h"

namespace reprise {
namespace detail {
namespace {

struct Rule {
  const char* name;
  UpdateRule kind;
  double beta1 = 0, beta2 = 0, eps = 0;
  double dampening = 0;
  bool decouples_decay = false;
};

void require_within(const char* op, const char* option, double value, double limit = INFINITY) {
  if (value >= 0 && value < limit) return;
  fail("{}: {} is {}, but must be at least 0 and {}.", op, option, value,
       std::isinf(limit) ? "finite" : fmt::format("less than {}", limit));
}

/// x, which was made under the pruning `made_under`, packed or not as the cell's value is now.
Tensor in_form_of(const Cell& cell, const Tensor& x, const Pruning* made_under) {
  const Pruning* now = cell.leaf->pruning.get();
  if (made_under == now && x.shape() == cell.value.shape()) return x;
  const Tensor whole =
      made_under != nullptr && made_under->is_packed(x) ? made_under->masked(x) : x;
  return is_packed(cell) ? now->packed(whole) : whole;
}

}  // namespace

class OptimizerState : public std::enable_shared_from_this<OptimizerState> {
 public:
  template <class Options>
  OptimizerState(const Rule& rule, const nn::ParameterList& model, const Options& options)
      : rule_(rule) {
    if (model.size() == 0) {
      fail("{}: the model has no parameters. List its layers in REPRISE_FIELDS(...).", rule.name);
    }
    add_group(options.lr, options.weight_decay);
    for (const nn::NamedParameter& item : model) {
      const std::shared_ptr<Cell>& cell = TensorAccess::cell(item.parameter);
      slot_of_[cell->leaf.get()] = slots_.size();
      slots_.push_back({.cell = cell, .name = fmt::format("{}.{}", slots_.size(), item.name)});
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
          rule_.name);
    }
    Update kernel{.rule = rule_.kind,
                  .constants = {.beta1 = static_cast<float>(rule_.beta1),
                                .beta2 = static_cast<float>(rule_.beta2),
                                .rest1 = static_cast<float>(1 - rule_.beta1),
                                .rest2 = static_cast<float>(1 - rule_.beta2),
                                .eps = static_cast<float>(rule_.eps)}};
    std::vector<std::size_t> updated;
    std::vector<Tensor> aligned_gradients;
    updated.reserve(gradients.size());
    aligned_gradients.reserve(gradients.size());
    kernel.slots.reserve(gradients.size());
    for (const auto& [leaf, gradient, pruning] : TensorAccess::entries(gradients)) {
      const auto found = slot_of_.find(leaf.get());
      if (found == slot_of_.end()) {
        if (leaf->kind == Node::Kind::parameter && !options.ignore_other_parameters) {
          fail_unknown(gradient);
        }
        continue;
      }
      Slot& slot = slots_[found->second];
      if (slot.cell->frozen) continue;
      const Tensor& weight = slot.cell->value;
      follow(slot);
      updated.push_back(found->second);
      aligned_gradients.push_back(with_strides(
          rule_.name, in_form_of(*slot.cell, gradient, pruning.get()), weight.strides()));
      const bool is_masked = slot.pruning != nullptr && !is_packed(*slot.cell);
      kernel.slots.push_back(
          {weight, aligned_gradients.back(), slot.first, slot.second,
           is_masked ? slot.pruning->bits(weight.strides(), weight.device()) : Tensor()});
    }

    const Shape shape{updated.size(), sizeof(UpdateRates) / sizeof(float)};
    const Tensor rates =
        live(shape, DType::float32, slots_.front().cell->value.device(),
             {.state = shared_from_this(),
              .fill = [this, updated](void* to) { advance(updated, static_cast<std::byte*>(to)); },
              .undo = [this, updated] { retreat(updated); }});
    kernel.rates = rates;
    if (!updated.empty()) launch(rule_.name, std::move(kernel));
  }

  /// The tensor "steps" holds all the counts. State that is packed keeps the mask that it was made
  /// under, which the parameter may have left since.
  TensorMap snapshot() const {
    TensorMap state;
    std::vector<std::int64_t> steps{steps_};
    for (const Slot& slot : slots_) {
      steps.push_back(slot.steps);
      for (const auto& [suffix, member] : moments()) {
        const Tensor& x = slot.*member;
        if (slot.pruning != nullptr && x.defined() && slot.pruning->is_packed(x)) {
          store_pruned(slot.name + suffix, x, *slot.pruning, state);
        } else if (x.defined()) {
          state[slot.name + suffix] = x;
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
           saved.empty() ? pruned.begin()->first : saved.begin()->first, rule_.name);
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
    std::optional<nn::Schedule> lr;  ///< Left out, the first group's.
    double weight_decay;
    double current_lr = 0;
    /// Once `set_lr` has been called, its rate over the first group's.
    std::optional<nn::Schedule> proportion = std::nullopt;
  };

  struct Slot {
    std::shared_ptr<Cell> cell;
    std::string name;  ///< With its position, since several models may have the same names.
    std::size_t group = 0;
    std::int64_t steps = 0;  ///< Its own count, since it may be skipped.
    Tensor first, second;
    std::shared_ptr<const Pruning> pruning;  ///< Under which that state was made.
  };

  /// The state that the rule keeps, with its names in a snapshot.
  std::vector<std::pair<const char*, Tensor Slot::*>> moments() const {
    if (rule_.kind == UpdateRule::sgd) return {};
    if (rule_.kind != UpdateRule::adam) return {{".momentum_buffer", &Slot::first}};
    return {{".exp_avg", &Slot::first}, {".exp_avg_sq", &Slot::second}};
  }

  /// The next update gives the state its weight's form and layout.
  void take_state(Slot& slot, TensorMap& whole, std::map<std::string, StoredPruned>& pruned) const {
    const auto pruning = pruning_of(*slot.cell);
    const Shape shape = pruning != nullptr ? pruning->shape() : slot.cell->value.shape();
    slot.pruning = nullptr;
    for (const auto& [suffix, member] : moments()) {
      const std::string name = slot.name + suffix;
      Tensor x;
      if (const auto entry = whole.extract(name)) x = entry.mapped();
      Shape saved_shape = x.shape();
      if (const auto entry = pruned.extract(name)) {
        x = entry.mapped().values;
        slot.pruning = entry.mapped().pruning;
        saved_shape = slot.pruning->shape();
      }
      if (!x.defined() && slot.steps > 0) fail("{}, which {} needs, is missing", name, rule_.name);
      if (x.defined() && (saved_shape != shape || x.dtype() != DType::float32)) {
        fail("{} is {} {}, but its parameter is {}", name, x.dtype(), saved_shape, shape);
      }
      slot.*member = x.defined() ? x.to(slot.cell->value.device()) : x;
    }
  }

  void add_group(std::optional<nn::Schedule> schedule, double weight_decay) {
    require_within(rule_.name, "weight_decay", weight_decay);
    groups_.push_back({std::move(schedule), weight_decay});
    require_within(rule_.name, "the learning rate", lr(groups_.size() - 1));
  }

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the first group always has one.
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

  /// They are taken once, so that they survive a rate of 0.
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
      fail("{}: the parameter \"{}\" {} of groups[{}] {}.", rule_.name, item.name,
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
        rule_.name, gradient.shape());
  }

  /// Makes the state on first use, so that a frozen parameter has none, and keeps it on the
  /// weight's device and in its form.
  void follow(Slot& slot) const {
    const Tensor& weight = slot.cell->value;
    if (const Tensor& state = slot.first;
        state.defined() && state.device() == weight.device() && state.shape() == weight.shape() &&
        state.strides() == weight.strides() && slot.pruning == slot.cell->leaf->pruning &&
        (rule_.kind != UpdateRule::adam || slot.second.strides() == weight.strides())) {
      return;
    }
    const Unrecorded once;
    const auto followed = [&](const Tensor& state) {
      if (state.defined()) {
        return with_strides(rule_.name,
                            in_form_of(*slot.cell, state.to(weight.device()), slot.pruning.get()),
                            weight.strides());
      }
      Tensor fresh =
          allocate(rule_.name, weight.shape(), weight.strides(), DType::float32, weight.device());
      copy_into(rule_.name, fresh, 0);
      return fresh;
    };
    Tensor first = rule_.kind != UpdateRule::sgd ? followed(slot.first) : Tensor();
    slot.second = rule_.kind == UpdateRule::adam ? followed(slot.second) : Tensor();
    slot.first = std::move(first);
    slot.pruning = slot.cell->leaf->pruning;
  }

  /// The host's part of an update, which also runs before each replay of a static step.
  void advance(const std::vector<std::size_t>& updated, std::byte* to) {
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      groups_[group].current_lr = lr(group);
      require_within(rule_.name, "the learning rate", groups_[group].current_lr);
    }
    ++steps_;
    for (const std::size_t index : updated) {
      const UpdateRates rates = rates_at(groups_[slots_[index].group], ++slots_[index].steps);
      std::memcpy(to, &rates, sizeof rates);
      to += sizeof rates;
    }
  }

  void retreat(const std::vector<std::size_t>& updated) {
    --steps_;
    for (const std::size_t index : updated) --slots_[index].steps;
  }

  UpdateRates rates_at(const Group& group, std::int64_t step) const {
    double size = group.current_lr;
    double correction = step == 1 ? 1 : 1 - rule_.dampening;
    if (rule_.kind == UpdateRule::adam) {
      size /= 1 - std::pow(rule_.beta1, static_cast<double>(step));
      correction = 1 / std::sqrt(1 - std::pow(rule_.beta2, static_cast<double>(step)));
    }
    const bool shrinks = rule_.decouples_decay;
    return {.step = static_cast<float>(size),
            .correction = static_cast<float>(correction),
            .l2 = static_cast<float>(shrinks ? 0 : group.weight_decay),
            .shrink = static_cast<float>(shrinks ? 1 - group.current_lr * group.weight_decay : 1)};
  }

  Rule rule_;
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

Rule sgd_rule(const nn::SgdOptions& options) {
  require_within("sgd", "momentum", options.momentum);
  require_within("sgd", "dampening", options.dampening);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail("sgd: nesterov needs a momentum and no dampening, but they are {} and {}.",
         options.momentum, options.dampening);
  }
  return {.name = "sgd",
          .kind = options.nesterov       ? UpdateRule::nesterov
                  : options.momentum > 0 ? UpdateRule::momentum
                                         : UpdateRule::sgd,
          .beta1 = options.momentum,
          .dampening = options.dampening};
}

template <class Options>
Rule adam_rule(const char* name, const Options& options, bool decouples_decay) {
  require_within(name, "beta1", options.beta1, 1);
  require_within(name, "beta2", options.beta2, 1);
  require_within(name, "eps", options.eps);
  return {name, UpdateRule::adam, options.beta1, options.beta2, options.eps, 0, decouples_decay};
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

Sgd::Sgd(const ParameterList& model, const SgdOptions& options)
    : Optimizer(std::make_shared<OptimizerState>(detail::sgd_rule(options), model, options)) {}

Adam::Adam(const ParameterList& model, const AdamOptions& options)
    : Optimizer(std::make_shared<OptimizerState>(detail::adam_rule("adam", options, false), model,
                                                 options)) {}

AdamW::AdamW(const ParameterList& model, const AdamWOptions& options)
    : Optimizer(std::make_shared<OptimizerState>(detail::adam_rule("adamw", options, true), model,
                                                 options)) {}

}  // namespace nn
}  // namespace reprise
