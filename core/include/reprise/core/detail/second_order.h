// What the library's gradient functions use under `create_graph`. They save tensors without their
// nodes, which costs a first-order pass nothing, and attach them again here.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "reprise/core/autograd.h"
#include "reprise/core/modes.h"

namespace reprise::detail {

/// `saved`, which has the elements of an input, as that input. An undefined one stays so.
Tensor attached_input(const InputGradients& dx, std::size_t input, const Tensor& saved);
/// An input that the op only adds, so that zeros can stand for its values.
Tensor attached_addend(const InputGradients& dx, std::size_t input, Device device);
/// `saved`, which is the op's result, as that result.
Tensor attached_result(const InputGradients& dx, const Tensor& saved);

/// In place of setting dx: `backward` goes on through `results`, which the gradient function has
/// just computed again with other ops.
void delegate(InputGradients& dx, std::vector<Tensor> results);

/// y, which is a linear function of x. `adjoint` is the transpose of that function, with a
/// gradient.
template <class Adjoint>
Tensor with_adjoint(const char* op, Tensor y, const Tensor& x, Adjoint adjoint) {
  return with_differentiable_gradient(
      op, std::move(y), std::span(&x, 1),
      [adjoint = std::move(adjoint)](const Tensor& dy, InputGradients& dx) {
        dx[0] = adjoint(dy);
      });
}

}  // namespace reprise::detail
