// Tensor files that are in memory: compiled into the program, or fetched from a store.
// <reprise/reprise.h> leaves this header out.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "reprise/core/tensor_files.h"

namespace reprise {

/// Like `load_tensors`, from the contents of a file. The tensors are copies.
TensorMap tensors_from_bytes(std::span<const std::byte> bytes,
                             const TensorFileOptions& options = {});

/// The contents of a safetensors file.
std::vector<std::byte> tensors_to_bytes(const TensorMap& tensors);

}  // namespace reprise
