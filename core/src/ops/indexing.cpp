// Gather and scatter-reduce along one axis, and the ops that are built on them.
#include "reprise/core/ops/indexing.h"

#include "ops/wide_type.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/indexing.h"

namespace reprise {
namespace {

using detail::Combine;
using detail::fail;

Shape with_length(Shape shape, int axis, std::int64_t length) {
  shape[axis] = length;
  return shape;
}

/// An index along one axis: a vector that serves every other position, or one of full shape.
/// Gathering by it and scattering by it are each other's gradient.
struct Route {
  const char* op;
  int axis;
  Tensor index;

  Tensor fold(const Tensor& x) const { return detail::fold(x, axis, axis + 1); }

  /// The index as the kernels take it, for `many`: the side that has an element for each index.
  Tensor index_for(const Tensor& many) const {
    const Shape shape = fold(many).shape();
    if (index.rank() == 1) return detail::restride(index, shape, {0, index.strides()[0], 0});
    return reshape(index, shape);
  }

  std::int64_t count() const { return index.shape()[index.rank() == 1 ? 0 : axis]; }

  Tensor gather(const Tensor& x) const {
    const Tensor y =
        detail::allocate(op, with_length(x.shape(), axis, count()), x.dtype(), x.device());
    launch(op, detail::Gather{fold(y), fold(contiguous(x.detach())), index_for(y)});
    return with_differentiable_gradient(
        op, y, {x}, [*this, size = x.size(axis)](const Tensor& dy, InputGradients& dx) {
          dx[0] = sum(dy, size);
        });
  }

  /// Scatters `input` by the index, without a gradient.
  Tensor combine(const Tensor& input, std::int64_t size, Combine how) const {
    const Tensor x = detail::widened(input.detach());
    Tensor y = detail::allocate(op, with_length(x.shape(), axis, size), x.dtype(), x.device());
    launch(op, detail::Scatter{fold(y), fold(x), index_for(x), how});
    return y;
  }

  Tensor sum(const Tensor& x, std::int64_t size) const {
    return with_differentiable_gradient(
        op, combine(x, size, Combine::sum), {x},
        [*this](const Tensor& dy, InputGradients& dx) { dx[0] = gather(dy); });
  }

  /// How many elements of x go to each position, in a shape that broadcasts to the result.
  Tensor arrivals(const Tensor& x, std::int64_t size) const {
    Shape shape = x.shape();
    for (int i = 0; i < shape.size() && index.rank() == 1; ++i) shape[i] = i == axis ? shape[i] : 1;
    return combine(ones(shape, {.device = x.device()}), size, Combine::sum);
  }

  Tensor extreme(const Tensor& x, std::int64_t size, Combine how) const {
    const Tensor is_reached = arrivals(x, size) > 0;
    const Tensor y = where(is_reached, combine(x, size, how), 0);
    const auto gradient = [*this, x, y, is_reached, size](const Tensor& dy, InputGradients& dx) {
      const Tensor is_winner = (x == gather(y)).to(DType::float32);
      // Nothing gathers from an empty position, but a 0 / 0 there would stop a NanCheck.
      const Tensor winners = where(is_reached, combine(is_winner, size, Combine::sum), 1);
      dx[0] = is_winner * gather(dy / winners);
    };
    return with_differentiable_gradient(op, y, {x}, gradient);
  }
};

Route route(const char* op, const Tensor& x, int dim, const Tensor& index) {
  detail::require_defined(op, x, "the input");
  detail::require_indices(op, index);
  return {op, detail::to_axis(op, dim, x.shape()), index};
}

}  // namespace

Tensor gather(const Tensor& x, int dim, const Tensor& index) {
  const Route along = route("gather", x, dim, index);
  Tensor source = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (index.rank() != x.rank() || (axis != along.axis && index.size(axis) > x.size(axis))) {
      fail(
          "gather: an index of shape {} does not fit {}: it needs as many axes, and outside axis "
          "{} no greater sizes. For whole rows use index_select.",
          index.shape(), x.shape(), dim);
    }
    if (axis != along.axis && index.size(axis) < x.size(axis)) {
      source = slice(source, axis, 0, index.size(axis));
    }
  }
  return along.gather(source);
}

Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  const Route along = route("index_select", x, dim, index);
  if (index.rank() != 1) {
    fail("index_select: the index must be a vector, but has shape {}. Flatten it.", index.shape());
  }
  return along.gather(x);
}

Tensor scatter(const Tensor& x, int dim, const Tensor& index, std::int64_t size,
               Aggregate aggregate) {
  const Route along = route("scatter", x, dim, index);
  if (index.shape() != x.shape() && index.shape() != Shape{x.size(dim)}) {
    fail(
        "scatter: the index has shape {}, but for {} along axis {} it must have that shape or "
        "[{}].",
        index.shape(), x.shape(), dim, x.size(dim));
  }
  if (size < 0) fail("scatter: the size {} is negative.", size);
  switch (aggregate) {
    case Aggregate::sum: break;
    case Aggregate::mean: return along.sum(x, size) / clamp_min(along.arrivals(x, size), 1);
    case Aggregate::min: return along.extreme(x, size, Combine::min).to(x.dtype());
    case Aggregate::max: return along.extreme(x, size, Combine::max).to(x.dtype());
  }
  return along.sum(x, size);
}

Tensor one_hot(const Tensor& index, std::int64_t classes) {
  detail::require_indices("one_hot", index);
  if (classes < 0) fail("one_hot: the number of classes {} is negative.", classes);
  const Route along{"one_hot", index.rank(), unsqueeze(index, -1)};
  return along.combine(ones(along.index.shape(), {.device = index.device()}), classes,
                       Combine::sum);
}

}  // namespace reprise
