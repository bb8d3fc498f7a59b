// View ops, which change only shape, strides and offset, and their gradients.
#include "reprise/core/ops/view.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "tensor/extent.h"

namespace reprise {
namespace {

using detail::fail;
using detail::require_defined;
using detail::restride;
using detail::to_axis;

/// Strides that show x as `shape`, if there are any. Neighbouring axes of x that step evenly form a
/// run, and each new axis must fall within one run.
std::optional<Strides> strides_for_view(const Tensor& x, const Shape& shape) {
  if (x.is_contiguous()) return detail::contiguous_strides(shape);
  Strides strides = shape;
  int old_axis = x.rank() - 1;
  std::int64_t left = 1;    // What the current run has yet to give.
  std::int64_t stride = 1;  // The stride of the run's next axis.
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; --old_axis) {
      if (x.shape()[old_axis] == 1) continue;
      if (left == 1) stride = x.strides()[old_axis];
      if (x.strides()[old_axis] != stride * left) return std::nullopt;
      left *= x.shape()[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

Shape infer_size(const Tensor& x, Shape shape) {
  const Shape asked = shape;
  std::int64_t* open = nullptr;
  std::int64_t known = 1;
  for (std::int64_t& size : shape) {
    if (size == -1 && open == nullptr) {
      open = &size;
    } else if (size < 0 || __builtin_mul_overflow(known, size, &known)) {
      fail("reshape: {} is not a shape: one size may be -1, and no other negative.", asked);
    }
  }
  if (open != nullptr && known > 0) *open = x.numel() / known;
  if (open != nullptr && known == 0) {
    fail("reshape: the -1 in {} could be any size, since another size is 0.", asked);
  }
  if (shape.product() != x.numel()) {
    fail("reshape: cannot reshape {} to {}: it has {} elements.", x.shape(), asked, x.numel());
  }
  return shape;
}

Tensor narrow(const Tensor& x, int axis, std::int64_t start, std::int64_t length,
              std::int64_t step = 1) {
  Shape shape = x.shape();
  Strides strides = x.strides();
  shape[axis] = length;
  if (length > 1) strides[axis] *= step;
  return restride(x, shape, strides, start * x.strides()[axis]);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  require_defined("reshape", x);
  const Shape target = infer_size(x, shape);
  if (target == x.shape()) return x;
  const std::optional<Strides> strides = strides_for_view(x, target);
  Tensor y = strides ? restride(x, target, *strides)
                     : restride(clone(x.detach()), target, detail::contiguous_strides(target));
  return with_differentiable_gradient("reshape", std::move(y), std::span(&x, 1),
                                      [original = x.shape()](const Tensor& dy, InputGradients& dx) {
                                        dx[0] = reshape(dy, original);
                                      });
}

Tensor flatten(const Tensor& x, int start_dim, int end_dim) {
  require_defined("flatten", x);
  if (x.rank() == 0) return reshape(x, 1);
  const int first = to_axis("flatten", start_dim, x.shape());
  const int last = to_axis("flatten", end_dim, x.shape());
  if (first > last)
    fail("flatten: the axis {} comes after {} in {}.", start_dim, end_dim, x.shape());
  Shape shape = x.shape();
  for (int axis = last; axis > first; --axis) {
    shape[axis - 1] *= shape[axis];
    shape.erase(axis);
  }
  return reshape(x, shape);
}

Tensor permute(const Tensor& x, const Dims& order) {
  require_defined("permute", x);
  Shape shape = x.shape();
  Strides strides = x.strides();
  Dims inverse = x.shape();
  std::fill(inverse.begin(), inverse.end(), -1);
  for (int i = 0; i < order.size() && order.size() == x.rank(); ++i) {
    const int axis = to_axis("permute", order[i], x.shape());
    shape[i] = x.shape()[axis];
    strides[i] = x.strides()[axis];
    inverse[axis] = i;
  }
  if (order.size() != x.rank() || std::count(inverse.begin(), inverse.end(), -1) > 0) {
    fail("permute: the order {} must name each axis of {} once.", order, x.shape());
  }
  return with_differentiable_gradient(
      "permute", restride(x, shape, strides), std::span(&x, 1),
      [inverse](const Tensor& dy, InputGradients& dx) { dx[0] = permute(dy, inverse); });
}

Tensor transpose(const Tensor& x, int dim0, int dim1) {
  require_defined("transpose", x);
  Dims order = x.shape();
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[to_axis("transpose", dim0, x.shape())],
            order[to_axis("transpose", dim1, x.shape())]);
  return permute(x, order);
}

Tensor squeeze(const Tensor& x, int dim) {
  require_defined("squeeze", x);
  Shape shape = x.shape();
  const int axis = to_axis("squeeze", dim, shape);
  if (shape[axis] != 1) fail("squeeze: the axis {} of {} does not have length 1.", dim, shape);
  shape.erase(axis);
  return reshape(x, shape);
}

Tensor unsqueeze(const Tensor& x, int dim) {
  require_defined("unsqueeze", x);
  Shape shape = x.shape();
  shape.insert(to_axis("unsqueeze", dim, shape, 1), 1);
  return reshape(x, shape);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  require_defined("expand", x);
  Shape target = shape;
  for (int axis = 0, own = x.rank() - shape.size(); axis < shape.size(); ++axis, ++own) {
    if (target[axis] == -1 && own >= 0) target[axis] = x.shape()[own];
  }
  const bool is_shape =
      std::all_of(target.begin(), target.end(), [](auto size) { return size >= 0; });
  if (!is_shape || !detail::broadcasts_to(x.shape(), target)) {
    fail("expand: cannot expand {} to {}: only an axis of length 1 can grow.", x.shape(), shape);
  }
  if (!detail::is_valid_shape(target)) {
    fail("expand: cannot expand {} to {}: that has 2^60 elements or more.", x.shape(), shape);
  }
  return with_differentiable_gradient(
      "expand", restride(x, target, detail::broadcast_strides(x, target)), {x},
      [](const Tensor& dy, InputGradients& dx) { dx[0] = dy; });
}

Tensor slice(const Tensor& x, int dim, std::int64_t start, std::int64_t end, std::int64_t step) {
  require_defined("slice", x);
  const int axis = to_axis("slice", dim, x.shape());
  if (step < 1) fail("slice: the step is {}, but must be positive. Reverse with flip.", step);
  const std::int64_t size = x.shape()[axis];
  const auto bounded = [&](std::int64_t i) {
    return std::clamp<std::int64_t>(i < 0 ? i + size : i, 0, size);
  };
  start = bounded(start);
  end = bounded(end);
  const std::int64_t length = end > start ? (end - start - 1) / step + 1 : 0;
  return with_differentiable_gradient(
      "slice", narrow(x, axis, start, length, step), {x},
      [=, shape = x.shape()](const Tensor& dy, InputGradients& dx) {
        const Tensor whole = zeros(shape, {.device = dy.device()});
        detail::copy_into("slice", narrow(whole, axis, start, length, step), dy);
        dx[0] = detail::with_adjoint(
            "slice", whole, dy, [=](const Tensor& g) { return slice(g, axis, start, end, step); });
      });
}

Tensor select(const Tensor& x, int dim, std::int64_t position) {
  require_defined("select", x);
  const std::int64_t size = x.shape()[to_axis("select", dim, x.shape())];
  if (position < -size || position >= size) {
    fail("select: the position {} is out of range for axis {} of {}.", position, dim, x.shape());
  }
  if (position < 0) position += size;
  return squeeze(slice(x, dim, position, position + 1), dim);
}

std::vector<Tensor> split(const Tensor& x, std::int64_t size, int dim) {
  require_defined("split", x);
  const std::int64_t length = x.shape()[to_axis("split", dim, x.shape())];
  if (size < 1) fail("split: the size of a piece is {}, but must be at least 1.", size);
  std::vector<std::int64_t> sizes(length / size, size);
  if (length % size != 0 || length == 0) sizes.push_back(length % size);
  return split_with_sizes(x, sizes, dim);
}

std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                     int dim) {
  require_defined("split", x);
  const int axis = to_axis("split", dim, x.shape());
  std::vector<Tensor> pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail("split: the size {} is negative.", size);
    pieces.push_back(narrow(x, axis, start, size));
    start += size;
  }
  if (start != x.shape()[axis]) {
    fail("split: the sizes add up to {}, but axis {} of {} has length {}.", start, dim, x.shape(),
         x.shape()[axis]);
  }
  // One node for all the pieces: as separate slices, each would fill a whole gradient with zeros.
  const auto join = [axis, sizes, shape = x.shape(), device = x.device()](
                        std::span<const Tensor> dy, InputGradients& dx) {
    dx[0] = empty(shape, {.device = device});
    std::int64_t position = 0;
    for (std::size_t i = 0; i < sizes.size(); position += sizes[i++]) {
      detail::copy_into("split", narrow(dx[0], axis, position, sizes[i]),
                        dy[i].defined() ? detail::Argument(dy[i]) : detail::Argument(0));
    }
    dx[0] =
        with_differentiable_gradient("split", dx[0], dy, [=](const Tensor& g, InputGradients& d) {
          const std::vector<Tensor> parts = split_with_sizes(g, sizes, axis);
          for (std::size_t i = 0; i < parts.size(); ++i) d[i] = parts[i];
        });
  };
  return with_differentiable_gradient("split", std::move(pieces), {x}, join);
}

}  // namespace reprise
