// Group norm of a float32 [batch, channels, positions] with no gaps: contiguous, or with the batch
// innermost. y, dy and dx have the strides of x, and the other operands are contiguous.
#pragma once

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// y = (x - mean) / sqrt(variance + eps) * weight + bias, with the statistics of each sample's
/// group.
struct GroupNorm {
  static constexpr const char* kName = "group_norm";
  Out y;
  Out mean, scale;  ///< [groups, batch]. The scale is 1 / sqrt(variance + eps).
  In x;
  In weight, bias;  ///< Optional [channels].
  float eps = 0;
  REPRISE_FIELDS(y, mean, scale, x, weight, bias, eps)

  Cost cost() const { return {.flops = 8 * x.numel(), .bytes = bytes_of(y, x)}; }
};

/// Every result is optional.
struct GroupNormGradient {
  static constexpr const char* kName = "group_norm_gradient";
  Out dx, dweight, dbias;
  In dy, x, weight, mean, scale;
  REPRISE_FIELDS(dx, dweight, dbias, dy, x, weight, mean, scale)

  Cost cost() const { return {.flops = 12 * x.numel(), .bytes = bytes_of(dx, dy, x)}; }
};

/// Both devices keep two sums for each channel of each sample.
template <class Stream>
Prepared prepare(const GroupNormGradient& kernel, Stream&) {
  return {.scratch_bytes = 2 * sizeof(float) * kernel.x.shape[0] * kernel.x.shape[1]};
}

void run(const GroupNorm& kernel, CpuStream& stream);
void run(const GroupNorm& kernel, CudaStream& stream);
void run(const GroupNormGradient& kernel, CpuStream& stream);
void run(const GroupNormGradient& kernel, CudaStream& stream);

}  // namespace reprise::detail
