// Group normalisation and its gradient, for contiguous or channels-last inputs.
#include "reprise/nn/group_norm.h"

#include "ops/channel_layout.h"
#include "ops/standardize.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/launch.h"
#include "reprise/kernels/detail/group_norm.h"

namespace reprise {
namespace {

constexpr const char* kGroupNorm = "group_norm";

void check_sizes(const char* op, std::int64_t groups, std::int64_t channels, double eps) {
  if (groups < 1 || channels < 1 || channels % groups != 0) {
    detail::fail("{}: cannot divide {} channels into {} equal groups.", op, channels, groups);
  }
  if (!(eps >= 0)) detail::fail("{}: eps is {}, but must be at least 0.", op, eps);
}

Tensor allocate_like(const Tensor& x) {
  return detail::allocate(kGroupNorm, x.shape(), x.strides(), x.dtype(), x.device());
}

/// A view of x as [batch, channels, positions].
Tensor fold_positions(const Tensor& x) {
  if (!x.defined()) return x;
  Shape shape{x.shape()[0], x.shape()[1], 1};
  for (int axis = 2; axis < x.rank(); ++axis) shape[2] *= x.shape()[axis];
  return detail::restride(x, shape,
                          x.is_contiguous() ? detail::contiguous_strides(shape)
                                            : detail::strides_with_innermost(shape, 0));
}

}  // namespace

Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Tensor& weight,
                  const Tensor& bias, double eps) {
  if (detail::is_bf16(x)) return group_norm(x.to(DType::float32), num_groups, weight, bias, eps);
  detail::require_channels(kGroupNorm, x);
  check_sizes(kGroupNorm, num_groups, x.shape()[1], eps);
  const Tensor gains = detail::per_channel(kGroupNorm, weight, x, "the weight");
  const Tensor shifts = detail::per_channel(kGroupNorm, bias, x, "the bias");
  const Tensor input = detail::innermost_axis(x, 1) == 0 ? x.detach() : contiguous(x.detach());
  const Tensor y = allocate_like(input);
  const Tensor mean = empty({num_groups, x.shape()[0]}, {.device = x.device()});
  const Tensor scale = empty_like(mean);
  launch(kGroupNorm, detail::GroupNorm{fold_positions(y), mean, scale, fold_positions(input), gains,
                                       shifts, static_cast<float>(eps)});
  const auto gradient = [input, gains, mean, scale, eps](const Tensor& incoming,
                                                         InputGradients& dx) {
    if (is_grad_enabled()) {
      const Tensor rows = flatten(detail::attached_input(dx, 0, input), 1);
      const Tensor groups =
          reshape(rows, {rows.size(0), mean.size(0), rows.size(1) / mean.size(0)});
      const Tensor shift = dx.wanted(2) ? detail::attached_addend(dx, 2, input.device()) : Tensor();
      return detail::delegate(dx, {detail::scaled_and_shifted(
                                      reshape(detail::standardized(groups, 2, eps), input.shape()),
                                      1, detail::attached_input(dx, 1, gains), shift)});
    }
    const Tensor dy = detail::with_strides(kGroupNorm, incoming, input.strides());
    if (dx.wanted(0)) dx[0] = allocate_like(input);
    for (const std::size_t place : {1, 2}) {
      if (dx.wanted(place)) dx[place] = empty(input.shape()[1], {.device = input.device()});
    }
    launch(kGroupNorm,
           detail::GroupNormGradient{fold_positions(dx[0]), dx[1], dx[2], fold_positions(dy),
                                     fold_positions(input), gains, mean, scale});
  };
  return with_differentiable_gradient(kGroupNorm, y, {x, weight, bias}, gradient);
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  detail::require_floating("instance_norm", x, "the input");
  if (x.rank() < 3 || detail::fold(x, 0, 2).size(2) < 2) {
    detail::fail(
        "instance_norm: the input is {}, but must be [N, C, ...] with two positions or more.",
        x.shape());
  }
  return group_norm(x, x.size(1), weight, bias, eps);
}

namespace nn {
namespace {

Tensor normalize_instances(const GroupNorm& layer, const Tensor& x, int axes) try {
  detail::require_defined("InstanceNorm", x, "the input");
  if (x.rank() == axes + 1) return squeeze(normalize_instances(layer, unsqueeze(x, 0), axes), 0);
  if (x.rank() != axes + 2 || x.size(1) != layer.groups) {
    detail::fail("InstanceNorm{}d: the input is {}, but must be [N, {}, {}].", axes, x.shape(),
                 layer.groups, axes == 1 ? "L" : "H, W");
  }
  return instance_norm(x, layer.weight, layer.bias, layer.eps);
} catch (const Error&) {
  detail::rethrow_in_layer(layer);
}

}  // namespace

Tensor InstanceNorm1d::operator()(const Tensor& x) const {
  return normalize_instances(*this, x, 1);
}
Tensor InstanceNorm2d::operator()(const Tensor& x) const {
  return normalize_instances(*this, x, 2);
}

GroupNorm::GroupNorm(std::int64_t num_groups, std::int64_t num_channels,
                     const GroupNormOptions& options)
    : groups(num_groups), eps(options.eps) {
  check_sizes("GroupNorm", num_groups, num_channels, options.eps);
  if (!options.affine) return;
  weight = Parameter(ones(num_channels));
  bias = Parameter(zeros(num_channels));
}

Tensor GroupNorm::operator()(const Tensor& x) const try {
  return group_norm(x, groups, weight, bias, eps);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace nn
}  // namespace reprise
