// Sparse training and inference: running a pruned model on its kept weights alone.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "reprise/core/walk.h"

namespace reprise::nn {

/// One weight tensor: a parameter with two or more axes.
struct LayerSparsity {
  std::string name;
  std::int64_t weights = 0, kept = 0;
  bool is_sparse = false;
  std::string reason;
  // The cost model's estimates, for a weight of `linear` or a convolution on the CPU. Otherwise 0.
  double dense_cycles = 0;   ///< What the layer adds to a training step, over all threads.
  double sparse_cycles = 0;  ///< What the layer adds in sparse form, at this density.
  double break_even = 0;     ///< The density below which sparse is chosen.

  double density() const;
};

struct SparsityReport {
  std::vector<LayerSparsity> layers;
};

/// A table with a row for each layer.
std::string to_string(const SparsityReport& report);
std::ostream& operator<<(std::ostream& out, const SparsityReport& report);

struct ToSparseOptions {
  /// Converts every pruned weight that has a sparse kernel, even where that is slower.
  bool always = false;
};

/// Gives each pruned weight the form in which it trains faster: sparse, with only the kept weights
/// and their optimizer state stored, or dense under its mask. The choice rests on the input that
/// the layer last trained on. Results are the same either way. Call it again after more pruning.
SparsityReport to_sparse(ModelRef model, const ToSparseOptions& options = {});
/// Gives every weight its dense form. The masks stay.
void to_dense(ModelRef model);
/// Reports each weight's density and form, and changes nothing.
SparsityReport sparsity_report(ConstModelRef model);

}  // namespace reprise::nn
