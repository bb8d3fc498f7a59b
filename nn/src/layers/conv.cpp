// Checks the sizes of convolution layers, and initialises their weights.
#include "reprise/nn/conv.h"

#include <algorithm>
#include <cmath>

#include "reprise/core/detail/layer_error.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::nn {
namespace {

template <class Layer, class Options>
void initialise(const char* name, Layer& layer, std::int64_t in, std::int64_t out,
                const Shape& kernel, const Options& options) {
  if (in < 0 || out < 0 || *std::min_element(kernel.begin(), kernel.end()) < 1) {
    detail::fail("{}: the channels {} and {} cannot be negative, nor the kernel {} empty.", name,
                 in, out, kernel);
  }
  if (options.groups < 1 || in % options.groups != 0 || out % options.groups != 0) {
    detail::fail("{}: {} input and {} output channels cannot both be divided into {} groups.", name,
                 in, out, options.groups);
  }
  constexpr bool kIsTransposed = requires { options.output_padding; };
  Shape shape = kIsTransposed ? Shape{in, out / options.groups} : Shape{out, in / options.groups};
  auto fan_in = static_cast<double>(shape[1]);
  for (const std::int64_t size : kernel) {
    shape.push_back(size);
    fan_in *= static_cast<double>(size);
  }
  const double bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
  layer.weight = Parameter(uniform(shape, -bound, bound));
  if (options.bias) layer.bias = Parameter(uniform(out, -bound, bound));
  if constexpr (kIsTransposed) {
    layer.options = {options.stride, options.padding, options.output_padding, options.groups,
                     options.dilation};
  } else {
    layer.options = {options.stride, options.padding, options.dilation, options.groups,
                     options.activation};
  }
}

}  // namespace

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size,
               const Conv2dLayerOptions& layer) {
  initialise("Conv2d", *this, in_channels, out_channels, {kernel_size.height, kernel_size.width},
             layer);
}

Conv1d::Conv1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
               const Conv1dLayerOptions& layer) {
  initialise("Conv1d", *this, in_channels, out_channels, kernel_size, layer);
}

ConvTranspose2d::ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels,
                                 Size2d kernel_size, const ConvTranspose2dLayerOptions& layer) {
  initialise("ConvTranspose2d", *this, in_channels, out_channels,
             {kernel_size.height, kernel_size.width}, layer);
}

Tensor ConvTranspose2d::operator()(const Tensor& x) const try {
  return conv_transpose2d(x, weight, bias, options);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

ConvTranspose1d::ConvTranspose1d(std::int64_t in_channels, std::int64_t out_channels,
                                 std::int64_t kernel_size,
                                 const ConvTranspose1dLayerOptions& layer) {
  initialise("ConvTranspose1d", *this, in_channels, out_channels, kernel_size, layer);
}

Tensor ConvTranspose1d::operator()(const Tensor& x) const try {
  return conv_transpose1d(x, weight, bias, options);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::nn
