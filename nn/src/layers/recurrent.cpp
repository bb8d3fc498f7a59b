// The LSTM and GRU layers: they check their inputs, and run one op for each layer and direction.
#include "reprise/nn/lstm.h"

#include <cmath>

#include "ops/lstm_op.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"

namespace reprise::detail {
namespace {

using nn::LstmOptions;
using nn::LstmWeights;

int directions(const LstmOptions& options) { return options.bidirectional ? 2 : 1; }

void check_sequence(const char* op, const Tensor& weight_ih, bool batch_first, const Tensor& x,
                    const Tensor& constant) {
  require_floating(op, x, "the input");
  const char* axes = batch_first ? "batch, steps" : "steps, batch";
  if (x.rank() != 3) {
    fail(
        "{}: the input has shape {}, but must be [{}, features]. For one sequence, unsqueeze a "
        "batch axis.",
        op, x.shape(), axes);
  }
  const std::int64_t batch = x.size(batch_first ? 0 : 1);
  if (constant.defined()) {
    require_floating(op, constant, "the constant input");
    require_shape(op, constant, {batch, constant.rank() > 0 ? constant.size(-1) : 1},
                  "the constant input");
  }
  const std::int64_t constants = constant.defined() ? constant.size(1) : 0;
  if (x.size(2) + constants != weight_ih.size(1)) {
    fail("{}: the input {} has {} features and {} more are constant, but the input size is {}.", op,
         x.shape(), x.size(2), constants, weight_ih.size(1));
  }
  if (const Device device = weight_ih.device(); device != x.device()) {
    fail(
        "{}: the input is on {} and the weights are on {}. Move them to one device with to() or "
        "nn::move_to.",
        op, x.device(), device);
  }
}

void check_state(const char* op, const nn::LstmState& state, const Shape& shape) {
  if (!state.h.defined() && !state.c.defined()) return;
  for (const auto& [part, role] :
       {std::pair(state.h, "the initial h"), {state.c, "the initial c"}}) {
    require_floating(op, part, role);
    require_shape(op, part, shape, role);
  }
}

Tensor checked_lengths(const char* op, const Tensor& lengths, std::int64_t batch) {
  if (!lengths.defined()) return lengths;
  require_indices(op, lengths, "the lengths");
  require_shape(op, lengths, batch, "the lengths");
  if (lengths.dtype() == DType::int32) return lengths;
  // Clamped, so that a length far out of range does not wrap around into it.
  return clamp(lengths, INT32_MIN, INT32_MAX).to(DType::int32);
}

/// With no steps or no rows there is nothing to launch, and the weights' gradients are zero.
LstmOutputs pass_nothing(const LstmOperands& operands) {
  const Tensor& x = operands.x;
  Tensor zero = sum(x);
  for (const Tensor& operand :
       {operands.constant, operands.weight_ih, operands.weight_hh, operands.bias}) {
    if (operand.defined()) zero += sum(slice(operand, 0, 0, 0));
  }
  const Shape state{x.size(1), operands.weight_hh.size(1)};
  const auto kept = [&](const Tensor& initial) {
    return initial.defined() ? initial + zero : clone(expand(zero, state));
  };
  return {expand(zero, {x.size(0), state[0], state[1]}), kept(operands.h0), kept(operands.c0)};
}

/// A GRU's weights and biases as the kernels' four gates take them.
void widen_for_gru(LstmOperands& operands, const LstmWeights& own) {
  const std::int64_t hidden = operands.weight_hh.size(1);
  const auto with_zeros_at = [hidden](const Tensor& rows, std::int64_t gate) {
    const std::vector<Tensor> parts = split_with_sizes(rows, {gate * hidden, (3 - gate) * hidden});
    Shape block = rows.shape();
    block[0] = hidden;
    return cat({parts[0], expand(zeros({}, {.device = rows.device()}), block), parts[1]});
  };
  operands.weight_ih = with_zeros_at(operands.weight_ih, 3);
  operands.weight_hh = with_zeros_at(operands.weight_hh, 2);
  if (own.bias_ih.defined())
    operands.bias = with_zeros_at(own.bias_ih, 3) + with_zeros_at(own.bias_hh, 2);
}

Tensor stack_states(const std::vector<Tensor>& states) {
  return states.size() == 1 ? unsqueeze(states[0], 0) : stack(states);
}

/// A result is no view to the caller, though the layer may have made it as one.
Tensor as_own(Tensor result) {
  TensorAccess::set_view_token(result, nullptr);
  return result;
}

}  // namespace

LstmWeights recurrent_weights(const char* layer, int gates, std::int64_t inputs,
                              std::int64_t hidden, bool bias) {
  if (inputs < 1 || hidden < 1) {
    fail("{}: the input size {} and the hidden size {} must each be at least 1.", layer, inputs,
         hidden);
  }
  const double bound = 1 / std::sqrt(static_cast<double>(hidden));
  const auto draw = [&](const Shape& shape) { return Parameter(uniform(shape, -bound, bound)); };
  const auto vector = [&] { return bias ? draw(gates * hidden) : Parameter(); };
  return {draw({gates * hidden, inputs}), draw({gates * hidden, hidden}), vector(), vector()};
}

Recurrent::Recurrent(bool is_gru, std::int64_t input_size, std::int64_t hidden_size,
                     const LstmOptions& options)
    : is_gru_(is_gru), input_size_(input_size), hidden_size_(hidden_size), options_(options) {
  if (input_size < 1 || hidden_size < 1 || options.num_layers < 1) {
    fail(
        "{}: the input size {}, the hidden size {} and the number of layers {} must each be at "
        "least 1.",
        name(), input_size, hidden_size, options.num_layers);
  }
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout > 1) {
    fail("{}: the dropout is {}, but must be from 0 to 1.", name(), options.dropout);
  }
  for (int layer = 0; layer < options.num_layers; ++layer) {
    const std::int64_t inputs = layer == 0 ? input_size : directions(options) * hidden_size;
    for (int direction = 0; direction < directions(options); ++direction) {
      weights_.push_back(
          recurrent_weights(name(), is_gru ? 3 : 4, inputs, hidden_size, options.bias));
    }
  }
}

