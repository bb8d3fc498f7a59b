// Layer normalisation at the start of a pre-norm residual block.
#pragma once

#include "reprise/nn/layer_norm.h"

namespace reprise::detail {

/// The two paths of a pre-norm block. Their gradients are added within the norm's own pass.
struct PreNorm {
  Tensor normalized;
  Tensor residual;  ///< The input.
};

PreNorm pre_norm(const nn::LayerNorm& norm, const Tensor& x);

}  // namespace reprise::detail
