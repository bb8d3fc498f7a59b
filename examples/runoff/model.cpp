// The models' forward passes, the NSE, MSE and RMSE losses, and the training step.
#include "model.h"

#include <string>

namespace examples::runoff {

using namespace reprise;

namespace {

nn::Lstm make_lstm(const ModelOptions& options) {
  nn::Lstm lstm(options.inputs + options.attributes, options.hidden);
  const Tensor gates = reshape(lstm.weights().bias_hh.value(), {4, options.hidden});
  if (options.forget_bias) assign(gates[1], *options.forget_bias);
  return lstm;
}

EaLstm make_ealstm(const ModelOptions& options) {
  if (options.attributes == 0) throw Error("ealstm needs attributes. Name some with --attributes.");
  const std::int64_t hidden = options.hidden;
  const Tensor identity = eye(hidden);
  return {nn::Linear(options.attributes, hidden),
          {Parameter(nn::init::orthogonal({options.inputs, 3 * hidden})),
           Parameter(cat({identity, identity, identity}, 1)),
           Parameter(cat({ones(hidden) * options.forget_bias.value_or(0), zeros(2 * hidden)}))}};
}

Tensor target_loss(const Tensor& simulated, const Tensor& observed, const Tensor& spread,
                   const StepOptions& options) {
  const LossOptions observed_days{.mask = !isnan(observed)};
  if (options.loss == Loss::nse) {
    const Tensor scale = spread + 0.1;
    return mse_loss(simulated / scale, observed / scale, observed_days);
  }
  Tensor mse = 0.5 * mse_loss(simulated, observed, observed_days);
  if (options.loss == Loss::mse) return mse;
  // The root is of all ranks' mean, and the gradient flows into this rank's share of that.
  mse = options.group.average(mse, sum(observed_days.mask)) + (mse - mse.detach());
  // The root's slope is infinite at 0.
  const Tensor has_error = mse != 0;
  return where(has_error, sqrt(where(has_error, mse, 1)), 0);
}

}  // namespace

nn::LstmResult EaLstm::operator()(const Batch& batch) const {
  // It is an LSTM with zeros among its weights, and so runs on the fused kernels.
  const auto in_lstm_order = [](const Tensor& input, const Tensor& others) {
    const std::vector<Tensor> gates = split(others, input.size(0));
    return cat({input, gates[0], gates[2], gates[1]});
  };
  const Tensor daily = transpose(dynamic_gates.weight_ih, 0, 1);
  const Tensor recurrent = transpose(dynamic_gates.weight_hh, 0, 1);
  const std::int64_t hidden = recurrent.size(1);
  const auto none = [&](const Shape& shape) { return zeros(shape, {.device = daily.device()}); };
  const Tensor constant = cat({input_gate.weight, none({3 * hidden, batch.attributes.size(1)})});
  return nn::lstm(
      batch.inputs, cat({in_lstm_order(none({hidden, daily.size(1)}), daily), constant}, 1),
      in_lstm_order(none({hidden, hidden}), recurrent),
      in_lstm_order(input_gate.bias, dynamic_gates.bias), {.constant = batch.attributes});
}

Model::Model(const ModelOptions& options)
    : cell_(options.cell), dropout_(options.dropout), activation_(options.activation) {
  if (cell_ == Cell::lstm) lstm_ = make_lstm(options);
  if (cell_ == Cell::gru) gru_ = nn::Gru(options.inputs + options.attributes, options.hidden);
  if (cell_ == Cell::ealstm) ealstm_ = make_ealstm(options);
  head_ = nn::Linear(options.hidden, options.targets);
}

Tensor Model::operator()(const Batch& batch) const {
  const auto [output, state] = [&]() -> nn::LstmResult {
    if (cell_ == Cell::lstm) return lstm_(batch.inputs, {.constant = batch.attributes});
    if (cell_ == Cell::ealstm) return ealstm_(batch);
    const nn::GruResult result = gru_(batch.inputs, {.constant = batch.attributes});
    return {result.output, {.h = result.state}};
  }();
  // Left unread, the output of every day costs no gradient.
  const std::int64_t predicted_days = batch.observed.size(0);
  const Tensor h = predicted_days == 1 ? state.h : slice(output, 0, -predicted_days);
  Tensor flow = head_(dropout(h, dropout_));
  if (activation_ == OutputActivation::relu) return relu(flow);
  if (activation_ == OutputActivation::softplus) return softplus(flow);
  return flow;
}

void Model::visit_fields(FieldVisitor& visit) {
  if (cell_ == Cell::lstm) visit("lstm", lstm_);
  if (cell_ == Cell::gru) visit("gru", gru_);
  if (cell_ == Cell::ealstm) {
    visit("input_gate", ealstm_.input_gate);
    visit("dynamic_gates", ealstm_.dynamic_gates);
  }
  visit("head.net.0", head_);
}

void Model::unfreeze(std::string_view part) {
  if (part == "head") return nn::unfreeze(head_);
  if (part == "lstm" && cell_ == Cell::lstm) return nn::unfreeze(lstm_);
  if (part == "gru" && cell_ == Cell::gru) return nn::unfreeze(gru_);
  if (part == "input_gate" && cell_ == Cell::ealstm) return nn::unfreeze(ealstm_.input_gate);
  if (part == "dynamic_gates" && cell_ == Cell::ealstm) return nn::unfreeze(ealstm_.dynamic_gates);
  if (part == "embedding_net") return;  // NeuralHydrology's has no weights in these models.
  const char* own = cell_ == Cell::lstm  ? "lstm"
                    : cell_ == Cell::gru ? "gru"
                                         : "input_gate, dynamic_gates";
  throw Error("finetune_modules: this model has no \"" + std::string(part) + "\", only " + own +
              " and head.");
}

Tensor loss_of(const Tensor& simulated, const Batch& batch, const StepOptions& options) {
  const std::int64_t targets = simulated.size(-1);
  if (targets == 1 && options.target_weights.empty()) {
    return target_loss(simulated, batch.observed, batch.spread, options);
  }
  Tensor total;
  for (std::int64_t i = 0; i < targets; ++i) {
    const auto own = [i](const Tensor& all) { return select(all, -1, i); };
    Tensor loss = target_loss(own(simulated), own(batch.observed), own(batch.spread), options);
    if (options.group.size() > 1) {
      // Ranks are weighed by all their observations, but this mean by those of its own target.
      const Tensor all = sum(!isnan(batch.observed)).to(DType::float32);
      const Tensor share = sum(!isnan(own(batch.observed))) / maximum(all, 1);
      loss = loss * share / maximum(options.group.average(share, all), 1e-30);
    }
    loss = loss * (options.target_weights.empty() ? 1 / static_cast<double>(targets)
                                                  : options.target_weights[i]);
    total = i == 0 ? loss : total + loss;
  }
  return total;
}

Tensor train_step(const Model& model, nn::Optimizer& optimizer, const Batch& batch,
                  const StepOptions& options) {
  const Tensor loss = loss_of(model(batch), batch, options);
  const Tensor observed_days = sum(!isnan(batch.observed));
  Gradients gradients = backward(loss);
  options.group.average(gradients, observed_days);
  if (options.max_gradient_norm > 0) nn::clip_grad_norm(gradients, options.max_gradient_norm);
  optimizer.update(gradients);
  return options.group.average(loss, observed_days);
}

}  // namespace examples::runoff
