// Gradient clipping by the global L2 norm.
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/nn/optimizer.h"

namespace reprise::nn {

Tensor clip_grad_norm(Gradients& gradients, double max_norm) {
  if (!(max_norm > 0))
    detail::fail("clip_grad_norm: the limit is {}, but must be positive.", max_norm);
  std::vector<Tensor> sums;
  for (const auto& entry : detail::TensorAccess::entries(gradients)) {
    // What is left out of packed values or of a table's rows is zero.
    const bool is_masked = entry.form != nullptr && !entry.form->is_packed(entry.gradient);
    Tensor gradient = (is_masked ? entry.masked() : entry.gradient).detach();
    detail::TensorAccess::set_from_gradient(gradient, true);
    // Summed as they lie in memory, which spares a transposed weight's gradient a copy.
    const Tensor squares = square(gradient);
    sums.push_back(sum(detail::restride(squares, squares.numel(), 1)));
  }
  if (sums.empty()) return zeros({});
  Tensor norm = sqrt(sum(stack(sums)));
  gradients *= clamp_max(max_norm / (norm + 1e-6), 1);
  return norm;
}

}  // namespace reprise::nn
