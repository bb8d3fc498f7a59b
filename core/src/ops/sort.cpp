// sort, argsort and topk: a kernel finds the indices, and `gather` gives the values and gradient.
#include "reprise/core/ops/sort.h"

#include "ops/rows.h"
#include "ops/wide_type.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/sort.h"

namespace reprise {
namespace {

int sorted_axis(const char* op, const Tensor& x, int dim) {
  detail::require_defined(op, x);
  return detail::to_axis(op, dim, x.shape());
}

Tensor first_in_order(const char* op, const Tensor& x, int axis, std::int64_t k, bool descending) {
  const Tensor rows = detail::widened(transpose(x.detach(), axis, -1));
  Shape shape = rows.shape();
  shape.back() = k;
  const Tensor indices = detail::allocate(op, shape, DType::int64, x.device());
  launch(op, detail::Sort{detail::as_rows(indices), detail::as_rows(rows), descending});
  return transpose(indices, axis, -1);
}

}  // namespace

Tensor argsort(const Tensor& x, const SortOptions& options) {
  const int axis = sorted_axis("sort", x, options.dim);
  return first_in_order("sort", x, axis, x.size(axis), options.descending);
}

ValuesAndIndices sort(const Tensor& x, const SortOptions& options) {
  const Tensor indices = argsort(x, options);
  return {gather(x, options.dim, indices), indices};
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, const TopkOptions& options) {
  const int axis = sorted_axis("topk", x, options.dim);
  if (k < 0 || k > x.size(axis)) {
    detail::fail("topk: cannot take {} from axis {} of {}: k must be from 0 to {}.", k, options.dim,
                 x.shape(), x.size(axis));
  }
  const Tensor indices = first_in_order("topk", x, axis, k, options.largest);
  return {gather(x, axis, indices), indices};
}

}  // namespace reprise
