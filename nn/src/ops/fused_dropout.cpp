// Dropout with its neighbours in a transformer. A plan fuses them, as it does when written out.
#include "reprise/nn/fused_dropout.h"

#include "reprise/core/detail/dropout_mask.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise {

Tensor dropout_add(const Tensor& x, const Tensor& residual, double p,
                   const DropoutAddOptions& options) {
  constexpr const char* kOp = "dropout_add";
  detail::require_floating(kOp, x, "the input");
  detail::require_floating(kOp, residual, "the residual");
  detail::require_shape(kOp, residual, x.shape(), "the residual");
  detail::require_probability(kOp, p);
  return dropout(x, p, {.generator = options.generator}) + residual;
}

Tensor gelu_dropout(const Tensor& x, double p, const GeluDropoutOptions& options) {
  detail::require_floating("gelu_dropout", x, "the input");
  detail::require_probability("gelu_dropout", p);
  return dropout(options.tanh ? gelu_tanh(x) : gelu(x), p, {.generator = options.generator});
}

Tensor gelu_tanh(const Tensor& x) {
  detail::require_floating("gelu_tanh", x, "the input");
  return detail::differentiable_map<detail::fn::GeluTanh>("gelu_tanh", x);
}

}  // namespace reprise
