// Helpers for writing ops: operand checks, strides and broadcasting, and element-wise launches.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/core/detail/second_order.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail {

struct Weight;

// Checks. `role` names the operand in the message, as in "the labels".

void require_defined(const char* op, const Tensor& x, const char* role = "an operand");
void require_type(const char* op, const Tensor& x, DType dtype, const char* role = "an operand");
void require_float(const char* op, const Tensor& x, const char* role = "an operand");
/// float32 or bfloat16.
void require_floating(const char* op, const Tensor& x, const char* role = "an operand");
void require_indices(const char* op, const Tensor& x, const char* role = "the index");
void require_shape(const char* op, const Tensor& x, const Shape& shape, const char* role);
/// `dim` counted from the front, among the axes of `shape` and `extra` more.
int to_axis(const char* op, std::int64_t dim, const Shape& shape, int extra = 0);
/// Checks the operands of both the dense and the sparse `linear`.
void check_linear(const Shape& input, const Weight& weight, const Tensor& bias);
/// Throws if x is read-only. Call it before a user writes to x.
void require_writable(const char* op, const Tensor& x);
/// The indices of an int32 or int64 tensor, checked to be in [0, limit).
std::vector<std::int32_t> checked_indices(const char* op, const Tensor& x, std::int64_t limit,
                                          const char* role);

// bfloat16. An op without a kernel for it converts first. Gradients are always float32.

inline bool is_bf16(const Tensor& x) { return x.dtype() == DType::bfloat16; }
/// x as float32 if it is bfloat16, and otherwise as it is, even undefined.
inline Tensor without_bf16(const Tensor& x) { return is_bf16(x) ? x.to(DType::float32) : x; }
/// Whether x is a large activation that the backward pass should get in bfloat16.
bool saves_in_bf16(const Tensor& x);

// Layouts. None of these is seen by autograd.

/// An uninitialised tensor. The strides leave no gaps.
Tensor allocate(const char* op, const Shape& shape, const Strides& strides, DType dtype,
                Device device);
Tensor allocate(const char* op, const Shape& shape, DType dtype, Device device);
/// The memory of x in another layout, starting `shift` elements further on.
Tensor restride(const Tensor& x, const Shape& shape, const Strides& strides,
                std::int64_t shift = 0);
/// The strides of x if they leave no gaps and repeat nothing, and otherwise contiguous ones.
Strides dense_strides(const Tensor& x);
/// The axes of x from the outermost in memory to the innermost. If x has gaps or repeats, they stay
/// in their own order.
Dims memory_order(const Tensor& x);
/// The inverse of a permutation of axes.
Dims inverse_of(const Dims& order);
/// Strides without gaps, for axes that lie in memory in this order.
Strides strides_in_order(const Shape& shape, const Dims& order);
/// x in the layout that `strides` give, copied only if need be.
Tensor with_strides(const char* op, const Tensor& x, const Strides& strides);
/// x as a kernel takes it: contiguous, outside autograd, and not bfloat16. An undefined x stays so.
Tensor plain(const Tensor& x);
/// A contiguous x as [axes before `first`, those from `first` up to `last`, the others].
Tensor fold(const Tensor& x, int first, int last);

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
/// The strides with which x reads as `shape`, to which it broadcasts.
Strides broadcast_strides(const Tensor& x, const Shape& shape);
/// Undoes a broadcast, as its gradient must.
Tensor sum_to(const Tensor& x, const Shape& shape);
Tensor sum_of_squares(const char* op, const Tensor& x, const Dims& dims, bool keepdim);

// Element-wise launches, without gradients.

/// A tensor or a constant. It borrows the tensor.
struct Argument {
  Argument(const Tensor& x) : tensor(&x) {}
  Argument(const Operand& x) : tensor(x.is_tensor() ? &x.tensor() : nullptr), number(x.number()) {}
  Argument(Scalar value) : number(value) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Argument(T value) : number(value) {}

  const Tensor* tensor = nullptr;
  Scalar number;
};

/// Writes a function's results into y. The tensors have the types that the function takes, and
/// broadcast to y.
void map_into(const char* op, int function, const Tensor& y,
              std::initializer_list<Argument> arguments);
/// Writes a function's results into a new tensor, which is laid out as the first argument of full
/// size is.
Tensor map(const char* op, int function, DType result, std::initializer_list<Argument> arguments);

template <class Result, class... Args>
constexpr DType result_of(Result (*)(Args...)) {
  return dtype_of<Result>;
}

template <class F, class... Args>
Tensor map(const char* op, const Args&... arguments) {
  return map(op, fn::id<F>, result_of(&F::apply), {Argument(arguments)...});
}

/// Whether nothing else refers to the memory of x, which it covers without repeating an element.
bool is_expendable(const Tensor& x);

/// F(dy, others...), for a gradient function that has no further use for dy. Usually nothing else
/// holds dy, and the result overwrites it: one large tensor fewer, where memory peaks. Under
/// `create_graph` the slope counts as a constant, which is right for a piecewise linear function.
template <class F, class... Args>
Tensor map_gradient(const char* op, const Tensor& dy, const Args&... others) {
  if (is_grad_enabled()) return dy * map<F>(op, 1, others...);
  if (!is_expendable(dy)) return map<F>(op, dy, others...);
  map_into(op, fn::id<F>, dy, {dy, Argument(others)...});
  return dy;
}

/// A saved tensor for a gradient function to overwrite: a copy, if the function may run again.
Tensor to_use_up(const Tensor& saved);

/// Copies, broadcasts and converts. The source and the target do not overlap.
void copy_into(const char* op, const Tensor& target, const Argument& source);

/// The derivative of a function, in ops that have gradients, from what its `Gradient` takes: the
/// argument or the result, and the constants. It is undefined for a piecewise linear function.
Tensor derivative(int function, const Tensor& saved, std::initializer_list<Scalar> constants);

/// F(x, constants...) with the gradient that F declares.
template <class F, class... Constants>
Tensor differentiable_map(const char* op, const Tensor& input, Constants... constants) {
  require_defined(op, input);
  const Tensor x = is_bf16(input) ? input : input.to(DType::float32);
  const Tensor y = map(op, fn::id<F>, x.dtype(), {Argument(x), Argument(constants)...});
  const bool narrows = std::derived_from<F, fn::NeedsRoughArguments> && saves_in_bf16(x);
  return with_differentiable_gradient(
      op, y, {x},
      [op,
       saved = F::kNeedsResult ? y
               : narrows       ? x.detach().to(DType::bfloat16)
                               : x,
       constants...](const Tensor& dy, InputGradients& dx) {
        const Tensor slope = !is_grad_enabled()
                                 ? Tensor()
                                 : derivative(fn::id<F>,
                                              F::kNeedsResult ? attached_result(dx, saved)
                                                              : attached_input(dx, 0, saved),
                                              {Scalar(constants)...});
        dx[0] = slope.defined() ? dy * slope
                                : map_gradient<typename F::Gradient>(op, dy, saved, constants...);
      });
}

/// An activation that an op could not fuse.
Tensor activate(const Tensor& x, Activation activation);

/// What the gradient of a fused activation needs of the result y.
class FusedActivation {
 public:
  FusedActivation(Activation activation, const Tensor& y)
      : result_(activation == Activation::none ? Tensor() : y) {}

  /// The gradient before the activation. It may overwrite dy.
  Tensor backward(const char* op, const Tensor& dy) const {
    return result_.defined() ? map_gradient<fn::Relu::Gradient>(op, dy, result_) : dy;
  }

 private:
  Tensor result_;
};

}  // namespace reprise::detail
