// Batch normalisation, with an optional fused residual and activation.
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/kernels/activation.h"
#include "reprise/kernels/fields.h"

namespace reprise::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// The weight of a batch in the running statistics.
  double momentum = 0.1;
  /// Whether the layer has a weight and a bias.
  bool affine = true;
  /// Without running statistics, evaluation too uses the batch's statistics.
  bool track_running_stats = true;
  /// Fused into the normalisation, and applied last.
  Activation activation = Activation::none;
};

struct BatchNormInputs {
  /// Has the input's shape, and is added before the activation.
  Tensor residual = {};
  /// One int32 or int64, on the input's device: how many of the first rows are real. The others
  /// affect nothing, and are zero in the result and in gradients. A compiled step replays whatever
  /// the count. A count that leaves a channel a single value gives the bias, and updates no
  /// statistic.
  Tensor valid_rows = {};
};

}  // namespace reprise::nn

namespace reprise::detail {

/// What BatchNorm1d and BatchNorm2d share. They differ in the ranks that they accept.
class BatchNormBase {
 public:
  Parameter weight, bias;            ///< [num_features]; ones and zeros at first.
  Buffer running_mean, running_var;  ///< [num_features]
  Buffer num_batches_tracked;        ///< An int64 scalar.
  REPRISE_FIELDS(weight, bias, running_mean, running_var, num_batches_tracked)

  /// With frozen statistics, training too uses the running ones, and leaves them as they are.
  bool frozen_statistics() const { return frozen_statistics_; }
  void set_frozen_statistics(bool frozen);

 protected:
  BatchNormBase() = default;
  BatchNormBase(const char* name, std::int64_t num_features, const nn::BatchNormOptions& options);

  Tensor normalize(const Tensor& x, const nn::BatchNormInputs& inputs) const;

 private:
  std::int64_t num_features_ = 0;
  nn::BatchNormOptions options_;
  bool frozen_statistics_ = false;
};

}  // namespace reprise::detail

namespace reprise::nn {

/// Normalises each channel of [N, C] or [N, C, L] over the batch, or in EvalMode by its running
/// statistics. Training on one value for each channel throws. The result is laid out as x is.
struct BatchNorm1d : detail::BatchNormBase {
  BatchNorm1d() = default;
  BatchNorm1d(std::int64_t num_features, const BatchNormOptions& options = {});

  Tensor operator()(const Tensor& x, const BatchNormInputs& inputs = {}) const;
};

/// Normalises each channel of [N, C, H, W], as BatchNorm1d does for [N, C, L].
struct BatchNorm2d : detail::BatchNormBase {
  BatchNorm2d() = default;
  BatchNorm2d(std::int64_t num_features, const BatchNormOptions& options = {});

  Tensor operator()(const Tensor& x, const BatchNormInputs& inputs = {}) const;
};

}  // namespace reprise::nn

namespace reprise {

/// What the op `batch_norm` takes besides x. Every tensor is optional.
struct BatchNormOperands {
  Tensor weight = {}, bias = {};
  /// Read in EvalMode, and otherwise updated in place. Give both or neither.
  Tensor running_mean = {}, running_var = {};
  Tensor num_batches_tracked = {};
  Tensor residual = {}, valid_rows = {};  ///< See BatchNormInputs.
  double eps = 1e-5;
  double momentum = 0.1;
  Activation activation = Activation::none;
};

/// The op behind BatchNorm1d and BatchNorm2d, for [N, C, ...].
Tensor batch_norm(const Tensor& x, const BatchNormOperands& operands = {});

}  // namespace reprise
