// clone, assign, cat, stack and pad, all built on one strided copy.
#include "reprise/core/ops/copy.h"

#include <algorithm>
#include <functional>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/detail/resample.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/recompute.h"
#include "tensor/allocator.h"
#include "tensor/context.h"

namespace reprise {
namespace {

using detail::copy_into;
using detail::fail;
using detail::require_defined;

const detail::Storage* memory_of(const Tensor& x) {
  const detail::Storage* storage = detail::TensorAccess::storage(x);
  return storage->owner.get() != nullptr ? storage->owner.get() : storage;
}

/// A user may wrap the same memory twice, so for wrapped memory the addresses decide.
bool may_overlap(const Tensor& x, const Tensor& y) {
  const detail::Storage* a = memory_of(x);
  const detail::Storage* b = memory_of(y);
  if (!is_adopted(*a) || !is_adopted(*b)) return a == b;
  return std::less()(a->data, b->data + b->bytes) && std::less()(b->data, a->data + a->bytes);
}

/// If `target` is an op's result, or a view of one, that op's gradient no longer describes it.
void note_overwritten(const Tensor& target) {
  detail::Node* node = detail::TensorAccess::node(target).get();
  while (node != nullptr && node->is_view) node = node->inputs[0].node.get();
  if (node != nullptr && !node->is_leaf() && is_grad_enabled()) node->is_overwritten = true;
}

/// A new tensor whose axes lie in memory as those of all the `models` do, if they agree.
Tensor allocate_like(const char* op, std::span<const Tensor> models, const Shape& shape,
                     DType dtype) {
  Tensor y = detail::allocate(op, shape, dtype, models[0].device());
  if (models[0].is_contiguous()) return y;
  const Dims order = detail::memory_order(models[0]);
  const auto agrees = [&](const Tensor& x) { return detail::memory_order(x) == order; };
  return std::ranges::all_of(models, agrees)
             ? detail::restride(y, shape, detail::strides_in_order(shape, order))
             : y;
}

Tensor join(const char* op, const std::vector<Tensor>& parts, int axis, bool keeps_layout) {
  Shape shape = parts[0].shape();
  shape[axis] = 0;
  DType dtype = parts[0].dtype();
  std::vector<std::int64_t> sizes;
  for (const Tensor& part : parts) {
    Shape others = part.shape();
    if (others.size() == shape.size()) others[axis] = shape[axis];
    if (others != shape) {
      fail("{}: cannot join {} and {} along axis {}: their other sizes must be equal.", op,
           parts[0].shape(), part.shape(), axis);
    }
    sizes.push_back(part.shape()[axis]);
    shape[axis] += sizes.back();
    dtype = promoted(dtype, part.dtype());
  }
  const Tensor y = keeps_layout ? allocate_like(op, parts, shape, dtype)
                                : detail::allocate(op, shape, dtype, parts[0].device());
  const std::vector<Tensor> places = split_with_sizes(y, sizes, axis);
  for (std::size_t i = 0; i < parts.size(); ++i) copy_into(op, places[i], parts[i]);
  return with_differentiable_gradient(
      op, y, parts, [axis, sizes](const Tensor& dy, InputGradients& dx) {
        const std::vector<Tensor> pieces = split_with_sizes(dy, sizes, axis);
        for (std::size_t i = 0; i < pieces.size(); ++i) dx[i] = pieces[i];
      });
}

void require_parts(const char* op, const std::vector<Tensor>& parts) {
  if (parts.empty()) fail("{}: the list of tensors is empty, so the result has no shape.", op);
  for (const Tensor& part : parts) require_defined(op, part);
}

Shape padded_shape(const Tensor& x, const Dims& amounts) {
  require_defined("pad", x);
  if (amounts.size() % 2 != 0 || amounts.size() / 2 > x.rank()) {
    fail("pad: the amounts {} must be pairs, at most one for each axis of {}.", amounts, x.shape());
  }
  Shape shape = x.shape();
  for (int i = 0; i < amounts.size(); ++i) {
    if (amounts[i] < 0) fail("pad: the amounts {} cannot be negative. Crop with slice.", amounts);
    shape[x.rank() - 1 - i / 2] += amounts[i];
  }
  return shape;
}

/// The part of `padded` that is not padding.
Tensor interior(Tensor padded, const Dims& amounts) {
  for (int i = 0; i < amounts.size(); i += 2) {
    const int dim = -1 - i / 2;
    padded = slice(padded, dim, amounts[i], padded.size(dim) - amounts[i + 1]);
  }
  return padded;
}

}  // namespace

Tensor clone(const Tensor& x) {
  require_defined("clone", x);
  const Tensor y = detail::allocate("copy", x.shape(), x.dtype(), x.device());
  copy_into("copy", y, x);
  return with_differentiable_gradient("copy", y, {x},
                                      [](const Tensor& dy, InputGradients& dx) { dx[0] = dy; });
}

Tensor contiguous(const Tensor& x) {
  require_defined("contiguous", x);
  return x.is_contiguous() ? x : clone(x);
}

void assign(const Tensor& target, const Operand& source) {
  require_defined("assign", target, "the target");
  detail::require_writable("assign", target);
  if (detail::is_recomputing() &&
      memory_of(target)->created < detail::context.backward_node->tick) {
    fail(
        "assign: a checkpoint's block writes to a tensor of shape {} from outside, so its second "
        "run would write twice. Move the write out of the block.",
        target.shape());
  }
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (target.shape()[axis] <= 1 || target.strides()[axis] != 0) continue;
    fail(
        "assign: the target of shape {} is broadcast along axis {}, so its elements share memory. "
        "Assign to a clone of it.",
        target.shape(), axis);
  }
  if (!source.is_tensor()) {
    copy_into("assign", target, source);
    return note_overwritten(target);
  }
  const Tensor& x = source.tensor();
  require_defined("assign", x, "the source");
  if (!detail::broadcasts_to(x.shape(), target.shape())) {
    fail("assign: cannot broadcast the source {} to the target {}.", x.shape(), target.shape());
  }
  if (detail::needs_gradient({&x, 1})) {
    fail(
        "assign: the source of shape {} needs a gradient, which assign would drop. To keep it, "
        "build the result with stack, cat, where or slice_scatter. To store the values alone, as "
        "in an update by "
        "hand, pass source.detach() or assign under NoGrad.",
        x.shape());
  }
  copy_into("assign", target, may_overlap(x, target) ? clone(x.detach()) : x);
  note_overwritten(target);
}

