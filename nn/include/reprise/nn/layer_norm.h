// Layer normalisation and RMSNorm, over the last axis.
#pragma once

#include <cstdint>
#include <limits>

#include "reprise/core/parameter.h"
#include "reprise/kernels/fields.h"

namespace reprise {

/// (x - mean) / sqrt(variance + eps) * weight + bias. The weight and the bias are optional.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);
/// x / sqrt(mean(x^2) + eps) * weight
Tensor rms_norm(const Tensor& x, const Tensor& weight = {},
                double eps = std::numeric_limits<float>::epsilon());

namespace nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;  ///< Whether there are parameters at all.
  bool bias = true;
};

struct LayerNorm {
  Parameter weight, bias;  ///< [width]. They start at 1 and 0.
  double eps = 0;
  REPRISE_FIELDS(weight, bias)

  LayerNorm() = default;
  LayerNorm(std::int64_t width, const LayerNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
};

struct RmsNormOptions {
  double eps = std::numeric_limits<float>::epsilon();
  bool elementwise_affine = true;
};

struct RmsNorm {
  Parameter weight;  ///< [width]. It starts at 1.
  double eps = 0;
  REPRISE_FIELDS(weight)

  RmsNorm() = default;
  RmsNorm(std::int64_t width, const RmsNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
};

}  // namespace nn
}  // namespace reprise
