// Reductions and the prefix sum, with their gradients. Each folds x to [outer, reduced, inner].
#include "reprise/core/ops/reduce.h"

#include <algorithm>

#include "ops/wide_type.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/one_pass.h"
#include "reprise/kernels/detail/reduce.h"

namespace reprise {
namespace {

using detail::fail;

/// Which axes an op reduces, and the shapes that follow.
struct Axes {
  Axes(const char* name, const Tensor& x, const Dims& dims, bool keepdim)
      : op(name), kept(x.shape()) {
    detail::require_defined(op, x);
    bool is_reduced[kMaxRank] = {};
    for (const std::int64_t dim : dims) {
      if (std::exchange(is_reduced[detail::to_axis(op, dim, x.shape())], true)) {
        fail("{}: the axes {} name one axis of {} twice.", op, dims, x.shape());
      }
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (dims.empty() || is_reduced[axis]) {
        reduced.push_back(axis);
        count *= std::exchange(kept[axis], 1);
      } else {
        others.push_back(axis);
        result.push_back(x.shape()[axis]);
      }
    }
    if (keepdim) result = kept;
  }

  /// x as a contiguous [outer, count, inner], through ops that autograd sees. Reduced axes that are
  /// not neighbours are moved to the end.
  Tensor fold(const Tensor& x) const {
    if (are_neighbours()) {
      const Tensor wide = detail::widened(x);
      return reshape(wide, detail::fold(wide, first(), first() + reduced.size()).shape());
    }
    Dims order = others;
    for (const std::int64_t axis : reduced) order.push_back(axis);
    return reshape(detail::widened(permute(x, order)), {kept.product(), count, 1});
  }

  /// x as a contiguous [outer, count, inner], outside autograd.
  Tensor fold_plain(const Tensor& x) const {
    const bool is_ready = are_neighbours() && x.dtype() == DType::float32 && x.is_contiguous();
    return is_ready ? detail::fold(x, first(), first() + reduced.size()) : fold(x.detach());
  }

  int first() const { return reduced.empty() ? 0 : static_cast<int>(reduced[0]); }
  bool are_neighbours() const {
    return reduced.empty() || reduced.back() - first() + 1 == reduced.size();
  }

  const char* op;
  Dims reduced, others;
  Shape kept;  ///< With 1 for each reduced axis.
  Shape result;
  std::int64_t count = 1;
};

/// x with its axes in the order of memory, so that a kernel reads it where it lies.
struct InMemoryOrder {
  InMemoryOrder(const Axes& given, const Tensor& input)
      : order(detail::memory_order(input)), x(permute(input, order)), result(given.result) {
    const Dims places = detail::inverse_of(order);
    for (const std::int64_t axis : given.reduced) reduced.push_back(places[axis]);
  }

  /// Whether x is contiguous in another order than its own.
  static bool helps(const Tensor& x) {
    return !x.is_contiguous() && detail::dense_strides(x) == x.strides();
  }

  /// A result that kept its reduced axes, as the caller expects it.
  Tensor restore(const Tensor& y) const {
    return contiguous(reshape(permute(y, detail::inverse_of(order)), result));
  }

