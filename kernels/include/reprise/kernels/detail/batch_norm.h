// Batch norm of a contiguous float32 [outer, channels, inner], which is how any layout without gaps
// looks from its channel axis. The other operands are contiguous too.
#pragma once

#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"

namespace reprise::detail {

/// The variance takes one pass, over the distances from a guess at the mean. The guess is the mean
/// of this many evenly spaced samples, near enough that the squares do not cancel.
inline constexpr std::int64_t kMeanSamples = 32;

/// What both passes are given.
struct BatchNormLayer {
  In x;
  In weight, bias;  ///< Optional [channels].
  /// Optional, one int32 or int64. The rest of `outer` is never read, and is zero in all results.
  /// A count out of range is an IndexFault.
  In valid_rows;
  Activation activation = Activation::none;
  /// For a GPU: whether what is shaped like x is rounded to bfloat16. x itself never is, since its
  /// mean may be far larger than its spread.
  bool rounds = false;
  REPRISE_FIELDS(x, weight, bias, valid_rows, activation, rounds)

  Narrowable like_x(const View& operand) const { return {&operand, in_registers_if(rounds)}; }
  std::int64_t outer() const { return x.shape[0]; }
  std::int64_t channels() const { return x.shape[1]; }
  std::int64_t inner() const { return x.shape[2]; }
};

/// y = activation((x - mean) / sqrt(variance + eps) * weight + bias + residual)
struct BatchNorm {
  static constexpr const char* kName = "batch_norm";
  Out y;
  Out mean, scale;  ///< [channels]. The scale is 1 / sqrt(variance + eps).
  BatchNormLayer layer;
  In residual;                    ///< Optional, like x.
  In given_mean, given_variance;  ///< Optional [channels], in place of the batch's.
  /// Optional. Left as they are if a channel has fewer than two values.
  InOut running_mean, running_variance;
  InOut batches;  ///< Optional, one int64: it counts the updates of the running statistics.
  float momentum = 0, eps = 0;
  REPRISE_FIELDS(y, mean, scale, layer, residual, given_mean, given_variance, running_mean,
                 running_variance, batches, momentum, eps)

  Narrowables narrowable() const { return {{&layer.x}, layer.like_x(y), layer.like_x(residual)}; }
  Cost cost() const { return {.flops = 7 * y.numel(), .bytes = bytes_of(y, layer.x, residual)}; }
};

/// Every result is optional. `dresidual`, or without it `dx`, may be the memory of `dy`.
struct BatchNormGradient {
  static constexpr const char* kName = "batch_norm_gradient";
  Out dx, dweight, dbias, dresidual;
  In dy;
  BatchNormLayer layer;
  In y;  ///< Given if there was a residual and an activation. Otherwise x tells what was cut off.
  In mean, scale;
  bool given_statistics = false;  ///< The mean and the scale did not depend on x.
  REPRISE_FIELDS(dx, dweight, dbias, dresidual, dy, layer, y, mean, scale, given_statistics)

  Narrowables narrowable() const {
    return {
        {&layer.x}, layer.like_x(dx), layer.like_x(dresidual), layer.like_x(dy), layer.like_x(y)};
  }
  Cost cost() const {
    return {.flops = 9 * dy.numel(), .bytes = bytes_of(dx, dresidual, dy, layer.x, y)};
  }
};

Prepared prepare(const BatchNorm& kernel, CpuStream& stream);
Prepared prepare(const BatchNorm& kernel, CudaStream& stream);
void run(const BatchNorm& kernel, CpuStream& stream);
void run(const BatchNorm& kernel, CudaStream& stream);
Prepared prepare(const BatchNormGradient& kernel, CpuStream& stream);
Prepared prepare(const BatchNormGradient& kernel, CudaStream& stream);
void run(const BatchNormGradient& kernel, CpuStream& stream);
void run(const BatchNormGradient& kernel, CudaStream& stream);

}  // namespace reprise::detail
