// The layers Linear, Dropout2d and Sequential.
#include <cmath>

#include "reprise/core/creation.h"
#include "reprise/core/detail/dropout_mask.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/nn/linear.h"
#include "reprise/nn/sequential.h"

namespace reprise::nn {

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options)
    : activation(options.activation) {
  if (in_features < 0 || out_features < 0) {
    detail::fail("Linear: the sizes {} and {} cannot be negative.", in_features, out_features);
  }
  const double bound = in_features > 0 ? 1 / std::sqrt(static_cast<double>(in_features)) : 0;
  weight = Parameter(uniform({out_features, in_features}, -bound, bound));
  if (options.bias) bias = Parameter(uniform(out_features, -bound, bound));
}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias, activation); }

Tensor Dropout2d::operator()(const Tensor& x) const {
  detail::require_floating("Dropout2d", x, "the input");
  if (x.rank() < 3)
    detail::fail("Dropout2d: the input is {}, but must be [N, C, H, W].", x.shape());
  detail::require_probability("Dropout2d", p);
  if (p == 0 || !detail::trains("Dropout2d")) return x;
  // With the batch innermost, the factors lie as a convolution's result does.
  Tensor kept = transpose(dropout(ones({x.size(1), x.size(0)}, {x.dtype(), x.device()}), p));
  while (kept.rank() < x.rank()) kept = unsqueeze(kept, -1);
  return x * kept;
}

Tensor Sequential::operator()(const Tensor& x) const {
  Tensor y = x;
  for (std::size_t position = 0; position < size(); ++position) {
    try {
      y = layers_[position]->apply(y);
    } catch (const Error&) {
      detail::rethrow_in_layer(*this, position);
    }
  }
  return y;
}

Sequential::AnyLayer& Sequential::at(std::size_t position) {
  if (position >= size())
    detail::fail("Sequential: there is no layer {}; it has {}.", position, size());
  return *layers_[position];
}

void Sequential::fail_type(std::size_t position) {
  detail::fail("Sequential: layer {} is not of the type that was asked for.", position);
}

}  // namespace reprise::nn
