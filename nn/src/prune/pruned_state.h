// How a pruned parameter NAME is stored: as three tensors in place of one.
//
//   NAME.pruned_header  int64    the format's version (1), 1 if it runs sparse, then the shape
//   NAME.pruned_mask    uint8    a bit for each weight in row-major order, lowest bit first
//   NAME.pruned_values  float32  the kept weights in that order
#pragma once

#include <map>
#include <string>

#include "prune/pruning.h"
#include "reprise/core/tensor_files.h"

namespace reprise::detail {

/// Adds the three tensors to `state`. `values` may be packed or expanded.
void store_pruned(const std::string& name, const Tensor& values, const Pruning& pruning,
                  TensorMap& state);

struct StoredPruned {
  Tensor values;  ///< Packed.
  std::shared_ptr<const Pruning> pruning;
  bool runs_sparse;
};

/// Takes the pruned parameters out of `state`. `origin` names the state in errors.
std::map<std::string, StoredPruned> extract_pruned(const std::string& origin, TensorMap& state);

}  // namespace reprise::detail
