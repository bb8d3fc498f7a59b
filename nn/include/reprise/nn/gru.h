// The gated recurrent unit, as a layer over a whole sequence and as a cell.
#pragma once

#include <cstdint>

#include "reprise/nn/lstm.h"

namespace reprise::nn {

using GruOptions = LstmOptions;

/// What a call may take besides the sequence, as in `LstmInputs`.
struct GruInputs {
  Tensor initial = {};  ///< [layers * directions, batch, hidden_size]. Left out, it is zero.
  Tensor lengths = {};
  Tensor constant = {};
  Generator* generator = nullptr;
};

struct GruResult {
  Tensor output;  ///< The last layer's h at every step, with both directions side by side.
  Tensor state;   ///< After the last step.
  REPRISE_FIELDS(output, state)
};

/// A GRU with PyTorch's results and parameter names, on the fused kernels of `Lstm`.
class Gru : public detail::Recurrent {
 public:
  Gru() : Recurrent(true) {}
  Gru(std::int64_t input_size, std::int64_t hidden_size, const GruOptions& options = {})
      : Recurrent(true, input_size, hidden_size, options) {}

  GruResult operator()(const Tensor& x, const GruInputs& inputs = {}) const {
    const auto& [initial, lengths, constant, generator] = inputs;
    const LstmResult result = run(x, {{initial, initial.detach()}, lengths, constant, generator});
    return {result.output, result.state.h};
  }
};

/// One step of a GRU, in plain ops, for a loop of your own. It has second derivatives.
struct GruCell : LstmWeights {
  GruCell() = default;
  GruCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : LstmWeights(
            detail::recurrent_weights("GruCell", 3, input_size, hidden_size, options.bias)) {}

  /// x is [batch, input_size], and h is [batch, hidden_size]. Left out, it is zero.
  Tensor operator()(const Tensor& x, const Tensor& h = {}) const;
};

}  // namespace reprise::nn
