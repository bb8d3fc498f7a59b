// One layer of an LSTM in one direction, over a whole sequence. With the gates in PyTorch's order,
//
//   [i f g o] = weight_ih [x(t); constant] + weight_hh h(t - 1) + bias
//   c(t) = sigmoid(f) c(t - 1) + sigmoid(i) tanh(g)
//   h(t) = sigmoid(o) tanh(c(t))
//
// A GRU is another cell on the same products. Its candidate takes the shares of x and of h apart,
// so each weight has a block of zeros, and c0 is h0:
//
//   [r z a b] = weight_ih [x(t); constant] + weight_hh h(t - 1) + bias
//   n = tanh(a + sigmoid(r) b)
//   h(t) = n + sigmoid(z) (h(t - 1) - n)
//
// Operands are contiguous and float32. Steps, batch and hidden are at least 1.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

/// What the forward and the backward pass both read.
struct LstmLayer {
  In x;          ///< [steps, batch, inputs]; there may be no inputs.
  In constant;   ///< Optional [batch, constants]: further inputs, the same at every step.
  In weight_ih;  ///< [4 hidden, inputs + constants]
  In weight_hh;  ///< [4 hidden, hidden]
  In bias;       ///< Optional [4 hidden].
  In h0, c0;     ///< [batch, hidden], both or neither. Left out, they are zero.
  /// Optional int32 [batch]. From its length on, a row's x is ignored, even if it is NaN, its y is
  /// zero and its state stands still. A length outside [0, steps] is an IndexFault and counts as 0.
  In lengths;
  bool reverse = false;  ///< Takes the steps from last to first.
  bool is_gru = false;   ///< Then c and its gradients mean nothing.
  Precision precision = Precision::fp32;
  int method = 0;  ///< From `plan_lstm`.
  REPRISE_FIELDS(x, constant, weight_ih, weight_hh, bias, h0, c0, lengths, reverse, is_gru,
                 precision, method)

  std::int64_t steps() const { return x.shape[0]; }
  std::int64_t batch() const { return x.shape[1]; }
  std::int64_t inputs() const { return x.shape[2]; }
  std::int64_t constants() const { return weight_ih.shape[1] - inputs(); }
  std::int64_t hidden() const { return weight_hh.shape[1]; }

  /// The FLOPs of projecting `columns` values a row onto the gates, once.
  std::int64_t flops_of(std::int64_t columns) const { return 8 * batch() * hidden() * columns; }
  Cost cost() const {
    return {.flops = steps() * flops_of(inputs() + hidden()) + flops_of(constants()),
            .bytes = bytes_of(x, constant, weight_ih, weight_hh, bias, h0, c0, lengths)};
  }
};

/// The two passes share a reserve whose size and layout belong to the kernel that runs them, so
/// that kernel is chosen before either is launched.
struct LstmPlan {
  int method = 0;
  std::int64_t reserve_floats = 0;
};
/// Like `prepare`, planning depends on shapes alone and is never captured. It ignores
/// `layer.method`.
LstmPlan plan_lstm(const LstmLayer& layer, bool trains, CpuStream& stream);
LstmPlan plan_lstm(const LstmLayer& layer, bool trains, CudaStream& stream);

struct Lstm {
  static constexpr const char* kName = "lstm";
  Out y;        ///< [steps, batch, hidden]
  Out h, c;     ///< [batch, hidden]: the state after the last step taken.
  Out reserve;  ///< [reserve_floats]; left out unless the layer trains.
  LstmLayer layer;
  REPRISE_FIELDS(y, h, c, reserve, layer)
  Cost cost() const {
    return {.flops = layer.cost().flops, .bytes = layer.cost().bytes + bytes_of(y, h, c, reserve)};
  }
  std::vector<const In*> weights() const { return {&layer.weight_ih, &layer.weight_hh}; }
};

struct LstmGradient {
  static constexpr const char* kName = "lstm_gradient";
  // Each has the shape of its operand, and is left out if it is not wanted. The two weights' come
  // together, as do the two states', and the bias's only with the weights'.
  Out dx, dconstant, dweight_ih, dweight_hh, dbias, dh0, dc0;
  In dy, dh, dc;  ///< Each is optional: left out, it is zero.
  In y;
  InOut reserve;  ///< It may be used up: a second pass needs a copy.
  LstmLayer layer;
  REPRISE_FIELDS(dx, dconstant, dweight_ih, dweight_hh, dbias, dh0, dc0, dy, dh, dc, y, reserve,
                 layer)
  Cost cost() const {
    const std::int64_t to_inputs =
        layer.steps() * layer.flops_of(layer.hidden()) +
        (dx.defined() ? layer.steps() * layer.flops_of(layer.inputs()) : 0);
    return {.flops = to_inputs + (dweight_hh.defined() ? layer.cost().flops : 0),
            .bytes = layer.cost().bytes + bytes_of(dx, dconstant, dweight_ih, dweight_hh, dbias,
                                                   dh0, dc0, dy, dh, dc, y, reserve)};
  }
};

Prepared prepare(const Lstm& kernel, CpuStream& stream);
Prepared prepare(const Lstm& kernel, CudaStream& stream);
void pack(const Lstm& kernel, float* to);
void run(const Lstm& kernel, CpuStream& stream);
void run(const Lstm& kernel, CudaStream& stream);
Prepared prepare(const LstmGradient& kernel, CpuStream& stream);
Prepared prepare(const LstmGradient& kernel, CudaStream& stream);
void run(const LstmGradient& kernel, CpuStream& stream);
void run(const LstmGradient& kernel, CudaStream& stream);

}  // namespace reprise::detail