void assign(const Parameter& target, const Operand& source) {
  const detail::Weight stored(target);
  const detail::Cell* cell = detail::TensorAccess::cell(target).get();
  if (cell == nullptr || form_of(*cell) == nullptr) return assign(stored.values, source);
  const Tensor whole = detail::allocate("assign", stored.shape, DType::float32, target.device());
  assign(whole, source);
  store_in_form("assign", *cell, whole);
}

Tensor cat(const std::vector<Tensor>& parts, int dim) {
  require_parts("cat", parts);
  return join("cat", parts, detail::to_axis("cat", dim, parts[0].shape()), /*keeps_layout=*/true);
}

Tensor stack(const std::vector<Tensor>& parts, int dim) {
  require_parts("stack", parts);
  const int axis = detail::to_axis("stack", dim, parts[0].shape(), 1);
  std::vector<Tensor> layers;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail("stack: cannot stack {} and {}: all shapes must be equal.", parts[0].shape(),
           part.shape());
    }
    layers.push_back(unsqueeze(part, axis));
  }
  return join("stack", layers, axis, /*keeps_layout=*/false);
}

Tensor pad(const Tensor& x, const Dims& amounts, PadMode mode) {
  const Shape shape = padded_shape(x, amounts);
  std::vector<detail::Taps> axes;
  for (int i = 0; i < amounts.size(); i += 2) {
    const int axis = x.rank() - 1 - i / 2;
    const std::int64_t length = x.size(axis);
    if (amounts[i] == 0 && amounts[i + 1] == 0) continue;
    if (length <= (mode == PadMode::reflect ? std::max(amounts[i], amounts[i + 1]) : 0)) {
      fail("pad: axis {} of {} is too short to give {} and {} more elements in this mode.", axis,
           x.shape(), amounts[i], amounts[i + 1]);
    }
    axes.push_back(detail::Taps::picking(axis, length, shape[axis], [&](std::int64_t place) {
      const std::int64_t at = place - amounts[i];
      if (mode == PadMode::reflect) return length - 1 - std::abs(length - 1 - std::abs(at));
      if (mode == PadMode::replicate) return std::clamp<std::int64_t>(at, 0, length - 1);
      return (at % length + length) % length;
    }));
  }
  return detail::rearrange("pad", x, std::move(axes));
}

Tensor pad(const Tensor& x, const Dims& amounts, Scalar value) {
  const Tensor y = allocate_like("pad", {&x, 1}, padded_shape(x, amounts), x.dtype());
  copy_into("pad", y, value);
  copy_into("pad", interior(y, amounts), x);
  return with_differentiable_gradient(
      "pad", y, {x},
      [amounts](const Tensor& dy, InputGradients& dx) { dx[0] = interior(dy, amounts); });
}

}  // namespace reprise
