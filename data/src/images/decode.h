#pragma once

#include <filesystem>

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// A JPEG or PNG file, whatever its name, as uint8 [channels, height, width].
Tensor decode_image(const std::filesystem::path& path, int channels);

}  // namespace reprise::detail
