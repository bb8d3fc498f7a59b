// Compound assignment: `+=` and its kin. They rebind, so they refuse a tensor that a reader would
// expect them to write through.
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise {
namespace {

using detail::TensorAccess;

/// In a compiled step an argument has a storage of its own, which holds the original's once.
int tensors_over(const detail::Storage& storage) {
  const int own = storage.references - storage.references_from_traces;
  return storage.owner.get() != nullptr ? own + tensors_over(*storage.owner.get()) - 1 : own;
}

/// Whether x is a view of a tensor that the program may still read. For a view of a temporary, as
/// in `h = flatten(f(x))`, rebinding is as good as writing.
bool views_a_held_tensor(const Tensor& x) {
  const auto copies = TensorAccess::view_token(x).use_count();
  if (copies == 0) return false;
  if (tensors_over(*TensorAccess::storage(x)) <= copies) return false;
  // Ops hold the memory too, for their gradients. Whoever else holds a tensor also holds its node.
  const detail::Node* node = TensorAccess::node(x).get();
  if (node == nullptr || !node->is_view) return true;
  for (; node->is_view; node = node->inputs[0].node.get()) {
    if (node->inputs[0].node.use_count() != 1) return true;
  }
  return false;
}

void require_rebindable(char sign, const Tensor& x) {
  if (TensorAccess::is_state(x)) {
    detail::fail(
        "{0}=: x, of shape {1}, is the value of a parameter or a buffer, which this would leave as "
        "it was. Write to it with assign(x, x {0} y), under NoGrad, or make a new tensor with x = "
        "x {0} y.",
        sign, x.shape());
  }
  if (views_a_held_tensor(x)) {
    detail::fail(
        "{0}=: x, of shape {1}, is a view of another tensor, which this would leave as it was. "
        "Write through it with assign(x, x {0} y), or make a new tensor with x = x {0} y.",
        sign, x.shape());
  }
}

}  // namespace

Tensor& operator+=(Tensor& a, const Operand& b) {
  require_rebindable('+', a);
  return a = a + b;
}

Tensor& operator-=(Tensor& a, const Operand& b) {
  require_rebindable('-', a);
  return a = a - b;
}

Tensor& operator*=(Tensor& a, const Operand& b) {
  require_rebindable('*', a);
  return a = a * b;
}

Tensor& operator/=(Tensor& a, const Operand& b) {
  require_rebindable('/', a);
  return a = a / b;
}

}  // namespace reprise
