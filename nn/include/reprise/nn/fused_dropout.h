// Dropout with its neighbours in a transformer. Each is short for the plain ops, and as fast.
#pragma once

#include "reprise/core/random.h"
#include "reprise/core/tensor.h"

namespace reprise {

struct DropoutAddOptions {
  Generator* generator = nullptr;
};

/// residual + dropout(x, p), for two tensors of one shape.
Tensor dropout_add(const Tensor& x, const Tensor& residual, double p,
                   const DropoutAddOptions& options = {});

struct GeluDropoutOptions {
  bool tanh = false;  ///< `gelu_tanh` in place of `gelu`.
  Generator* generator = nullptr;
};

/// dropout(gelu(x), p)
Tensor gelu_dropout(const Tensor& x, double p, const GeluDropoutOptions& options = {});

/// x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2: PyTorch's gelu with approximate="tanh".
Tensor gelu_tanh(const Tensor& x);

}  // namespace reprise
