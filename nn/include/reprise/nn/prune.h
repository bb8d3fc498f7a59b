// Unstructured magnitude pruning. A pruned weight is exactly zero and stays so. All of this works
// on any model, between any two steps: optimizers and compiled steps follow. See sparsity.h for
// making it fast.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reprise/core/parameter.h"
#include "reprise/core/walk.h"

namespace reprise::nn {

enum class PruneScope : std::uint8_t {
  per_layer,  ///< Each weight tensor keeps the same share.
  /// The largest weights are kept, wherever they are, but each tensor keeps at least a tenth of
  /// what `per_layer` would leave it.
  global,
};

struct PruneOptions {
  PruneScope scope = PruneScope::per_layer;
  /// Parameters or whole modules to leave alone, such as "features.0". Each must name something.
  std::vector<std::string> except = {};
};

/// Keeps the share `density` of the weights: those of the largest magnitude. Weights are the
/// parameters with two or more axes. What was pruned before stays pruned.
void prune(ModelRef model, double density, const PruneOptions& options = {});

/// Keeps the weights where the bool tensor `mask` is true. A pruned weight that it brings back
/// starts at zero.
void set_mask(Parameter& parameter, const Tensor& mask);
/// True where a weight is kept.
Tensor mask_of(const Parameter& parameter);
/// Forgets all masks, so that the zeros are learned again.
void unprune(ModelRef model);

/// The share of the weights that is kept.
double density(ConstModelRef model);

/// Zhu and Gupta's schedule, which prunes fast at first and slowly near the final density:
///
///   if (gradual.is_due(step)) nn::prune(model, gradual.density_at(step));
struct GradualPruning {
  double final_density = 1;
  std::int64_t first_step = 0, last_step = 0;
  std::int64_t every = 100;

  bool is_due(std::int64_t step) const;
  double density_at(std::int64_t step) const;
};

}  // namespace reprise::nn
