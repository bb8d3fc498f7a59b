// Optimizers: Sgd, Adam, AdamW, RmsProp, Adagrad, and any other that is written as an UpdateRule.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "reprise/core/autograd.h"
#include "reprise/nn/parameters.h"
#include "reprise/nn/schedule.h"

namespace reprise {
namespace detail {
class OptimizerState;
struct OptimizerAccess;
}  // namespace detail

namespace nn {

/// Other settings for part of a model: `{.parameters = model.head, .lr = 1e-2}`.
struct ParameterGroup {
  ParameterList parameters = {};
  std::optional<Schedule> lr = std::nullopt;
  std::optional<double> weight_decay = std::nullopt;
};

struct UpdateOptions {
  /// Accepts gradients for parameters that belong to another optimizer.
  bool ignore_other_parameters = false;
};

/// One parameter, as an UpdateRule sees it. The first three fields have the same shape. For a
/// parameter that `to_sparse` has packed, that is a vector of the kept weights.
struct ParameterUpdate {
  Tensor weight, gradient;
  std::span<const Tensor> state;  ///< In the order of `state_names`. Write them with `assign`.
  // These are scalar tensors, so that a compiled step sees them change.
  Tensor lr, weight_decay;  ///< Of the parameter's group.
  Tensor step;              ///< The parameter's updates so far, this one included.
};

/// The arithmetic of an optimizer. `Optimizer` adds groups, schedules and checkpoints to it.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// A string literal, for profiles and errors.
  virtual const char* name() const = 0;
  /// The tensors that the rule keeps for each parameter. They start at zero, and are saved by name.
  virtual std::vector<std::string> state_names() const { return {}; }
  /// Returns the new weight. It runs under NoGrad.
  virtual Tensor update(const ParameterUpdate& parameter) const = 0;
};

struct OptimizerOptions {
  Schedule lr = 1e-3;
  double weight_decay = 0;  ///< The rule decides how decay is applied.
  std::vector<ParameterGroup> groups = {};
};

/// Applies an update rule to the parameters of a model. The built-in ones give PyTorch's results.
class Optimizer {
 public:
  template <std::derived_from<UpdateRule> Rule>
  Optimizer(const ParameterList& model, Rule rule, const OptimizerOptions& options = {})
      : Optimizer(model, std::make_unique<const Rule>(std::move(rule)), options) {}

  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;

  /// Updates all parameters; Sgd, Adam and AdamW take one launch for that. A parameter without a
  /// gradient is skipped, weight decay included. A gradient for a parameter that the optimizer was
  /// never given throws.
  void update(const Gradients& gradients, const UpdateOptions& options = {});

  /// The updates made so far.
  std::int64_t steps() const;
  /// The rate of the next update, outside groups that have their own.
  double lr() const;
  /// Groups with a rate of their own change in proportion. If the optimizer was made with a number,
  /// they keep their schedules, scaled; if with a schedule, the new one replaces theirs too.
  void set_lr(Schedule lr);

 protected:
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state) : state_(std::move(state)) {}

 private:
  friend struct detail::OptimizerAccess;

  Optimizer(const ParameterList& model, std::unique_ptr<const UpdateRule> rule,
            const OptimizerOptions& options);

  std::shared_ptr<detail::OptimizerState> state_;
};

struct SgdOptions {
  Schedule lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
  double weight_decay = 0;
  std::vector<ParameterGroup> groups = {};
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(const ParameterList& model, const SgdOptions& options = {});
};

struct AdamOptions {
  Schedule lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  ///< L2: this times the weight is added to the gradient.
  std::vector<ParameterGroup> groups = {};
};

class Adam : public Optimizer {
 public:
  explicit Adam(const ParameterList& model, const AdamOptions& options = {});
};

struct AdamWOptions {
  Schedule lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;  ///< Decoupled: each update shrinks the weight by lr times this.
  std::vector<ParameterGroup> groups = {};
};

class AdamW : public Optimizer {
 public:
  explicit AdamW(const ParameterList& model, const AdamWOptions& options = {});
};

struct RmsPropOptions {
  Schedule lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  std::vector<ParameterGroup> groups = {};
};

class RmsProp : public Optimizer {
 public:
  explicit RmsProp(const ParameterList& model, const RmsPropOptions& options = {});
};

struct AdagradOptions {
  Schedule lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  std::vector<ParameterGroup> groups = {};
};

class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const ParameterList& model, const AdagradOptions& options = {});
};

/// Scales the gradients by min(1, max_norm / (norm + 1e-6)), where norm is their global L2 norm,
/// and returns that norm. It reads nothing on the host, so it works in a compiled step.
Tensor clip_grad_norm(Gradients& gradients, double max_norm);

}  // namespace nn
}  // namespace reprise
