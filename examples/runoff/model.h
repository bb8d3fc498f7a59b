// The rainfall-runoff model of Kratzert and others, as NeuralHydrology's `cudalstm` trains it.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

#include <cstdint>
#include <optional>

namespace examples::runoff {

enum class OutputActivation : std::uint8_t { linear, relu, softplus };

struct ModelOptions {
  std::int64_t inputs = 0;      ///< The features that change from day to day.
  std::int64_t attributes = 0;  ///< The features that describe a basin.
  std::int64_t hidden = 0;
  std::optional<double> forget_bias = std::nullopt;
  double dropout = 0;
  OutputActivation activation = OutputActivation::linear;
};

/// Windows of consecutive days, each from one basin. All but `spread` is standardised.
struct Batch {
  reprise::Tensor inputs;      ///< [days, windows, inputs]
  reprise::Tensor attributes;  ///< [windows, attributes]; undefined if there are none.
  reprise::Tensor observed;    ///< [predicted days, windows]: the last days' flow, NaN in a gap.
  reprise::Tensor spread;      ///< [windows]: the standard deviation of the basin's flow.
  REPRISE_FIELDS(inputs, attributes, observed, spread)
};

class Model {
 public:
  explicit Model(const ModelOptions& options);

  /// The simulated flow, in the shape of `batch.observed`.
  reprise::Tensor operator()(const Batch& batch) const;

  /// The names are NeuralHydrology's, so that its weights load.
  void visit_fields(reprise::FieldVisitor& visit);

 private:
  reprise::nn::Lstm lstm_;
  reprise::nn::Linear head_;
  double dropout_;
  OutputActivation activation_;
};

enum class Loss : std::uint8_t {
  nse,   ///< The squared error over (spread + 0.1)^2, so that dry basins count as much as wet ones.
  mse,   ///< Half the squared error.
  rmse,  ///< The root of `mse`.
};

/// The mean loss over the observed days. Without any it is 0, and so is its gradient.
reprise::Tensor loss_of(Loss loss, const reprise::Tensor& simulated, const Batch& batch,
                        const reprise::distributed::Group& group = {});

struct StepOptions {
  Loss loss = Loss::nse;
  double max_gradient_norm = 0;  ///< 0 for no clipping.
  reprise::distributed::Group group = {};
};

/// Forward, backward and update. Returns the loss over all ranks' batches.
reprise::Tensor train_step(const Model& model, reprise::nn::Optimizer& optimizer,
                           const Batch& batch, const StepOptions& options);

}  // namespace examples::runoff
