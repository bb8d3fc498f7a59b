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
  if (input_shape(g).product() == 0 || tensors.dz.numel() == 0) {
    for (const Tensor& result : {tensors.dx, tensors.dweight}) {
      if (result.defined()) copy_into(op, result, 0);
    }
    return;
  }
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

// A convolution and its two gradients are each linear in both operands, and the gradients of any
// one of them are the other two.

/// The gradient of the weight, in its shape.
Tensor correlate(const char* op, const Tensor& x, const Tensor& dz, const ConvGeometry& g,
                 const Shape& shape) {
  const Tensor dweight = new_filter(op, g, x.device());
  launch_dense_backward(op, {.dweight = dweight, .dz = as_image(op, dz), .x = as_image(op, x)}, g);
  return with_differentiable_gradient(op, reshape(dweight, shape), {x, dz},
                                      [op, x, dz, g](const Tensor& dy, InputGradients& d) {
                                        if (d.wanted(0)) d[0] = convolve_transposed(op, dz, dy, g);
                                        if (d.wanted(1))
                                          d[1] = convolve(op, x, dy, {}, g, Activation::none);
                                      });
}

}  // namespace

Tensor convolve_transposed(const char* op, const Tensor& images, const Tensor& weight,
                           const ConvGeometry& g) {
  require_small_convolution(op, g, weight.shape());
  const Tensor y = new_image(op, input_shape(g), images.device());
  const Tensor z = as_image(op, images);
  launch_dense_backward(op, {.dx = y, .dz = z, .weight = as_filter(op, weight, g)}, g);
  return with_differentiable_gradient(
      op, y, {images, weight}, [op, z, weight, g](const Tensor& incoming, InputGradients& d) {
        const Tensor dy = is_grad_enabled() ? incoming : as_image(op, incoming);
        if (d.wanted(0)) d[0] = convolve(op, dy, weight, {}, g, Activation::none);
        if (d.wanted(1)) d[1] = correlate(op, dy, attached_input(d, 0, z), g, weight.shape());
      });
}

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
  auto gradient = [op, g, shape = weight.shape(),
                   lies_as_filter = weight.strides() == filter.strides(),
                   saved_x = weight.requires_grad() ? x : Tensor(),
                   saved_filter = images.requires_grad() ? filter : Tensor(),
                   fused = FusedActivation(activation, y)](const Tensor& dy, InputGradients& d) {
    if (is_grad_enabled()) {
      const Tensor dz = fused.backward(op, dy);
      if (d.wanted(2)) d[2] = sum(dz, {0, 2, 3});
      if (d.wanted(0)) d[0] = convolve_transposed(op, dz, attached_input(d, 1, saved_filter), g);
      if (d.wanted(1)) d[1] = correlate(op, attached_input(d, 0, saved_x), dz, g, shape);
      return;
    }
    ConvBackward pass{.dz = as_image(op, fused.backward(op, as_image(op, dy))),
                      .x = saved_x,
                      .weight = saved_filter};
    if (d.wanted(2)) d[2] = bias_gradient(pass.dz);
    if (d.wanted(0)) d[0] = pass.dx = new_image(op, input_shape(g), dy.device());
    if (d.wanted(1)) pass.dweight = new_filter(op, g, dy.device());
    launch_dense_backward(op, pass, g);
    if (d.wanted(1))
      d[1] = lies_as_filter ? pass.dweight : reshape(contiguous(pass.dweight), shape);
  };
  return with_differentiable_gradient(op, y, {images, weight, bias}, std::move(gradient));
}

}  // namespace reprise::detail
