// The LSTM's forward pass, the NSE, MSE and RMSE losses, and the training step.
#include "model.h"

namespace examples::runoff {

using namespace reprise;

Model::Model(const ModelOptions& options)
    : lstm_(options.inputs + options.attributes, options.hidden),
      head_(options.hidden, 1),
      dropout_(options.dropout),
      activation_(options.activation) {
  if (!options.forget_bias) return;
  const Tensor gates = reshape(lstm_.weights().bias_hh.value(), {4, options.hidden});
  assign(gates[1], *options.forget_bias);
}

Tensor Model::operator()(const Batch& batch) const {
  const std::int64_t predicted_days = batch.observed.size(0);
  const auto [output, state] = lstm_(batch.inputs, {.constant = batch.attributes});
  // Left unread, the output of every day costs no gradient.
  const Tensor h = predicted_days == 1 ? state.h : slice(output, 0, -predicted_days);
  Tensor flow = squeeze(head_(dropout(h, dropout_)), -1);
  if (activation_ == OutputActivation::relu) return relu(flow);
  if (activation_ == OutputActivation::softplus) return softplus(flow);
  return flow;
}

void Model::visit_fields(FieldVisitor& visit) {
  visit("lstm", lstm_);
  visit("head.net.0", head_);
}

Tensor loss_of(Loss loss, const Tensor& simulated, const Batch& batch,
               const distributed::Group& group) {
  const LossOptions observed_days{.mask = !isnan(batch.observed)};
  if (loss == Loss::nse) {
    const Tensor scale = batch.spread + 0.1;
    return mse_loss(simulated / scale, batch.observed / scale, observed_days);
  }
  Tensor mse = 0.5 * mse_loss(simulated, batch.observed, observed_days);
  if (loss == Loss::mse) return mse;
  // The root is of all ranks' mean, and the gradient flows into this rank's share of that.
  mse = group.average(mse, sum(observed_days.mask)) + (mse - mse.detach());
  // The root's slope is infinite at 0.
  const Tensor has_error = mse != 0;
  return where(has_error, sqrt(where(has_error, mse, 1)), 0);
}

Tensor train_step(const Model& model, nn::Optimizer& optimizer, const Batch& batch,
                  const StepOptions& options) {
  const Tensor loss = loss_of(options.loss, model(batch), batch, options.group);
  const Tensor observed_days = sum(!isnan(batch.observed));
  Gradients gradients = backward(loss);
  options.group.average(gradients, observed_days);
  if (options.max_gradient_norm > 0) nn::clip_grad_norm(gradients, options.max_gradient_norm);
  optimizer.update(gradients);
  return options.group.average(loss, observed_days);
}

}  // namespace examples::runoff
