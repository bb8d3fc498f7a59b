// The fully connected layer.
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/kernels/activation.h"
#include "reprise/kernels/fields.h"

namespace reprise::nn {

struct LinearOptions {
  bool bias = true;
  Activation activation = Activation::none;  ///< Fused into the product.
};

/// y = x weight^T + bias. Weight and bias start uniform in +-1 / sqrt(in_features).
struct Linear {
  Parameter weight;  ///< [out_features, in_features]
  Parameter bias;    ///< [out_features]
  Activation activation = Activation::none;
  REPRISE_FIELDS(weight, bias)

  Linear() = default;
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});

  Tensor operator()(const Tensor& x) const;
};

}  // namespace reprise::nn
