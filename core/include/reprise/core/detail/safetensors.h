// The safetensors format whatever the file's name, for the formats that are built on it.
#pragma once

#include <filesystem>

#include "reprise/core/tensor_files.h"

namespace reprise::detail {

void save_safetensors(const TensorMap& tensors, const std::filesystem::path& path,
                      const Metadata& metadata = {});
TensorMap load_safetensors(const std::filesystem::path& path);

}  // namespace reprise::detail
