// Dense products, with float32 results. See `Precision` for how they round.
#pragma once

#include "reprise/core/parameter.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/activation.h"

namespace reprise {

/// Multiplies the last two axes and broadcasts those before. A vector counts as a row on the left
/// and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// activation(x weight^T + bias) in one pass, for x [..., in], weight [out, in] and bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);
/// If `nn::to_sparse` has converted the weight, it does the work of the kept weights alone.
Tensor linear(const Tensor& x, const Parameter& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

}  // namespace reprise
