// Models and optimizers as a checkpoint holds them.
#pragma once

#include <functional>

#include "reprise/core/tensor_files.h"
#include "reprise/core/walk.h"
#include "reprise/nn/optimizer.h"

namespace reprise::detail {

/// The tensor that marks a file as a checkpoint.
inline constexpr const char* kCheckpointHeader = "reprise.checkpoint";

/// A change that has been checked, and for which the memory has been taken.
using Restore = std::function<void()>;

// A snapshot may share memory with what it is of. `prepare_restore` throws for one that does not
// match, with a line for each problem, and changes nothing.

TensorMap snapshot(ConstModelRef model);
Restore prepare_restore(ModelRef model, TensorMap saved);

struct OptimizerAccess {
  static TensorMap snapshot(const nn::Optimizer& optimizer);
  static Restore prepare_restore(nn::Optimizer& optimizer, TensorMap saved);
};

}  // namespace reprise::detail
