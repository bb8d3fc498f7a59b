// Segment reductions, gathers and the segment softmax, with their gradients.
#include "grouping.h"

#include "layer_support.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/view.h"

namespace reprise::detail {

Tensor SegmentLists::allocate_rows(const char* op, std::int64_t width) const {
  return allocate(op, {offsets.numel() - 1, width}, DType::float32, offsets.device());
}

Tensor SegmentLists::reduce(const char* op, const Tensor& x, Combine combine,
                            const Tensor& weights) const {
  Tensor y = allocate_rows(op, x.size(1));
  launch(op, SegmentReduce{y, view(), plain(x), plain(weights), combine});
  return y;
}

Tensor SegmentLists::matches(const char* op, const Tensor& own, const Tensor& others,
                             const Tensor& shares) const {
  Tensor y = allocate_rows(op, own.size(1));
  launch(op, SegmentMatches{y, view(), plain(own), plain(others), plain(shares)});
  return y;
}

Tensor SegmentLists::divide_by_counts(const Tensor& sums) const {
  return sums / unsqueeze(clamp_min(slice(offsets, 0, 1) - slice(offsets, 0, 0, -1), 1), 1);
}

Combine combine_for(Aggregate how) {
  if (how == Aggregate::min) return Combine::min;
  return how == Aggregate::max ? Combine::max : Combine::sum;
}

Tensor Grouping::reduce(const Tensor& x, Aggregate how) const {
  const Tensor y = members.reduce(op, x, combine_for(how));
  if (how == Aggregate::min || how == Aggregate::max) {
    return with_differentiable_gradient(
        op, y, {x}, [*this, x, y](const Tensor& dy, InputGradients& dx) {
          dx[0] = where(x == spread(y), spread(dy / clamp_min(members.matches(op, y, x), 1)), 0);
        });
  }
  const Tensor sums = with_differentiable_gradient(
      op, y, {x}, [*this](const Tensor& dy, InputGradients& dx) { dx[0] = spread(dy); });
  return how == Aggregate::mean ? members.divide_by_counts(sums) : sums;
}

Tensor Grouping::spread(const Tensor& x) const {
  const Tensor groups = has_spare_group ? pad(x.detach(), {0, 0, 0, 1}) : x.detach();
  return with_differentiable_gradient(
      op, index_select(groups, 0, group_of), {x},
      [*this](const Tensor& dy, InputGradients& dx) { dx[0] = reduce(dy, Aggregate::sum); });
}

Tensor Grouping::softmax(const Tensor& scores) const {
  const Tensor powers = exp(scores.detach() - spread(members.reduce(op, scores, Combine::max)));
  const Tensor y = powers / spread(members.reduce(op, powers, Combine::sum));
  return with_differentiable_gradient(
      op, y, {scores}, [*this, y](const Tensor& dy, InputGradients& dx) {
        const Tensor result = attached_result(dx, y);
        dx[0] = result * (dy - spread(reduce(result * dy, Aggregate::sum)));
      });
}

}  // namespace reprise::detail
