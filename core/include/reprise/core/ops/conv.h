// Convolutions, in float32, with PyTorch's results. Given a parameter that `nn::to_sparse` has
// converted, they do the work of its kept weights alone.
//
// On the CPU the result has the batch innermost in memory, which other ops take as it is.
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/activation.h"
#include "reprise/kernels/fields.h"
#include "reprise/kernels/size2d.h"

namespace reprise {

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;  ///< Zeros, on both sides.
  Size2d dilation = 1;
  std::int64_t groups = 1;
  Activation activation = Activation::none;
  REPRISE_FIELDS(stride, padding, dilation, groups, activation)
};

/// Convolves x [batch, in, height, width] or one such image with weight [out, in / groups, rows,
/// columns] and bias [out].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});
Tensor conv2d(const Tensor& x, const Parameter& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});

struct Conv1dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
  Activation activation = Activation::none;
  REPRISE_FIELDS(stride, padding, dilation, groups, activation)
};

/// Convolves x [batch, in, length] or one such signal with weight [out, in / groups, taps] and bias
/// [out].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {});
Tensor conv1d(const Tensor& x, const Parameter& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {});

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;         ///< Taken off both sides of the result.
  Size2d output_padding = 0;  ///< Added to one side of it. It is below the stride or the dilation.
  std::int64_t groups = 1;
  Size2d dilation = 1;
  REPRISE_FIELDS(stride, padding, output_padding, groups, dilation)
};

/// The transpose of `conv2d`, with weight [in, out / groups, rows, columns]. An axis of the result
/// has (length - 1) stride - 2 padding + dilation (size - 1) + output_padding + 1 elements.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose2dOptions& options = {});

struct ConvTranspose1dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t output_padding = 0;
  std::int64_t groups = 1;
  std::int64_t dilation = 1;
  REPRISE_FIELDS(stride, padding, output_padding, groups, dilation)
};

/// The transpose of `conv1d`, with weight [in, out / groups, taps].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose1dOptions& options = {});

}  // namespace reprise