nn::LstmResult Recurrent::run(const Tensor& x, const nn::LstmInputs& inputs) const try {
  check_sequence(name(), weights().weight_ih, options_.batch_first, x, inputs.constant);
  Tensor sequence = options_.batch_first ? transpose(x, 0, 1) : x;
  const std::int64_t batch = sequence.size(1);
  check_state(name(), inputs.initial, {weights_.size(), batch, hidden_size_});
  const Tensor lengths = checked_lengths(name(), inputs.lengths, batch);
  const auto pass = sequence.size(0) == 0 || batch == 0 ? pass_nothing : lstm_op;

  std::vector<Tensor> h, c;
  for (int layer = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0) sequence = dropout(sequence, options_.dropout, {.generator = inputs.generator});
    sequence = contiguous(sequence);  // Once for both directions.
    std::vector<Tensor> outputs;
    for (int direction = 0; direction < directions(options_); ++direction) {
      const LstmWeights& own = weights(layer, direction == 1);
      const auto own_part = [&](const Tensor& state) {
        return state.defined() ? state[std::ssize(h)] : state;
      };
      LstmOperands operands{
          .x = sequence,
          .constant = layer == 0 ? inputs.constant : Tensor(),
          .weight_ih = own.weight_ih,
          .weight_hh = own.weight_hh,
          .bias = options_.bias && !is_gru_ ? own.bias_ih + own.bias_hh : Tensor(),
          .h0 = own_part(inputs.initial.h),
          .c0 = own_part(inputs.initial.c),
          .lengths = lengths,
          .reverse = direction == 1,
          .is_gru = is_gru_};
      if (is_gru_) widen_for_gru(operands, own);
      const LstmOutputs result = pass(operands);
      outputs.push_back(result.y);
      h.push_back(result.h);
      c.push_back(result.c);
    }
    sequence = outputs.size() == 1 ? outputs[0] : cat(outputs, 2);
  }
  return {as_own(options_.batch_first ? transpose(sequence, 0, 1) : sequence),
          {as_own(stack_states(h)), is_gru_ ? Tensor() : as_own(stack_states(c))}};
} catch (const Error&) {
  rethrow_in_layer(*this);
}

const LstmWeights& Recurrent::weights(int layer, bool reverse) const {
  if (weights_.empty()) fail("{}: this one has no layers. Construct it with its sizes.", name());
  if (layer < 0 || layer >= options_.num_layers || (reverse && !options_.bidirectional)) {
    fail("{}: there is no {}layer {}; it has {} in {}.", name(), reverse ? "reverse " : "", layer,
         options_.num_layers, options_.bidirectional ? "each direction" : "one direction");
  }
  return weights_[layer * directions(options_) + (reverse ? 1 : 0)];
}

LstmWeights& Recurrent::weights(int layer, bool reverse) {
  return const_cast<LstmWeights&>(std::as_const(*this).weights(layer, reverse));
}

void Recurrent::visit_fields(FieldVisitor& visit) {
  const int count = directions(options_);
  for (int place = 0; place < std::ssize(weights_); ++place) {
    for_each_field(weights_[place], [&](FieldName name, Parameter& parameter) {
      visit(
          fmt::format("{}_l{}{}", name.text(), place / count, place % count == 1 ? "_reverse" : ""),
          parameter);
    });
  }
}

}  // namespace reprise::detail

namespace reprise::nn {

LstmResult lstm(const Tensor& x, const Tensor& weight_ih, const Tensor& weight_hh,
                const Tensor& bias, const LstmInputs& inputs) {
  using namespace detail;
  require_floating("lstm", weight_ih, "weight_ih");
  require_floating("lstm", weight_hh, "weight_hh");
  const auto width = [](const Tensor& weight) {
    return weight.rank() > 0 ? std::max<std::int64_t>(weight.size(-1), 1) : 1;
  };
  const std::int64_t hidden = width(weight_hh);
  require_shape("lstm", weight_hh, {4 * hidden, hidden}, "weight_hh");
  require_shape("lstm", weight_ih, {4 * hidden, width(weight_ih)}, "weight_ih");
  if (bias.defined()) {
    require_floating("lstm", bias, "the bias");
    require_shape("lstm", bias, 4 * hidden, "the bias");
  }
  check_sequence("lstm", weight_ih, false, x, inputs.constant);
  check_state("lstm", inputs.initial, {1, x.size(1), hidden});
  const auto only = [](const Tensor& state) { return state.defined() ? state[0] : state; };
  const auto pass = x.size(0) == 0 || x.size(1) == 0 ? pass_nothing : lstm_op;
  const auto [y, h, c] =
      pass({x, inputs.constant, weight_ih, weight_hh, bias, only(inputs.initial.h),
            only(inputs.initial.c), checked_lengths("lstm", inputs.lengths, x.size(1))});
  return {as_own(y), {as_own(unsqueeze(h, 0)), as_own(unsqueeze(c, 0))}};
}

}  // namespace reprise::nn