  Dims order;
  Tensor x;
  Shape result;
  Dims reduced;
};

/// A sum outside autograd.
Tensor total_of(const Axes& axes, const Tensor& x, float divisor) {
  if (InMemoryOrder::helps(x)) {
    const InMemoryOrder view(axes, x.detach());
    return view.restore(total_of(Axes(axes.op, view.x, view.reduced, true), view.x, divisor));
  }
  if (!axes.are_neighbours() && x.is_contiguous()) {  // The last run of neighbours goes first.
    Dims run;
    Dims rest = axes.reduced;
    do {
      run.push_back(rest.back());
      rest.erase(rest.size() - 1);
    } while (rest.back() + 1 == run.back());
    const Tensor partial = total_of(Axes(axes.op, x, run, true), x, 1);
    return reshape(total_of(Axes(axes.op, partial, rest, true), partial, divisor), axes.result);
  }
  const Tensor folded = axes.fold_plain(x);
  Tensor y = detail::allocate(axes.op, axes.result, folded.dtype(), x.device());
  launch(axes.op, detail::Sum{.y = y, .x = folded, .divisor = divisor});
  return y;
}

Tensor sum_over(const Axes& axes, const Tensor& x, float divisor) {
  return with_differentiable_gradient(
      axes.op, total_of(axes, x, divisor), std::span(&x, 1),
      [divisor, kept = axes.kept, shape = x.shape()](const Tensor& dy, InputGradients& dx) {
        dx[0] = expand(reshape(divisor == 1 ? dy : dy / divisor, kept), shape);
      });
}

Tensor mean_over(const Axes& axes, const Tensor& x, std::int64_t correction = 0) {
  const auto divisor = static_cast<float>(std::max<std::int64_t>(axes.count - correction, 0));
  return sum_over(axes, x.to(DType::float32), divisor);
}

Tensor variance(const char* op, const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  // Two passes: the mean of squares less the square of the mean cancels badly.
  const Axes axes(op, x, dims, options.keepdim), centres(op, x, dims, true);
  const Tensor deviations = x.detach() - mean_over(centres, x.detach());
  const auto half =
      static_cast<double>(std::max<std::int64_t>(axes.count - options.correction, 0)) / 2;
  return with_differentiable_gradient(
      op, mean_over(axes, square(deviations), options.correction), {x},
      [=](const Tensor& dy, InputGradients& dx) {
        // The deviations sum to zero, so only a second derivative passes through their mean.
        const Tensor input =
            is_grad_enabled() ? detail::attached_input(dx, 0, deviations) : Tensor();
        dx[0] = (input.defined() ? input - mean_over(centres, input) : deviations) *
                reshape(dy / half, axes.kept);
      });
}

ValuesAndIndices extremum(const Axes& axes, const Tensor& x, bool largest) {
  if (axes.count == 0) {
    fail("{}: the axes {} of {} have no elements to choose from.", axes.op, axes.reduced,
         x.shape());
  }
  // An index over several axes counts in their own order.
  if (axes.reduced.size() == 1 && InMemoryOrder::helps(x)) {
    const InMemoryOrder view(axes, x);
    const auto [values, indices] =
        extremum(Axes(axes.op, view.x, view.reduced, true), view.x, largest);
    return {view.restore(values), view.restore(indices)};
  }
  const Tensor folded = axes.fold(x);
  const Shape shape{folded.size(0), 1, folded.size(2)};
  const Tensor values = detail::allocate(axes.op, shape, folded.dtype(), x.device());
  const Tensor indices = detail::allocate(axes.op, shape, DType::int64, x.device());
  launch(axes.op, detail::Extremum{values, indices, folded, largest});
  const Tensor winners = with_differentiable_gradient(
      axes.op, values, {folded},
      [indices, count = axes.count](const Tensor& dy, InputGradients& dx) {
        dx[0] = scatter(dy, 1, indices, count);
      });
  return {reshape(winners.to(x.dtype()), axes.result), reshape(indices, axes.result)};
}

Tensor extremum_with_shared_ties(const Axes& axes, const Tensor& x, bool largest) {
  const Tensor y = extremum(axes, x.detach(), largest).values;
  return with_differentiable_gradient(
      axes.op, y, {x}, [axes, x, y](const Tensor& dy, InputGradients& dx) {
        const Tensor is_winner = (x == reshape(y, axes.kept)).to(DType::float32);
        dx[0] =
            is_winner * (reshape(dy, axes.kept) / sum(is_winner, axes.reduced, {.keepdim = true}));
      });
}

/// The product or the sum of squares in one pass, outside autograd. It is undefined where the
/// kernel does not serve, or where one running total would round too much.
Tensor accumulated(const Axes& axes, const Tensor& x, bool multiplies) {
  constexpr std::int64_t kLongestColumn = 1 << 12, kLongestRow = 1 << 15;
  if (!x.device().is_cpu() || x.dtype() != DType::float32 || x.numel() == 0) return {};
  if (InMemoryOrder::helps(x)) {
    const InMemoryOrder view(axes, x.detach());
    const Tensor y = accumulated(Axes(axes.op, view.x, view.reduced, true), view.x, multiplies);
    return y.defined() ? view.restore(y) : y;
  }
  const bool is_row = axes.others.empty() || axes.others.back() < axes.first();
  if (!axes.are_neighbours() ||
      (!multiplies && axes.count > (is_row ? kLongestRow : kLongestColumn)))
    return {};
  const Tensor folded = axes.fold_plain(x);
  Tensor y = detail::allocate(axes.op, axes.result, DType::float32, x.device());
  launch(axes.op, detail::Accumulate{y, folded, multiplies});
  return y;
}

/// A tree of products has exact gradients at zeros, which dividing the result by x has not.
Tensor tree_product(const Axes& axes, const Tensor& x) {
  Tensor y = axes.fold(x), odd;
  if (axes.count == 0) return reshape(sum(y, 1) + 1, axes.result);
  while (y.size(1) > 1) {
    const std::int64_t half = y.size(1) / 2;
    const std::vector<Tensor> parts = split_with_sizes(y, {half, half, y.size(1) % 2}, 1);
    if (parts[2].size(1) == 1) odd = odd.defined() ? odd * parts[2] : parts[2];
    y = parts[0] * parts[1];
  }
  return reshape(odd.defined() ? y * odd : clone(y), axes.result);
}

Tensor count_true(const Axes& axes, const Tensor& x) {
  return sum_over(axes, x.to(DType::boolean), 1);
}

Tensor scan(const Tensor& input, int axis, bool reverse) {
  const Tensor x = detail::widened(input.detach());
  const Tensor y = detail::allocate("cumsum", x.shape(), x.dtype(), x.device());
  launch("cumsum",
         detail::Scan{detail::fold(y, axis, axis + 1), detail::fold(x, axis, axis + 1), reverse});
  return with_differentiable_gradient(
      "cumsum", y, {input},
      [axis, reverse](const Tensor& dy, InputGradients& dx) { dx[0] = scan(dy, axis, !reverse); });
}

}  // namespace

Tensor detail::sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Dims dims;
  for (int axis = 0, own = shape.size() - x.rank(); axis < x.rank(); ++axis, ++own) {
    if (own < 0 || shape[own] != x.shape()[axis]) dims.push_back(axis);
  }
  if (x.numel() == shape.product() && x.numel() > 0) return reshape(x, shape);
  Tensor total = sum(x, dims);
  if (total.shape() != shape) total = reshape(total, shape);
  return total;
}

