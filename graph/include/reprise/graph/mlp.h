// A multilayer perceptron, for use inside graph layers such as GinConv.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/core/walk.h"
#include "reprise/nn/batch_norm.h"
#include "reprise/nn/linear.h"

namespace reprise::graph {

struct MlpOptions {
  bool batch_norm = true;
  double dropout = 0;
};

/// Linear layers with batch norm, ReLU and dropout between them. Its results and parameter names
/// are those of PyTorch Geometric's MLP.
struct Mlp {
  struct Norm {
    nn::BatchNorm1d module;
    REPRISE_FIELDS(module)
  };

  detail::LayerList<nn::Linear> lins;
  detail::LayerList<Norm> norms;
  MlpOptions options;
  REPRISE_FIELDS(lins, norms)

  Mlp() = default;
  /// The widths are those of the input, of each hidden layer and of the output.
  explicit Mlp(const std::vector<std::int64_t>& widths, const MlpOptions& mlp_options = {});

  /// In a padded batch, `valid_rows` says how many of the first rows batch norm is to count.
  Tensor operator()(const Tensor& x, const Tensor& valid_rows = {}) const;
};

}  // namespace reprise::graph
