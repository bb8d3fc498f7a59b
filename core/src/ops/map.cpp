// Launches the element-wise kernel on broadcast operands. Copies and casts go through it too.
#include "reprise/core/detail/any_kernel.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/precision_support.h"
#include "tensor/allocator.h"
#include "tensor/context.h"

namespace reprise::detail {
namespace {

template <class T>
using ComputedAs = std::conditional_t<std::is_same_v<T, BFloat16>, float, T>;

}  // namespace

void map_into(const char* op, int function, const Tensor& y,
              std::initializer_list<Argument> arguments) {
  KernelOf<Elementwise> erased;  // Filled in place, since moving it costs as much as tracing it.
  Elementwise& kernel = erased.get();
  kernel.function = function;
  kernel.y = y;
  std::size_t place = 0;
  for (const Argument& argument : arguments) {
    if (const Tensor* x = argument.tensor) {
      kernel.x[place] = *x;
      kernel.x[place].shape = y.shape();
      kernel.x[place].strides = broadcast_strides(*x, y.shape());
    }
    kernel.constant[place++] = argument.number;
  }
  submit(op, erased);
}

Tensor map(const char* op, int function, DType result, std::initializer_list<Argument> arguments) {
  Shape shape;
  const Tensor* model = nullptr;
  for (const Argument& argument : arguments) {
    if (argument.tensor == nullptr) continue;
    require_defined(op, *argument.tensor);
    shape = broadcast_shapes(op, shape, argument.tensor->shape());
    if (model == nullptr || model->shape() != shape) model = argument.tensor;
  }
  if (model == nullptr) fail("{}: at least one operand must be a tensor.", op);
  Tensor y = model->shape() == shape
                 ? allocate(op, shape, dense_strides(*model), result, model->device())
                 : allocate(op, shape, result, model->device());
  map_into(op, function, y, arguments);
  return y;
}

bool is_expendable(const Tensor& x) {
  const Storage& storage = *TensorAccess::storage(x);
  // A recomputed node is younger than its gradient, and a write would seem to hit a saved tensor.
  if (context.backward_node != nullptr && storage.created < context.backward_node->tick)
    return false;
  // A placeholder is also held by its trace.
  return !context.creates_graph && storage.references == (is_computed(storage) ? 1 : 2) &&
         storage.owner.get() == nullptr && !is_adopted(storage) && dense_strides(x) == x.strides();
}

void copy_into(const char* op, const Tensor& target, const Argument& source) {
  const DType from = source.tensor != nullptr ? source.tensor->dtype() : target.dtype();
  const int cast = with_element_type(from, [&]<class From>(From) {
    return with_element_type(target.dtype(), []<class To>(To) {
      return fn::id<fn::Cast<ComputedAs<From>, ComputedAs<To>>>;
    });
  });
  map_into(op, cast, target, {source});
}

bool saves_in_bf16(const Tensor& x) {
  constexpr std::int64_t kLeastElements = 1 << 16;
  return x.numel() >= kLeastElements && x.dtype() == DType::float32 && needs_gradient({&x, 1}) &&
         !TensorAccess::is_state(x) && rounds_to_bf16(precision(), x.device());
}

}  // namespace reprise::detail
