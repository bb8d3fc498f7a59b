// Writing a slice or some rows out of place: a copy, and then a write into it.
#include "reprise/core/ops/overwrite.h"

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/kernels/detail/indexing.h"

namespace reprise {
namespace {

/// Returns the axis.
int check_rows_of(const char* op, const Tensor& x, int dim, const Tensor& index,
                  const Tensor& source) {
  detail::require_defined(op, x, "the input");
  detail::require_indices(op, index);
  detail::require_shape(op, index, index.numel(), "the index");
  const int axis = detail::to_axis(op, dim, x.shape());
  Shape shape = x.shape();
  shape[axis] = index.numel();
  detail::require_shape(op, source, shape, "the source");
  return axis;
}

Tensor zero_beside(const Tensor& x) { return zeros({}, {.device = x.device()}); }

/// `kept` marks the last occurrence of each index.
Tensor put_rows(const Tensor& x, int axis, const Tensor& index, const Tensor& kept,
                const Tensor& source) {
  constexpr const char* kOp = "index_copy";
  const Tensor y = clone(x.detach());
  launch(kOp, detail::Put{detail::fold(y, axis, axis + 1),
                          detail::fold(contiguous(source.detach().to(x.dtype())), axis, axis + 1),
                          index, kept});
  return with_differentiable_gradient(
      kOp, y, {x, source}, [=, shape = source.shape()](const Tensor& dy, InputGradients& dx) {
        if (dx.wanted(0)) dx[0] = put_rows(dy, axis, index, kept, expand(zero_beside(dy), shape));
        if (!dx.wanted(1)) return;
        Shape along{kept.numel()};
        while (along.size() < dy.rank() - axis) along.push_back(1);
        dx[1] = where(reshape(kept, along), index_select(dy, axis, index), 0);
      });
}

}  // namespace

Tensor slice_scatter(const Tensor& x, const Tensor& source, int dim, std::int64_t start,
                     std::int64_t end, std::int64_t step) {
  constexpr const char* kOp = "slice_scatter";
  detail::require_defined(kOp, x, "the input");
  detail::require_defined(kOp, source, "the source");
  const Tensor y =
      detail::allocate(kOp, x.shape(), detail::dense_strides(x), x.dtype(), x.device());
  const Tensor place = slice(y, dim, start, end, step);
  if (!detail::broadcasts_to(source.shape(), place.shape())) {
    detail::fail("{}: cannot broadcast the source {} to the slice {} of {}.", kOp, source.shape(),
                 place.shape(), x.shape());
  }
  detail::copy_into(kOp, y, x);
  detail::copy_into(kOp, place, source);
  return with_differentiable_gradient(
      kOp, y, {x, source}, [=](const Tensor& dy, InputGradients& dx) {
        if (dx.wanted(0)) dx[0] = slice_scatter(dy, zero_beside(dy), dim, start, end, step);
        dx[1] = slice(dy, dim, start, end, step);
      });
}

Tensor select_scatter(const Tensor& x, const Tensor& source, int dim, std::int64_t position) {
  const Shape place = select(x.detach(), dim, position).shape();
  detail::require_defined("select_scatter", source, "the source");
  if (position < 0) position += x.size(dim);
  return slice_scatter(x, unsqueeze(expand(source, place), dim), dim, position, position + 1);
}

Tensor index_copy(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  const int axis = check_rows_of("index_copy", x, dim, index, source);
  const Tensor places = contiguous(index);
  const Tensor turns = arange(index.numel(), {.device = x.device()});
  const Tensor lasts = detail::allocate("index_copy", x.size(axis), DType::int64, x.device());
  launch("index_copy", detail::Scatter{detail::fold(lasts, 0, 1), detail::fold(turns, 0, 1),
                                       detail::fold(places, 0, 1), detail::Combine::max});
  return put_rows(x, axis, places, index_select(lasts, 0, places) == turns, source);
}

Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  const int axis = check_rows_of("index_add", x, dim, index, source);
  return (x + scatter(source, axis, index, x.size(axis))).to(x.dtype());
}

}  // namespace reprise
