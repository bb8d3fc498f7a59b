// The dense convolution behind conv2d and conv1d, and the parts of it that a sparse one shares.
// The operands have been checked, and images have four axes.
#pragma once

#include "reprise/core/detail/image_layout.h"
#include "reprise/kernels/detail/conv_planning.h"

namespace reprise::detail {

inline Shape input_shape(const ConvGeometry& g) { return {g.batch, g.in, g.height, g.width}; }
inline Shape output_shape(const ConvGeometry& g) {
  return {g.batch, g.out, g.out_height(), g.out_width()};
}
inline Shape filter_shape(const ConvGeometry& g) {
  return {g.out, g.in / g.groups, g.window.down.size, g.window.across.size};
}

/// Throws for a size that the kernels' 32-bit positions cannot reach.
void require_small_convolution(const char* op, const ConvGeometry& g, const Shape& weight);

/// `weight` is [out, in / groups, taps...], with any number of axes for the taps.
Tensor convolve(const char* op, const Tensor& images, const Tensor& weight, const Tensor& bias,
                const ConvGeometry& g, Activation activation);

/// The transpose of the convolution `g`: from images of its output's shape to its input's.
Tensor convolve_transposed(const char* op, const Tensor& images, const Tensor& weight,
                           const ConvGeometry& g);

/// An uninitialised filter, in the layout of the device's kernels.
Tensor new_filter(const char* op, const ConvGeometry& g, Device device);
/// `weight` in the layout of the device's kernels and outside autograd, copied only if need be.
Tensor as_filter(const char* op, const Tensor& weight, const ConvGeometry& g);

/// The gradient of the bias, from that of the result in the device's layout for images.
Tensor bias_gradient(const Tensor& dz);

/// The tensors of a convolution's backward pass. A gradient that is not wanted is undefined, and so
/// is the operand that only it would read.
struct ConvBackward {
  Tensor dx, dweight;
  Tensor dz, x, weight;

  /// Calls `launch_part(ConvBackward)` for the wanted gradients. A GPU gets a call for each: they
  /// are tuned apart, and may run side by side.
  void in_parts(const auto& launch_part) const {
    const ConvBackward of_x{.dx = dx, .dz = dz, .weight = weight};
    const ConvBackward of_weight{.dweight = dweight, .dz = dz, .x = x};
    if (dx.defined() && dweight.defined() && dz.device().is_cpu()) return launch_part(*this);
    if (dx.defined()) launch_part(of_x);
    if (dweight.defined()) launch_part(of_weight);
  }
};

void launch_dense_backward(const char* op, const ConvBackward& tensors, const ConvGeometry& g);

}  // namespace reprise::detail
