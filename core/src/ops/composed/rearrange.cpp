// flip, roll, repeat, tril and triu, from views, copies and resampling.
#include "reprise/core/ops/rearrange.h"

#include <algorithm>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/resample.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/one_pass.h"

namespace reprise {
namespace {

using detail::fail;

bool has_one_pass(const Tensor& x) {
  return x.device().is_cpu() && x.dtype() == DType::float32 && x.numel() > 0;
}

Tensor reversed(const Tensor& x, int axis) {
  if (!has_one_pass(x)) {
    const std::int64_t length = x.size(axis);
    const auto mirrored = [=](std::int64_t i) { return length - 1 - i; };
    return detail::rearrange("flip", x, {detail::Taps::picking(axis, length, length, mirrored)});
  }
  const Dims order = detail::memory_order(x), places = detail::inverse_of(order);
  const auto place = static_cast<int>(places[axis]);
  const Tensor input = detail::plain(permute(x.detach(), order));
  const Tensor y = detail::allocate("flip", x.shape(), detail::strides_in_order(x.shape(), order),
                                    x.dtype(), x.device());
  launch("flip", detail::Reverse{detail::fold(permute(y, order), place, place + 1),
                                 detail::fold(input, place, place + 1)});
  return detail::with_adjoint("flip", y, x,
                              [axis](const Tensor& dy) { return reversed(dy, axis); });
}

Tensor triangle(const char* op, const Tensor& x, std::int64_t diagonal, bool is_lower) {
  detail::require_defined(op, x);
  if (x.rank() < 2) fail("{}: the input is {}, but needs at least two axes.", op, x.shape());
  diagonal = std::clamp(diagonal, -x.size(-2), x.size(-1));
  if (has_one_pass(x)) {
    const bool is_turned = !x.is_contiguous() && transpose(x.detach()).is_contiguous();
    const Tensor input = detail::plain(is_turned ? transpose(x.detach()) : x);
    const Tensor y = empty_like(input);
    const int rows = x.rank() - 2;
    launch(op,
           detail::Triangle{detail::fold(y, rows, rows + 1), detail::fold(input, rows, rows + 1),
                            is_turned ? -diagonal : diagonal, is_lower != is_turned});
    return detail::with_adjoint(
        op, is_turned ? transpose(y).detach() : y, x,
        [=](const Tensor& dy) { return triangle(op, dy, diagonal, is_lower); });
  }
  const TensorOptions positions{.dtype = DType::int32, .device = x.device()};
  const Tensor columns = arange(x.size(-1), positions);
  const Tensor limits = unsqueeze(arange(diagonal, diagonal + x.size(-2), 1, positions), 1);
  return masked_fill(x, is_lower ? columns > limits : columns < limits, 0);
}

}  // namespace

Tensor flip(const Tensor& x, const Dims& dims) {
  detail::require_defined("flip", x);
  Tensor y = dims.empty() ? clone(x) : x;
  bool is_flipped[kMaxRank] = {};
  for (const std::int64_t dim : dims) {
    const int axis = detail::to_axis("flip", dim, x.shape());
    if (std::exchange(is_flipped[axis], true)) {
      fail("flip: the axes {} name one axis of {} twice.", dims, x.shape());
    }
    y = reversed(y, axis);
  }
  return y;
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  detail::require_defined("roll", x);
  if (shifts.size() != std::max(dims.size(), 1)) {
    fail("roll: there are shifts {} for the axes {}, but each axis needs one.", shifts, dims);
  }
  if (dims.empty()) return reshape(roll(flatten(x), shifts, 0), x.shape());
  Tensor y = x;
  for (int i = 0; i < dims.size(); ++i) {
    const int axis = detail::to_axis("roll", dims[i], x.shape());
    const std::int64_t length = x.size(axis);
    const std::int64_t moved = length > 0 ? (shifts[i] % length + length) % length : 0;
    const std::vector<Tensor> parts = split_with_sizes(y, {length - moved, moved}, axis);
    y = cat({parts[1], parts[0]}, axis);
  }
  return y;
}

Tensor repeat(const Tensor& x, const Dims& counts) {
  detail::require_defined("repeat", x);
  if (counts.size() < x.rank() || std::ranges::any_of(counts, [](auto n) { return n < 0; })) {
    fail("repeat: the counts {} need one for each axis of {}, and none negative.", counts,
         x.shape());
  }
  Shape shape = x.shape();
  while (shape.size() < counts.size()) shape.insert(0, 1);
  // Each repeated axis gets a broadcast one before it, as far as the rank allows in one copy.
  Shape own = shape, tiled = shape;
  Dims left = counts;
  for (int axis = counts.size() - 1; axis >= 0; --axis) {
    if (counts[axis] == 1 || (own.size() == kMaxRank && left != counts)) continue;
    own.insert(axis, 1);
    tiled.insert(axis, std::exchange(left[axis], 1));
    shape[axis] *= counts[axis];
  }
  const Tensor y = reshape(clone(expand(reshape(x, own), tiled)), shape);
  return left.product() == 1 ? y : repeat(y, left);
}

Tensor tril(const Tensor& x, std::int64_t diagonal) { return triangle("tril", x, diagonal, true); }
Tensor triu(const Tensor& x, std::int64_t diagonal) { return triangle("triu", x, diagonal, false); }

}  // namespace reprise
