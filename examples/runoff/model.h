// The rainfall-runoff models of Kratzert and others, as NeuralHydrology trains them.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace examples::runoff {

enum class Cell : std::uint8_t { lstm, gru, ealstm };
enum class OutputActivation : std::uint8_t { linear, relu, softplus };

struct ModelOptions {
  std::int64_t inputs = 0;      ///< The features that change from day to day.
  std::int64_t attributes = 0;  ///< The features that describe a basin.
  std::int64_t hidden = 0;
  std::optional<double> forget_bias = std::nullopt;
  double dropout = 0;
  OutputActivation activation = OutputActivation::linear;
  Cell cell = Cell::lstm;
  std::int64_t targets = 1;
};

/// Windows of consecutive days, each from one basin. All but `spread` is standardised.
struct Batch {
  reprise::Tensor inputs;      ///< [days, windows, inputs]
  reprise::Tensor attributes;  ///< [windows, attributes]; undefined if there are none.
  reprise::Tensor observed;    ///< [predicted days, windows, targets]; NaN in a gap.
  reprise::Tensor spread;      ///< [windows, targets]: the standard deviation in the basin.
  REPRISE_FIELDS(inputs, attributes, observed, spread)
};

/// The entity-aware LSTM. Its input gate reads only the attributes, and the others only the days.
struct EaLstm {
  struct Gates {
    reprise::Parameter weight_ih, weight_hh, bias;  ///< Their columns: forget, output and cell.
    REPRISE_FIELDS(weight_ih, weight_hh, bias)
  };

  reprise::nn::Linear input_gate;
  Gates dynamic_gates;

  reprise::nn::LstmResult operator()(const Batch& batch) const;
};

class Model {
 public:
  explicit Model(const ModelOptions& options);

  /// The simulated flow, in the shape of `batch.observed`.
  reprise::Tensor operator()(const Batch& batch) const;

  /// The names are NeuralHydrology's, so that its weights load.
  void visit_fields(reprise::FieldVisitor& visit);

  /// Lets a part of that name learn, after `nn::freeze`. Throws if there is none.
  void unfreeze(std::string_view part);

 private:
  Cell cell_;
  reprise::nn::Lstm lstm_;  // Only that of `cell_` has weights.
  reprise::nn::Gru gru_;
  EaLstm ealstm_;
  reprise::nn::Linear head_;
  double dropout_;
  OutputActivation activation_;
};

enum class Loss : std::uint8_t {
  nse,   ///< The squared error over (spread + 0.1)^2, so that dry basins count as much as wet ones.
  mse,   ///< Half the squared error.
  rmse,  ///< The root of `mse`.
};

struct StepOptions {
  Loss loss = Loss::nse;
  double max_gradient_norm = 0;  ///< 0 for no clipping.
  reprise::distributed::Group group = {};
  std::vector<double> target_weights = {};  ///< Left empty, equal shares.
};

/// The weighted sum of each target's mean loss over its observed days. Without any that is 0, and
/// so is its gradient.
reprise::Tensor loss_of(const reprise::Tensor& simulated, const Batch& batch,
                        const StepOptions& options);

/// Forward, backward and update. Returns the loss over all ranks' batches.
reprise::Tensor train_step(const Model& model, reprise::nn::Optimizer& optimizer,
                           const Batch& batch, const StepOptions& options);

}  // namespace examples::runoff
