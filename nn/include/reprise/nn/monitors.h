// What watches a run from epoch to epoch: a plateau schedule, early stopping and an average of the
// weights. `Checkpoint::add` keeps the state of each.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "reprise/core/tensor_files.h"
#include "reprise/core/walk.h"
#include "reprise/nn/optimizer.h"

namespace reprise::nn {

/// Whether a metric is better when it is lower or higher. NaN is never better.
enum class Goal : std::uint8_t { min, max };

struct PlateauOptions {
  Goal mode = Goal::min;
  double factor = 0.1;
  std::int64_t patience = 10;  ///< The rate falls after more than so many steps without progress.
  double threshold = 1e-4;     ///< The share of the best value by which progress must beat it.
  std::int64_t cooldown = 0;   ///< Steps after a fall that do not count.
  double min_lr = 0;
};

class ReduceLrOnPlateau {
 public:
  explicit ReduceLrOnPlateau(const PlateauOptions& options = {});

  /// Call it after each validation. Returns whether it has lowered the rate, which it does with
  /// `set_lr` and a number.
  bool step(Optimizer& optimizer, double metric);

  REPRISE_FIELDS(best_, bad_steps_, cooldown_left_)

 private:
  PlateauOptions options_;
  double best_ = std::numeric_limits<double>::quiet_NaN();
  std::int64_t bad_steps_ = 0, cooldown_left_ = 0;
};

struct EarlyStoppingOptions {
  Goal mode = Goal::min;
  std::int64_t patience = 3;  ///< It says to stop after so many steps without progress.
  double min_delta = 0;       ///< By how much progress must beat the best value.
};

class EarlyStopping {
 public:
  explicit EarlyStopping(const EarlyStoppingOptions& options = {});

  /// Call it after each validation. Returns whether the metric is the best so far.
  bool step(double metric);
  /// It also keeps a copy of the best weights.
  bool step(double metric, ConstModelRef model);

  bool should_stop() const { return bad_steps_ >= options_.patience; }
  /// NaN before the first step.
  double best() const { return best_; }
  /// Gives the model the best weights again.
  void restore(ModelRef model) const;

  REPRISE_FIELDS(best_, bad_steps_, best_weights_)

 private:
  EarlyStoppingOptions options_;
  double best_ = std::numeric_limits<double>::quiet_NaN();
  std::int64_t bad_steps_ = 0;
  TensorMap best_weights_;
};

struct WeightAverageOptions {
  /// The share that an exponential moving average keeps at each update. Left out, all updates weigh
  /// alike, as in stochastic weight averaging.
  std::optional<double> decay = std::nullopt;
};

/// An average of a model's parameters, as PyTorch's AveragedModel takes it. The model must stay
/// where it is.
class WeightAverage {
 public:
  explicit WeightAverage(ConstModelRef model, const WeightAverageOptions& options = {});

  /// Adds the weights as they are now. It works in a compiled step.
  void update();
  /// The model's state with the averages in it, for `load_state_dict`. Buffers are as they are now.
  TensorMap state_dict() const;

  REPRISE_FIELDS(averages_, updates_)

 private:
  ConstModelRef model_;
  WeightAverageOptions options_;
  TensorMap averages_;
  std::int64_t updates_ = 0;
};

}  // namespace reprise::nn
