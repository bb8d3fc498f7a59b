// Max and average pooling of sequences [N, C, L] and images [N, C, H, W], with or without the batch
// axis. The result is laid out as the input is.
//
// A NaN is a maximum. Among equal maxima, the first gets the gradient.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"
#include "reprise/kernels/size2d.h"

namespace reprise {

/// `Size` is one number for sequences, and Size2d for images.
template <class Size>
struct MaxPoolOptions {
  Size stride = 0;   ///< 0 stands for the kernel's size.
  Size padding = 0;  ///< On both sides, and at most half the kernel's size.
  Size dilation = 1;
  bool ceil_mode = false;  ///< Keeps a last window that runs over the end.
  REPRISE_FIELDS(stride, padding, dilation, ceil_mode)
};

template <class Size>
struct AvgPoolOptions {
  Size stride = 0;                ///< 0 stands for the kernel's size.
  Size padding = 0;               ///< On both sides, and at most half the kernel's size.
  bool ceil_mode = false;         ///< Keeps a last window that runs over the end.
  bool count_include_pad = true;  ///< Whether the padding counts as zeros, or not at all.
  REPRISE_FIELDS(stride, padding, ceil_mode, count_include_pad)
};

using MaxPool1dOptions = MaxPoolOptions<std::int64_t>;
using MaxPool2dOptions = MaxPoolOptions<Size2d>;
using AvgPool1dOptions = AvgPoolOptions<std::int64_t>;
using AvgPool2dOptions = AvgPoolOptions<Size2d>;

Tensor max_pool1d(const Tensor& x, std::int64_t kernel_size, const MaxPool1dOptions& options = {});
Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options = {});
Tensor avg_pool1d(const Tensor& x, std::int64_t kernel_size, const AvgPool1dOptions& options = {});
Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options = {});

// Adaptive pooling chooses the windows that give the result its size. A size of 1 pools everything.

Tensor adaptive_max_pool1d(const Tensor& x, std::int64_t output_size);
Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size);
Tensor adaptive_avg_pool1d(const Tensor& x, std::int64_t output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);

namespace nn {

// The ops as layers: `nn::MaxPool2d{3, {.stride = 2, .padding = 1}}`.

struct MaxPool1d {
  std::int64_t kernel_size = 2;
  MaxPool1dOptions options = {};
  REPRISE_FIELDS(kernel_size, options)

  Tensor operator()(const Tensor& x) const { return max_pool1d(x, kernel_size, options); }
};
struct MaxPool2d {
  Size2d kernel_size = 2;
  MaxPool2dOptions options = {};
  REPRISE_FIELDS(kernel_size, options)

  Tensor operator()(const Tensor& x) const { return max_pool2d(x, kernel_size, options); }
};
struct AvgPool1d {
  std::int64_t kernel_size = 2;
  AvgPool1dOptions options = {};
  REPRISE_FIELDS(kernel_size, options)

  Tensor operator()(const Tensor& x) const { return avg_pool1d(x, kernel_size, options); }
};
struct AvgPool2d {
  Size2d kernel_size = 2;
  AvgPool2dOptions options = {};
  REPRISE_FIELDS(kernel_size, options)

  Tensor operator()(const Tensor& x) const { return avg_pool2d(x, kernel_size, options); }
};
struct AdaptiveMaxPool1d {
  std::int64_t output_size = 1;
  REPRISE_FIELDS(output_size)

  Tensor operator()(const Tensor& x) const { return adaptive_max_pool1d(x, output_size); }
};
struct AdaptiveMaxPool2d {
  Size2d output_size = 1;
  REPRISE_FIELDS(output_size)

  Tensor operator()(const Tensor& x) const { return adaptive_max_pool2d(x, output_size); }
};
struct AdaptiveAvgPool1d {
  std::int64_t output_size = 1;
  REPRISE_FIELDS(output_size)

  Tensor operator()(const Tensor& x) const { return adaptive_avg_pool1d(x, output_size); }
};
struct AdaptiveAvgPool2d {
  Size2d output_size = 1;
  REPRISE_FIELDS(output_size)

  Tensor operator()(const Tensor& x) const { return adaptive_avg_pool2d(x, output_size); }
};

}  // namespace nn
}  // namespace reprise
