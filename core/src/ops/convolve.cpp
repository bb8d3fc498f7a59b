// Dense convolution, with its gradient.
#include <limits>

#include "reprise/core/creation.h"
#include "reprise/core/detail/convolution.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"

namespace reprise::detail {

void require_small_convolution(const char* op, const ConvGeometry& g, const Shape& weight) {
  const auto require_small = [op](const Shape& shape, const char* role) {
    double count = 1;  // A product of integers could overflow.
    for (const std::int64_t size : shape) count *= static_cast<double>(size);
    if (count <= std::numeric_limits<std::int32_t>::max()) return;
    fail("{}: {} of shape {} has 2^31 elements or more. Use smaller batches or images.", op, role,
         shape);
  };
  require_small(input_shape(g), "the input");
  require_small(output_shape(g), "the result");
  require_small(weight, "the weight");
}

Tensor new_filter(const char* op, const ConvGeometry& g, Device device) {
  const Shape shape = filter_shape(g);
  return allocate(op, shape, filter_strides(shape, device), DType::float32, device);
}

Tensor as_filter(const char* op, const Tensor& weight, const ConvGeometry& g) {
  const Shape shape = filter_shape(g);
  return with_strides(op, reshape(weight.detach(), shape), filter_strides(shape, weight.device()));
}

Tensor bias_gradient(const Tensor& dz) {
  const std::int64_t channels = dz.size(1);
  const std::int64_t others = dz.size(0) * dz.size(2) * dz.size(3);
  return dz.device().is_cpu() ? sum(restride(dz, {channels, others}, {others, 1}), 1)
                              : sum(restride(dz, {others, channels}, {channels, 1}), 0);
}

void launch_dense_backward(const char* op, const ConvBackward& tensors, const ConvGeometry& g) {
  tensors.in_parts([&](const ConvBackward& part) {
    launch(op, ConvGradient{.dx = part.dx,
                            .dweight = part.dweight,
                            .dy = part.dz,
                            .x = part.x,
                            .weight = part.weight,
                            .window = g.window,
                            .groups = g.groups,
                            .precision = precision()});
  });
}

namespace {

/// Whether the window cuts a few images into wide patches. The CPU would gather each vector of
/// their pixels from as many places as it has lanes, and a transposition is far faster.
bool cuts_wide_patches(const ConvGeometry& g) {
  constexpr std::int64_t kLeastWidth = 8, kMostImages = 3;
  const auto cuts = [](const WindowAxis& axis) {
    return axis.size == axis.stride && axis.padding == 0 && axis.dilation == 1;
  };
  return cuts(g.window.down) && cuts(g.window.across) && g.window.across.size >= kLeastWidth &&
         g.batch <= kMostImages;
}

/// The same convolution, with each place of the window as a channel and a filter of one pixel.
Tensor convolve_patches(const char* op, const Tensor& images, const Tensor& weight,
                        const Tensor& bias, const ConvGeometry& g, Activation activation) {
  const std::int64_t down = g.window.down.size, across = g.window.across.size;
  const ConvGeometry pixels{.batch = g.batch,
                            .in = g.in * down * across,
                            .out = g.out,
                            .height = g.out_height(),
                            .width = g.out_width(),
                            .groups = g.groups};
  const Tensor used = slice(slice(images, 2, 0, pixels.height * down), 3, 0, pixels.width * across);
  const Tensor cut = reshape(used, {g.batch, g.in, pixels.height, down, pixels.width, across});
  const Tensor patches =
      reshape(permute(cut, {1, 3, 5, 2, 4, 0}), {pixels.in, pixels.height, pixels.width, g.batch});
  return convolve(op, permute(patches, {3, 0, 1, 2}), reshape(weight, filter_shape(pixels)), bias,
                  pixels, activation);
}

}  // namespace

Tensor convolve(const char* op, const Tensor& images, const Tensor& weight, const Tensor& bias,
                const ConvGeometry& g, Activation activation) {
  require_small_convolution(op, g, weight.shape());
  if (images.device().is_cpu() && cuts_wide_patches(g)) {
    return convolve_patches(op, images, weight, bias, g, activation);
  }
  const Device device = images.device();
  const Tensor x = as_image(op, images);
  const Tensor plain_bias = plain(bias);
  const Tensor y = new_image(op, output_shape(g), device);
  const Tensor filter = as_filter(op, weight, g);
  const bool is_empty = x.numel() == 0 || y.numel() == 0;
  if (is_empty) {
    const Tensor z = bias.defined() ? restride(plain_bias, {g.out, 1, 1}, {1, 1, 1})
                                    : zeros({}, {.device = device});
    copy_into(op, y, activate(z, activation));
  } else {
    launch(op, Conv{.y = y,
                    .x = x,
                    .weight = filter,
                    .bias = plain_bias,
                    .window = g.window,
                    .groups = g.groups,
                    .activation = activation,
                    .precision = precision()});
  }

  // For z = conv(x, w) + b: dx is dz convolved with w flipped, dw correlates x with dz, and db sums
  // dz over all but the channels.
  auto gradient = [op, g, is_empty, shape = weight.shape(),
                   lies_as_filter = weight.strides() == filter.strides(),
                   saved_x = weight.requires_grad() ? x : Tensor(),
                   saved_filter = images.requires_grad() ? filter : Tensor(),
                   fused = FusedActivation(activation, y)](const Tensor& dy, InputGradients& d) {
    ConvBackward pass{.dz = as_image(op, fused.backward(op, as_image(op, dy))),
                      .x = saved_x,
                      .weight = saved_filter};
    if (d.wanted(2)) d[2] = bias_gradient(pass.dz);
    if (d.wanted(0)) d[0] = pass.dx = new_image(op, input_shape(g), dy.device());
    if (d.wanted(1)) pass.dweight = new_filter(op, g, dy.device());
    if (is_empty) {
      if (d.wanted(0)) copy_into(op, pass.dx, 0);
      if (d.wanted(1)) copy_into(op, pass.dweight, 0);
    } else {
      launch_dense_backward(op, pass, g);
    }
    if (d.wanted(1))
      d[1] = lies_as_filter ? pass.dweight : reshape(contiguous(pass.dweight), shape);
  };
  return with_gradient(op, y, {images, weight, bias}, std::move(gradient));
}

}  // namespace reprise::detail
