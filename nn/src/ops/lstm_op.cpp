// Plans and launches the LSTM kernels: the forward pass, and backpropagation through time.
#include "ops/lstm_op.h"

#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/lstm.h"

namespace reprise::detail {
namespace {

/// The places of the differentiable operands.
enum Input : std::uint8_t { x, constant, weight_ih, weight_hh, bias, h0, c0 };

/// What forward and backward share: the operands as the kernels take them, and the chosen kernel.
struct LstmPass {
  explicit LstmPass(const LstmOperands& given)
      : operands{plain(given.x),         plain(given.constant),
                 plain(given.weight_ih), plain(given.weight_hh),
                 plain(given.bias),      plain(given.h0),
                 plain(given.c0),        plain(given.lengths),
                 given.reverse,          given.is_gru} {}

  LstmLayer layer() const {
    const LstmOperands& o = operands;
    return {o.x,  o.constant, o.weight_ih, o.weight_hh, o.bias,         o.h0,
            o.c0, o.lengths,  o.reverse,   o.is_gru,    precision_used, method};
  }

  const char* op() const { return operands.is_gru ? "gru" : "lstm"; }

  Tensor allocate(const Shape& shape) const {
    return detail::allocate(op(), shape, DType::float32, operands.x.device());
  }

  LstmOperands operands;
  Precision precision_used = precision();
  int method = 0;
};

LstmPlan plan_for(const char* op, const LstmLayer& layer, bool trains) {
  if constexpr (kWithCuda) {
    if (layer.x.device.is_cuda()) {
      CudaStream stream = cuda::compute_stream(layer.x.device.index());
      stream.op = op;
      return plan_lstm(layer, trains, stream);
    }
  }
  CpuStream stream = cpu::stream();
  return plan_lstm(layer, trains, stream);
}

void differentiate(const LstmPass& pass, const Tensor& y, const Tensor& reserve,
                   std::span<const Tensor> dy, InputGradients& dx) {
  const LstmOperands& operands = pass.operands;
  const bool wants_weights = dx.wanted(weight_ih) || dx.wanted(weight_hh) || dx.wanted(bias);
  const bool wants_state = dx.wanted(h0) || dx.wanted(c0);
  const auto result = [&](Input input, const Tensor& operand, bool wanted) -> const Tensor& {
    if (wanted && operand.defined()) dx[input] = pass.allocate(operand.shape());
    return dx[input];
  };
  launch(pass.op(),
         LstmGradient{.dx = result(x, operands.x, dx.wanted(x)),
                      .dconstant = result(constant, operands.constant, dx.wanted(constant)),
                      .dweight_ih = result(weight_ih, operands.weight_ih, wants_weights),
                      .dweight_hh = result(weight_hh, operands.weight_hh, wants_weights),
                      .dbias = result(bias, operands.bias, wants_weights),
                      .dh0 = result(h0, operands.h0, wants_state),
                      .dc0 = result(c0, operands.c0, wants_state),
                      .dy = plain(dy[0]),
                      .dh = plain(dy[1]),
                      .dc = plain(dy[2]),
                      .y = y,
                      .reserve = to_use_up(reserve),
                      .layer = pass.layer()});
}

}  // namespace

LstmOutputs lstm_op(const LstmOperands& operands) {
  const std::initializer_list<Tensor> inputs = {
      operands.x,    operands.constant, operands.weight_ih, operands.weight_hh,
      operands.bias, operands.h0,       operands.c0};
  const bool trains = needs_gradient(inputs);
  LstmPass pass(operands);
  const LstmPlan plan = plan_for(pass.op(), pass.layer(), trains);
  pass.method = plan.method;

  const LstmLayer layer = pass.layer();
  const Tensor y = pass.allocate({layer.steps(), layer.batch(), layer.hidden()});
  const Tensor h = pass.allocate({layer.batch(), layer.hidden()});
  const Tensor c = pass.allocate(h.shape());
  const Tensor reserve = trains ? pass.allocate(plan.reserve_floats) : Tensor();
  launch(pass.op(), Lstm{y, h, c, reserve, layer});

  const std::vector<Tensor> results = with_gradient(
      pass.op(), {y, h, c}, inputs,
      [pass, y, reserve](auto dy, InputGradients& dx) { differentiate(pass, y, reserve, dy, dx); });
  return {results[0], results[1], results[2]};
}

}  // namespace reprise::detail
