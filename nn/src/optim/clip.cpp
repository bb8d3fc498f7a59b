// Gradient clipping by the global L2 norm.
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/nn/optimizer.h"

namespace reprise::nn {

Tensor clip_grad_norm(Gradients& gradients, double max_norm) {
  if (!(max_norm > 0))
    detail::fail("clip_grad_norm: the limit is {}, but must be positive.", max_norm);
  std::vector<Tensor> sums;
  for (const Tensor& gradient : gradients.values()) {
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
