// Softmax and log-softmax with their gradients, by a row-wise kernel on the last axis.
#include "reprise/core/ops/softmax.h"

#include "ops/rows.h"
#include "reprise/core/creation.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/softmax.h"

namespace reprise {
namespace {

using detail::as_rows;

Tensor along_last_axis(const char* op, const Tensor& x, bool logarithm) {
  const Tensor y = empty_like(x);
  launch(op, detail::Softmax{as_rows(y), as_rows(contiguous(x.detach())), logarithm});
  return with_differentiable_gradient(
      op, y, {x}, [op, y, logarithm](const Tensor& dy, InputGradients& dx) {
        if (is_grad_enabled()) {
          const Tensor result = detail::attached_result(dx, y);
          const auto total = [](const Tensor& terms) { return sum(terms, -1, {.keepdim = true}); };
          dx[0] = logarithm ? dy - exp(result) * total(dy) : result * (dy - total(dy * result));
          return;
        }
        dx[0] = empty_like(y);
        launch(op, detail::SoftmaxGradient{as_rows(dx[0]), as_rows(contiguous(dy)), as_rows(y),
                                           logarithm});
      });
}

Tensor along(const char* op, const Tensor& x, int dim, bool logarithm) {
  if (detail::is_bf16(x)) return along(op, x.to(DType::float32), dim, logarithm);
  detail::require_float(op, x, "the input");
  const int axis = detail::to_axis(op, dim, x.shape());
  if (axis == x.rank() - 1) return along_last_axis(op, x, logarithm);
  return transpose(along_last_axis(op, transpose(x, axis, -1), logarithm), axis, -1);
}

}  // namespace

Tensor softmax(const Tensor& x, int dim) { return along("softmax", x, dim, false); }
Tensor log_softmax(const Tensor& x, int dim) { return along("log_softmax", x, dim, true); }

}  // namespace reprise
