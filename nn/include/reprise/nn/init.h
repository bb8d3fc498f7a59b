// Xavier (Glorot), Kaiming (He) and orthogonal initialisation, with PyTorch's conventions: the
// shape is [out, in, ...].
#pragma once

#include <numbers>

#include "reprise/core/random.h"
#include "reprise/core/tensor.h"

namespace reprise::nn::init {

struct XavierOptions {
  double gain = 1;
  Generator* generator = nullptr;
};

/// Xavier weights have variance gain^2 * 2 / (fan_in + fan_out).
Tensor xavier_uniform(const Shape& shape, const XavierOptions& options = {});
Tensor xavier_normal(const Shape& shape, const XavierOptions& options = {});

enum class Fan : std::uint8_t { in, out };

struct KaimingOptions {
  double gain = std::numbers::sqrt2;  ///< ReLU's.
  Fan fan = Fan::in;
  Generator* generator = nullptr;
};

/// Kaiming weights have variance gain^2 / fan.
Tensor kaiming_uniform(const Shape& shape, const KaimingOptions& options = {});
Tensor kaiming_normal(const Shape& shape, const KaimingOptions& options = {});

struct OrthogonalOptions {
  double gain = 1;
  Generator* generator = nullptr;
};

/// Seen as [out, rest], the weight's rows or else its columns are orthonormal, times the gain.
Tensor orthogonal(const Shape& shape, const OrthogonalOptions& options = {});

}  // namespace reprise::nn::init
