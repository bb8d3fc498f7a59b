// A model's parameters, buffers and tensors by name, in memory and in safetensors files.
#pragma once

#include <filesystem>

#include "reprise/core/safetensors.h"
#include "reprise/core/walk.h"

namespace reprise::nn {

/// A copy of the state, which later training does not change. Pruned weights are zeros in it.
TensorMap state_dict(ConstModelRef model);

struct LoadOptions {
  /// False lets names be missing or left over. Shapes must match all the same.
  bool strict = true;
  /// Lets a pruned parameter keep its mask and drop what the state holds under it, as in rewinding
  /// to earlier weights. Otherwise anything but zero there is an error.
  bool apply_masks = false;
};

/// Copies the state into the model, on whichever device that is. If anything does not match, one
/// error lists it all and the model is untouched.
void load_state_dict(ModelRef model, const TensorMap& state, const LoadOptions& options = {});

struct SaveOptions {
  /// Writes pruned parameters whole and without their masks, as other programs expect them.
  /// Otherwise only their kept weights and masks are written, and `load` restores both.
  bool dense = false;
};

void save(ConstModelRef model, const std::filesystem::path& path, const SaveOptions& options = {});
void load(ModelRef model, const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace reprise::nn
