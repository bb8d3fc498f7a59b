// `checkpoint`: its gradient function runs the block again, and hands `backward` on to the result.
#include "reprise/core/recompute.h"

#include "autograd/recomputation.h"
#include "reprise/core/detail/op_support.h"
#include "tensor/context.h"

namespace reprise::detail {
namespace {

[[noreturn]] void fail_differs(const char* how) {
  fail(
      "checkpoint: when it ran again, the block {}. It must do the same both times: pass whatever "
      "changes as an argument.",
      how);
}

}  // namespace

Tensor Recomputation::draw(const std::function<Tensor()>& fresh) {
  if (!is_second_run) return draws.emplace_back(outer != nullptr ? outer->draw(fresh) : fresh());
  if (taken == draws.size()) fail_differs("drew more random numbers");
  return draws[taken++];
}

bool is_recomputing() {
  for (const Recomputation* run = context.recomputation; run != nullptr; run = run->outer) {
    if (run->is_second_run) return true;
  }
  return false;
}

Tensor checkpoint(std::function<Tensor()> block) {
  if (!is_grad_enabled()) return block();
  Recomputation first{.outer = context.recomputation};
  Tensor y;
  {
    const NoGrad no_grad;
    const ScopedValue scope(context.recomputation, &first);
    y = block().detach();
  }
  require_defined("checkpoint", y, "the block's result");
  // The node has no inputs: the second run finds them, with the parameters, in the graph.
  attach(
      "checkpoint", {&y, 1}, {},
      [block = std::move(block), draws = std::move(first.draws), mode = current_mode()](
          std::span<const Tensor> dy, InputGradients& dx) {
        Recomputation second{.draws = draws, .is_second_run = true};
        const ScopedValue scope(context.recomputation, &second);
        const UseMode same_mode(mode);
        const NoGrad recording(false);
        const Tensor again = block();
        if (again.shape() != dy[0].shape()) fail_differs("gave another shape");
        if (TensorAccess::from_gradient(again)) {
          fail("checkpoint: the block uses a gradient. Detach it, or make it with create_graph.");
        }
        delegate(dx, {again});
      });
  allow_second_order({&y, 1});
  return y;
}

}  // namespace reprise::detail
