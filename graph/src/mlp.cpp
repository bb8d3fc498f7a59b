// PyTorch Geometric's multilayer perceptron, with ReLU fused into the dropout.
#include "reprise/graph/mlp.h"

#include "reprise/core/detail/layer_error.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::graph {

Mlp::Mlp(const std::vector<std::int64_t>& widths, const MlpOptions& mlp_options)
    : options(mlp_options) {
  if (widths.size() < 2) {
    detail::fail("Mlp: it needs at least the widths of its input and its output, but was given {}.",
                 widths.size());
  }
  for (std::size_t i = 1; i < widths.size(); ++i) {
    lins.emplace_back(widths[i - 1], widths[i]);
    if (options.batch_norm && i + 1 < widths.size()) norms.push_back({nn::BatchNorm1d(widths[i])});
  }
}

Tensor Mlp::operator()(const Tensor& x, const Tensor& valid_rows) const try {
  Tensor y = x;
  for (std::size_t i = 0; i < lins.size(); ++i) {
    if (i > 0) y = dropout(y, options.dropout, {.activation = Activation::relu});
    y = lins[i](y);
    if (i < norms.size()) y = norms[i].module(y, {.valid_rows = valid_rows});
  }
  return y;
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::graph
