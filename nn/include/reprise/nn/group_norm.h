// Group and instance normalisation, as ops and as layers.
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/kernels/fields.h"

namespace reprise {

/// Normalises each sample of [N, C, ...] over each of `num_groups` runs of channels. `weight` and
/// `bias` are [C], or undefined.
Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// `group_norm` with a group for each channel.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     double eps = 1e-5);

namespace nn {

struct GroupNormOptions {
  double eps = 1e-5;
  /// Whether the layer has a weight and a bias.
  bool affine = true;
};

struct GroupNorm {
  Parameter weight, bias;  ///< [num_channels]; ones and zeros at first.
  std::int64_t groups = 1;
  double eps = 1e-5;
  REPRISE_FIELDS(weight, bias)

  GroupNorm() = default;
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels,
            const GroupNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  bool affine = false;
};

/// For signals [N, C, L]. It keeps no running statistics, as is PyTorch's default.
struct InstanceNorm1d : GroupNorm {
  InstanceNorm1d() = default;
  explicit InstanceNorm1d(std::int64_t num_features, const InstanceNormOptions& options = {})
      : GroupNorm(num_features, num_features, {options.eps, options.affine}) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it adds a check of the rank.
  Tensor operator()(const Tensor& x) const;
};

/// For images [N, C, H, W].
struct InstanceNorm2d : GroupNorm {
  InstanceNorm2d() = default;
  explicit InstanceNorm2d(std::int64_t num_features, const InstanceNormOptions& options = {})
      : GroupNorm(num_features, num_features, {options.eps, options.affine}) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it adds a check of the rank.
  Tensor operator()(const Tensor& x) const;
};

}  // namespace nn
}  // namespace reprise
