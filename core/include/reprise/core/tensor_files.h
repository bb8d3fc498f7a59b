// Tensors in the files of other programs: safetensors, PyTorch and NumPy.
//
// They are read onto the CPU. float16, bfloat16 and float64 become float32, and the integers that
// Reprise lacks become int32 or int64; a value that does not fit is an error. A file replaces an
// earlier one only once it is whole and on disk.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise {

using TensorMap = std::map<std::string, Tensor>;
/// UTF-8 texts that describe the tensors of a file, such as a model's sizes and class names.
using Metadata = std::map<std::string, std::string>;

struct TensorFileOptions {
  /// For a PyTorch file: the entry of its outermost dict to read, or "" for all of them. Left out,
  /// it is "state_dict", "model_state_dict" or "model", if one of those holds a dict.
  std::optional<std::string> key = std::nullopt;
  /// Leaves bfloat16 as it is, in half the memory.
  bool keep_bfloat16 = false;
};

/// Reads a safetensors file, an .npz file, or what torch.save or Lightning wrote, whatever its
/// name. Nested dicts and lists give dotted names. Nothing in the file is ever executed.
TensorMap load_tensors(const std::filesystem::path& path, const TensorFileOptions& options = {});

/// Writes for torch.load if the name ends in .pt or .pth, for numpy.load if it ends in .npz, and
/// otherwise as safetensors. NumPy has no bfloat16, so its files get the same values as float32.
void save_tensors(const TensorMap& tensors, const std::filesystem::path& path,
                  const Metadata& metadata = {});
/// What `save_tensors` was given, or what another program put in a safetensors header. It is empty
/// for a file without any.
Metadata load_metadata(const std::filesystem::path& path);

/// Like `load_tensors`, for a file that is compiled into the program or fetched from a store. The
/// tensors are copies.
TensorMap tensors_from_bytes(std::span<const std::byte> bytes,
                             const TensorFileOptions& options = {});
/// The contents of a safetensors file.
std::vector<std::byte> tensors_to_bytes(const TensorMap& tensors);

Tensor load_npy(const std::filesystem::path& path);
void save_npy(const Tensor& x, const std::filesystem::path& path);

}  // namespace reprise