Tensor detail::sum_of_squares(const char* op, const Tensor& x, const Dims& dims, bool keepdim) {
  const Axes axes(op, x, dims, keepdim);
  const Tensor y = accumulated(axes, x, false);
  if (!y.defined()) return sum_over(axes, square(x), 1);
  return with_differentiable_gradient(op, y, {x},
                                      [x, kept = axes.kept](const Tensor& dy, InputGradients& dx) {
                                        dx[0] = x * reshape(2 * dy, kept);
                                      });
}

Tensor sum(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return sum_over(Axes("sum", x, dims, options.keepdim), x, 1);
}

Tensor mean(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return mean_over(Axes("mean", x, dims, options.keepdim), x);
}

Tensor any(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return count_true(Axes("any", x, dims, options.keepdim), x) > 0;
}

Tensor all(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const Axes axes("all", x, dims, options.keepdim);
  return count_true(axes, x) == axes.count;
}

Tensor prod(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const Axes axes("prod", x, dims, options.keepdim);
  const Tensor y = detail::needs_gradient(std::span(&x, 1)) ? Tensor() : accumulated(axes, x, true);
  return y.defined() ? y : tree_product(axes, x);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const Axes axes("logsumexp", x, dims, true);
  const Tensor floats = x.to(DType::float32);
  Tensor peak = axes.count > 0 ? amax(floats.detach(), dims, {.keepdim = true})
                               : sum_over(axes, floats.detach(), 1);
  peak = where(isfinite(peak), peak, 0);
  const Tensor y = log(sum_over(axes, exp(floats - peak), 1)) + peak;
  return reshape(y, Axes(axes.op, x, dims, options.keepdim).result);
}

Tensor var(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return variance("var", x, dims, options);
}

Tensor stddev(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return detail::differentiable_map<detail::fn::Root>("stddev",
                                                      variance("stddev", x, dims, options));
}

Tensor max(const Tensor& x) {
  return extremum_with_shared_ties(Axes("max", x, {}, false), x, true);
}
Tensor min(const Tensor& x) {
  return extremum_with_shared_ties(Axes("min", x, {}, false), x, false);
}

ValuesAndIndices max(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extremum(Axes("max", x, dims, options.keepdim), x, true);
}

ValuesAndIndices min(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extremum(Axes("min", x, dims, options.keepdim), x, false);
}

Tensor amax(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extremum_with_shared_ties(Axes("amax", x, dims, options.keepdim), x, true);
}

Tensor amin(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extremum_with_shared_ties(Axes("amin", x, dims, options.keepdim), x, false);
}

Tensor argmax(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extremum(Axes("argmax", x, dims, options.keepdim), x.detach(), true).indices;
}

Tensor argmin(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extremum(Axes("argmin", x, dims, options.keepdim), x.detach(), false).indices;
}

Tensor cumsum(const Tensor& x, int dim) {
  detail::require_defined("cumsum", x);
  return scan(x, detail::to_axis("cumsum", dim, x.shape()), false);
}

}  // namespace reprise
