// Convolution layers. Weights and biases start uniform in +-1 / sqrt(the elements of weight[0]).
#pragma once

#include <cstdint>

#include "reprise/core/ops/conv.h"
#include "reprise/core/parameter.h"

namespace reprise::nn {

struct Conv2dLayerOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  std::int64_t groups = 1;  ///< As many as there are input channels make it depthwise.
  bool bias = true;
  Activation activation = Activation::none;  ///< Fused into the convolution.
};

struct Conv2d {
  Parameter weight;  ///< [out_channels, in_channels / groups, rows, columns]
  Parameter bias;    ///< [out_channels]
  Conv2dOptions options;
  REPRISE_FIELDS(weight, bias, options)

  Conv2d() = default;
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size,
         const Conv2dLayerOptions& layer = {});

  Tensor operator()(const Tensor& x) const { return conv2d(x, weight, bias, options); }
};

struct Conv1dLayerOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  Activation activation = Activation::none;
};

struct Conv1d {
  Parameter weight;  ///< [out_channels, in_channels / groups, taps]
  Parameter bias;    ///< [out_channels]
  Conv1dOptions options;
  REPRISE_FIELDS(weight, bias, options)

  Conv1d() = default;
  Conv1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
         const Conv1dLayerOptions& layer = {});

  Tensor operator()(const Tensor& x) const { return conv1d(x, weight, bias, options); }
};

struct ConvTranspose2dLayerOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  std::int64_t groups = 1;
  bool bias = true;
  Size2d dilation = 1;
};

struct ConvTranspose2d {
  Parameter weight;  ///< [in_channels, out_channels / groups, rows, columns]
  Parameter bias;    ///< [out_channels]
  ConvTranspose2dOptions options;
  REPRISE_FIELDS(weight, bias, options)

  ConvTranspose2d() = default;
  ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dLayerOptions& layer = {});

  Tensor operator()(const Tensor& x) const;
};

struct ConvTranspose1dLayerOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t output_padding = 0;
  std::int64_t groups = 1;
  bool bias = true;
  std::int64_t dilation = 1;
};

struct ConvTranspose1d {
  Parameter weight;  ///< [in_channels, out_channels / groups, taps]
  Parameter bias;    ///< [out_channels]
  ConvTranspose1dOptions options;
  REPRISE_FIELDS(weight, bias, options)

  ConvTranspose1d() = default;
  ConvTranspose1d(std::int64_t in_channels, std::int64_t out_channels, std::int64_t kernel_size,
                  const ConvTranspose1dLayerOptions& layer = {});

  Tensor operator()(const Tensor& x) const;
};

}  // namespace reprise::nn
