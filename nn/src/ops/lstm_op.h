// The LSTM recurrence over a whole sequence, as a differentiable op.
#pragma once

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// The operands of kernels/detail/lstm.h, already checked, in any layout.
struct LstmOperands {
  Tensor x, constant, weight_ih, weight_hh, bias, h0, c0, lengths;
  bool reverse = false;
  bool is_gru = false;
};

struct LstmOutputs {
  Tensor y, h, c;
};

/// One layer in one direction, as one op with its gradient.
LstmOutputs lstm_op(const LstmOperands& operands);

}  // namespace reprise::detail
