// Layer norm and RMS norm over the rows of a float32 [rows, width]. All operands are contiguous.
#pragma once

#include <algorithm>
#include <cstdint>

#include "reprise/kernels/detail/dropout_rule.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"
#include "reprise/kernels/detail/several.h"

namespace reprise::detail {

/// y = (x - mean) * rstd * weight + bias, where rstd = 1 / sqrt(mean((x - mean)^2) + eps).
struct LayerNorm {
  static constexpr const char* kName = "layer_norm";
  Out y;
  Out mean, rstd;  ///< [rows]
  In x;
  In weight, bias;  ///< Each optional; [width].
  float eps = 0;
  bool centres = true;  ///< If not, the mean is taken as 0: RMS norm.
  REPRISE_FIELDS(y, mean, rstd, x, weight, bias, eps, centres)

  Narrowables narrowable() const { return {{&y}, {&x}}; }
  Cost cost() const { return {.flops = 7 * x.numel(), .bytes = bytes_of(y, mean, rstd, x)}; }
};

/// For a GPU's plan: the layer norm of dropout(norm.x) + residual, as between a transformer's
/// blocks.
struct ResidualLayerNorm {
  static constexpr const char* kName = LayerNorm::kName;
  LayerNorm norm;
  Out sum;  ///< What is normalised.
  In residual;
  DropoutRule dropout;
  REPRISE_FIELDS(norm, sum, residual, dropout)

  Narrowables narrowable() const { return {{&norm.y}, {&norm.x}, {&residual}}; }
  Cost cost() const { return {norm.cost().flops, norm.cost().bytes + bytes_of(sum, residual)}; }
};

struct LayerNormGradient {
  static constexpr const char* kName = "layer_norm_gradient";
  Out dx;
  Out dweight, dbias;  ///< Each optional, and for the CPU alone; [width].
  In dy, x, mean, rstd;
  In weight;  ///< Optional.
  In addend;  ///< Optional: the gradient that x gets by another path, which is added to dx.
  bool centres = true;
  /// Optional, and for a GPU alone: the dropout of dx, as a residual block's gradient needs it
  /// next.
  Out dropped;
  DropoutRule dropout;
  REPRISE_FIELDS(dx, dweight, dbias, dy, x, mean, rstd, weight, addend, centres, dropped, dropout)

  Narrowables narrowable() const { return {{&dx}, {&dy}, {&x}, {&addend}, {&dropped}}; }
  Cost cost() const {
    return {.flops = 14 * x.numel(), .bytes = bytes_of(dx, dy, x, mean, rstd, addend, dropped)};
  }
};

/// On a GPU, the parameters' gradients for each part of the rows. Plain sums then finish them.
struct LayerNormParts {
  static constexpr const char* kName = "layer_norm_parts";
  Out dweight, dbias;  ///< [parts, width]
  In dy, x, mean, rstd;
  REPRISE_FIELDS(dweight, dbias, dy, x, mean, rstd)

  static std::int64_t parts_for(std::int64_t rows) {
    constexpr std::int64_t kLeastRows = 64, kMostParts = 128;
    return std::min(ceil_div(rows, kLeastRows), kMostParts);
  }
  Narrowables narrowable() const { return {{&dy}, {&x}}; }
  Cost cost() const {
    return {.flops = 5 * x.numel(), .bytes = bytes_of(dweight, dbias, dy, x, mean, rstd)};
  }
};

void run(const LayerNorm& kernel, CpuStream& stream);
void run(const LayerNorm& kernel, CudaStream& stream);
void run(const ResidualLayerNorm& kernel, CudaStream& stream);
Prepared prepare(const LayerNormGradient& kernel, CpuStream& stream);
void run(const LayerNormGradient& kernel, CpuStream& stream);
void run(const LayerNormGradient& kernel, CudaStream& stream);
void run(const LayerNormParts& kernel, CudaStream& stream);
void run(const Several<LayerNormParts>& kernel, CudaStream& stream);

}  // namespace reprise::detail
