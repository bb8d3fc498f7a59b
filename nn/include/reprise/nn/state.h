// State dicts: a model's parameters, buffers and tensors by name, in memory and in files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reprise/core/tensor_files.h"
#include "reprise/core/walk.h"

namespace reprise::nn {

/// A copy of the state, which later training does not change. Pruned weights are zeros in it.
TensorMap state_dict(ConstModelRef model);

/// Replaces the start of a name: `{"module.", ""}`, or `{"", "encoder."}` for every name.
struct Rename {
  std::string from, to;
};

struct LoadOptions {
  /// False lets names be missing or left over, unless that leaves most of the model untouched and
  /// looks like a mistake in the names. Shapes must match all the same.
  bool strict = true;
  /// Lets a pruned parameter keep its mask and drop what the state holds under it, as in rewinding
  /// to earlier weights. Otherwise anything but zero there is an error.
  bool apply_masks = false;
  /// For each of the state's names, the first of these that fits applies.
  std::vector<Rename> rename = {};
  /// Then each of these applies in turn. `from` is a regular expression, and in `to` $1 stands for
  /// its first group. Entries that end up as NAME[0], NAME[1] and so on are joined along their
  /// first axis, as NAME.
  std::vector<Rename> rename_patterns = {};
  /// A regular expression. The matrices whose new names have a match are transposed.
  std::string transpose = {};
  /// A regular expression. The entries whose new names have a match are left out.
  std::string ignore = {};
};

/// What `strict = false` passed over, in alphabetical order.
struct LoadResult {
  std::vector<std::string> missing;  ///< The model's names that were left as they were.
  std::vector<std::string> unused;   ///< The state's names, after renaming, that the model lacks.
};

/// Copies the state into the model, on whichever device that is. If anything does not match, one
/// error lists it all and the model is untouched. A tied weight needs only one of its names.
LoadResult load_state_dict(ModelRef model, const TensorMap& state, const LoadOptions& options = {});

struct SaveOptions {
  /// Writes pruned parameters whole and without their masks, as other programs expect them.
  /// Otherwise only their kept weights and masks are written, and `load` restores both.
  bool dense = false;
  /// For `load_metadata`. It is no part of the state, so other programs load the file as ever.
  Metadata metadata = {};
};

/// Saves in the format that `save_tensors` chooses by the name: safetensors, .pt or .npz.
void save(ConstModelRef model, const std::filesystem::path& path, const SaveOptions& options = {});
/// Loads any file that `load_tensors` reads, such as a state_dict or a Lightning checkpoint.
LoadResult load(ModelRef model, const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace reprise::nn
