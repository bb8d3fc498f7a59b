// Attaches saved tensors to the autograd graph again.
#include "reprise/core/detail/second_order.h"

#include "reprise/core/creation.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/ops/view.h"

namespace reprise::detail {

void allow_second_order(std::span<const Tensor> results) {
  for (const Tensor& result : results) {
    if (result.requires_grad()) TensorAccess::node(result)->has_second_order = true;
  }
}

Tensor attached_input(const InputGradients& dx, std::size_t input, const Tensor& saved) {
  if (!saved.defined()) return saved;
  const Node::Edge& edge = TensorAccess::node(dx)->inputs[input];
  Tensor x = TensorAccess::bare(reshape(saved.detach(), edge.shape));
  TensorAccess::set_node(x, edge.node, edge.output);
  return x;
}

Tensor attached_addend(const InputGradients& dx, std::size_t input, Device device) {
  const Shape& shape = TensorAccess::node(dx)->inputs[input].shape;
  return attached_input(dx, input, expand(zeros({}, {.device = device}), shape));
}

Tensor attached_result(const InputGradients& dx, const Tensor& saved) {
  Tensor y = TensorAccess::bare(saved);
  TensorAccess::set_node(y, TensorAccess::node(dx));
  return y;
}

void delegate(InputGradients& dx, std::vector<Tensor> results) {
  TensorAccess::delegates(dx) = std::move(results);
}

}  // namespace reprise::detail
