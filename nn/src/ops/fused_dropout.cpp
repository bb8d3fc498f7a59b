// Dropout fused with a residual addition or with GELU, and the gradients of both.
#include "reprise/nn/fused_dropout.h"

#include "reprise/core/creation.h"
#include "reprise/core/detail/dropout_mask.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/detail/fused_dropout.h"

namespace reprise {
namespace {

Tensor gelu_op(const char* op, const Tensor& x, double p, const GeluDropoutOptions& options) {
  detail::require_float(op, x, "the input");
  const detail::DropoutMask mask(op, p, options.generator, x.device());
  const Tensor y = empty_like(x);
  const Tensor slope = detail::needs_gradient({&x, 1}) ? empty_like(x) : Tensor();
  launch(op, detail::GeluDropout{y, slope, contiguous(x.detach()), options.tanh, mask.rule()});
  return with_gradient(op, y, {x}, [op, slope](const Tensor& dy, InputGradients& dx) {
    dx[0] = detail::map_gradient<detail::fn::Multiply<float>>(op, dy, slope);
  });
}

}  // namespace

Tensor dropout_add(const Tensor& x, const Tensor& residual, double p,
                   const DropoutAddOptions& options) {
  constexpr const char* kOp = "dropout_add";
  detail::require_float(kOp, x, "the input");
  detail::require_float(kOp, residual, "the residual");
  detail::require_shape(kOp, residual, x.shape(), "the residual");
  const detail::DropoutMask mask(kOp, p, options.generator, x.device());
  const Tensor y = empty_like(x);
  launch(kOp,
         detail::DropoutAdd{y, contiguous(x.detach()), contiguous(residual.detach()), mask.rule()});
  return with_gradient(kOp, y, {x, residual}, [mask](const Tensor& dy, InputGradients& dx) {
    if (dx.wanted(0)) dx[0] = mask.drops() ? mask.apply(dy) : dy;
    dx[1] = dy;
  });
}

Tensor gelu_dropout(const Tensor& x, double p, const GeluDropoutOptions& options) {
  return gelu_op("gelu_dropout", x, p, options);
}

Tensor gelu_tanh(const Tensor& x) { return gelu_op("gelu_tanh", x, 0, {.tanh = true}); }

}  // namespace reprise
