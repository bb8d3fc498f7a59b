// One step of an LSTM or a GRU, in plain ops.
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/view.h"
#include "reprise/nn/gru.h"

namespace reprise::nn {
namespace {

/// A part of the state, which is zero if it was left out.
Tensor state_for(const char* op, const LstmWeights& cell, const Tensor& x, const Tensor& given) {
  detail::require_floating(op, x, "the input");
  if (x.rank() == 0) detail::fail("{}: the input is a scalar, but must be [batch, features].", op);
  Shape shape = x.shape();
  shape.back() = cell.weight_hh.shape()[1];
  if (!given.defined()) return zeros(shape, {.device = x.device()});
  detail::require_shape(op, given, shape, "the state");
  return given;
}

}  // namespace

LstmState LstmCell::operator()(const Tensor& x, const LstmState& state) const try {
  const Tensor h = state_for("LstmCell", *this, x, state.h);
  const std::vector<Tensor> gates =
      split(linear(x, weight_ih, bias_ih) + linear(h, weight_hh, bias_hh), h.size(-1), -1);
  const Tensor c = sigmoid(gates[1]) * state_for("LstmCell", *this, x, state.c) +
                   sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(c), c};
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor GruCell::operator()(const Tensor& x, const Tensor& h) const try {
  const Tensor before = state_for("GruCell", *this, x, h);
  const std::vector<Tensor> of_x = split(linear(x, weight_ih, bias_ih), before.size(-1), -1);
  const std::vector<Tensor> of_h = split(linear(before, weight_hh, bias_hh), before.size(-1), -1);
  const Tensor candidate = tanh(of_x[2] + sigmoid(of_x[0] + of_h[0]) * of_h[2]);
  return candidate + sigmoid(of_x[1] + of_h[1]) * (before - candidate);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::nn
