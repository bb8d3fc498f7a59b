// Convolutions and their transposes: checks their operands, and dispatches to the dense or the
// sparse convolution.
#include "reprise/core/ops/conv.h"

#include <algorithm>

#include "reprise/core/detail/convolution.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"

namespace reprise {
namespace {

using detail::fail;
using detail::Weight;
using detail::WindowAxis;

/// Far above real use, and low enough that no position overflows.
constexpr std::int64_t kMaxStep = 1 << 20;

void check_window(const char* op, const WindowAxis& axis) {
  const auto require = [&](const char* option, std::int64_t value, std::int64_t least) {
    if (value >= least && value <= kMaxStep) return;
    fail("{}: the {} is {}, but must be from {} to {}.", op, option, value, least, kMaxStep);
  };
  require("filter's size", axis.size, 1);
  require("stride", axis.stride, 1);
  require("padding", axis.padding, 0);
  require("dilation", axis.dilation, 1);
}

WindowAxis checked_axis(const char* op, WindowAxis axis, std::int64_t length, const char* name) {
  check_window(op, axis);
  if (length + 2 * axis.padding < axis.extent()) {
    fail(
        "{}: the filter spans {}, more than the input's {} of {} with padding {} on each side. Use "
        "more padding or a larger input.",
        op, axis.extent(), name, length, axis.padding);
  }
  // Any longer stride gives the same single output.
  axis.stride = std::min(axis.stride, length + 2 * axis.padding);
  return axis;
}

/// Convolves over the last `axes` axes of x, which are one or two.
Tensor convolution(const char* op, int axes, const Tensor& x, const Weight& filter,
                   const Tensor& bias, const Conv2dOptions& options) {
  detail::require_floating(op, x, "the input");
  detail::require_floating(op, filter.values, "the weight");
  const Shape& weight = filter.shape;
  const char* extent = axes == 2 ? "height, width" : "length";
  if (weight.size() != axes + 2 || (x.rank() != axes + 1 && x.rank() != axes + 2)) {
    fail(
        "{}: cannot apply a weight of shape {} to an input of shape {}: they must be [out, in / "
        "groups, {}] and [batch, in, {}].",
        op, weight, x.shape(), extent, extent);
  }
  const std::int64_t groups = options.groups;
  if (groups < 1 || weight[0] % groups != 0) {
    fail("{}: the weight's {} output channels cannot be divided into {} groups.", op, weight[0],
         groups);
  }
  const std::int64_t in = x.size(-axes - 1);
  if (in % groups != 0 || in / groups != weight[1]) {
    fail(
        "{}: the input of shape {} has {} channels, but a weight of shape {} in {} {} takes {} in "
        "each. The input must be [batch, channels, {}].",
        op, x.shape(), in, weight, groups, groups == 1 ? "group" : "groups", weight[1], extent);
  }
  if (bias.defined()) {
    detail::require_floating(op, bias, "the bias");
    detail::require_shape(op, bias, weight[0], "the bias");
  }

  const bool has_batch = x.rank() == axes + 2;
  detail::ConvGeometry g{.batch = has_batch ? x.size(0) : 1,
                         .in = in,
                         .out = weight[0],
                         .height = axes == 2 ? x.size(-2) : 1,
                         .width = x.size(-1),
                         .groups = groups};
  const auto& [stride, padding, dilation, unused_groups, activation] = options;
  if (axes == 2) {
    g.window.down = checked_axis(op, {weight[2], stride.height, padding.height, dilation.height},
                                 g.height, "height");
  }
  g.window.across = checked_axis(op, {weight.back(), stride.width, padding.width, dilation.width},
                                 g.width, axes == 2 ? "width" : "length");
  filter.note_use(g);
  const Tensor images = reshape(detail::without_bf16(x), detail::input_shape(g));
  Tensor y =
      filter.packing != nullptr
          ? filter.packing->convolve(op, images, filter.values, bias, g, activation)
          : detail::convolve(op, images, detail::without_bf16(filter.values), bias, g, activation);
  if (axes == 1) y = squeeze(y, 2);
  return has_batch ? y : squeeze(y, 0);
}

/// The length of a transposed convolution's result.
std::int64_t transposed_length(const char* op, const WindowAxis& axis, std::int64_t length,
                               std::int64_t extra) {
  check_window(op, axis);
  if (extra < 0 || extra >= std::max(axis.stride, axis.dilation)) {
    fail("{}: output_padding is {}, but must be from 0 to below the stride {} or the dilation {}.",
         op, extra, axis.stride, axis.dilation);
  }
  const std::int64_t result = (length - 1) * axis.stride - 2 * axis.padding + axis.extent() + extra;
  if (length < 1 || result < 1) {
    fail("{}: an axis of length {} with a padding of {} leaves no result.", op, length,
         axis.padding);
  }
  return result;
}

Tensor transposed_convolution(const char* op, int axes, const Tensor& x, const Tensor& weight,
                              const Tensor& bias, const ConvTranspose2dOptions& options) {
  detail::require_floating(op, x, "the input");
  detail::require_floating(op, weight, "the weight");
  const auto& [stride, padding, extra, groups, dilation] = options;
  const bool has_batch = x.rank() == axes + 2;
  if (weight.rank() != axes + 2 || (!has_batch && x.rank() != axes + 1) ||
      x.size(-axes - 1) != weight.size(0) || groups < 1 || weight.size(0) % groups != 0) {
    fail(
        "{0}: cannot apply a weight of shape {1} in {2} groups to an input of shape {3}: they must "
        "be [in, out / groups, {4}] and [batch, in, {4}].",
        op, weight.shape(), groups, x.shape(), axes == 2 ? "height, width" : "length");
  }
  // The convolution whose transpose this is.
  detail::ConvGeometry g{.batch = has_batch ? x.size(0) : 1,
                         .in = weight.size(1) * groups,
                         .out = weight.size(0),
                         .groups = groups};
  const std::int64_t height = axes == 2 ? x.size(-2) : 1;
  if (axes == 2) {
    g.window.down = {weight.size(2), stride.height, padding.height, dilation.height};
    g.height = transposed_length(op, g.window.down, height, extra.height);
    g.window.down = checked_axis(op, g.window.down, g.height, "height");
  }
  g.window.across = {weight.size(-1), stride.width, padding.width, dilation.width};
  g.width = transposed_length(op, g.window.across, x.size(-1), extra.width);
  g.window.across = checked_axis(op, g.window.across, g.width, "width");

  Tensor images = reshape(detail::without_bf16(x), {g.batch, g.out, height, x.size(-1)});
  if (images.shape() != detail::output_shape(g)) {  // The output padding is a stride or more.
    images = pad(images, {0, g.out_width() - x.size(-1), 0, g.out_height() - height});
  }
  Tensor y = detail::convolve_transposed(op, images, detail::without_bf16(weight), g);
  if (bias.defined()) {
    detail::require_floating(op, bias, "the bias");
    detail::require_shape(op, bias, g.in, "the bias");
    y = y + reshape(bias, {g.in, 1, 1});
  }
  if (axes == 1) y = squeeze(y, 2);
  return has_batch ? y : squeeze(y, 0);
}

Conv2dOptions widened(const Conv1dOptions& options) {
  return {options.stride, options.padding, options.dilation, options.groups, options.activation};
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  return convolution("conv2d", 2, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Parameter& weight, const Tensor& bias,
              const Conv2dOptions& options) try {
  return convolution("conv2d", 2, x, weight, bias, options);
} catch (const Error&) {
  detail::rethrow_in_layer(weight);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv1dOptions& options) {
  return convolution("conv1d", 1, x, weight, bias, widened(options));
}

Tensor conv1d(const Tensor& x, const Parameter& weight, const Tensor& bias,
              const Conv1dOptions& options) try {
  return convolution("conv1d", 1, x, weight, bias, widened(options));
} catch (const Error&) {
  detail::rethrow_in_layer(weight);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  return transposed_convolution("conv_transpose2d", 2, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  const auto& [stride, padding, extra, groups, dilation] = options;
  return transposed_convolution("conv_transpose1d", 1, x, weight, bias,
                                {stride, padding, extra, groups, dilation});
}

}  // namespace reprise
