#pragma once

#include <cstdint>
#include <memory>
#include <optional>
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

/// What Sgd, Adam and AdamW share. Their results are PyTorch's.
class Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;

  /// Updates all parameters in one launch. One without a gradient is skipped, weight decay
  /// included. A gradient for a parameter that the optimizer was never given throws.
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
  double weight_decay = 0;  ///< L2: times the weight, it is added to the gradient.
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

/// Scales the gradients by min(1, max_norm / (norm + 1e-6)), where norm is their global L2 norm,
/// and returns that norm. It reads nothing on the host, so it works in a compiled step.
Tensor clip_grad_norm(Gradients& gradients, double max_norm);

}  // namespace nn
}  // namespace reprise
