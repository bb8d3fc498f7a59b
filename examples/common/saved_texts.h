// Names that are saved beside weights, in files that can hold only tensors.
#pragma once

#include <string>
#include <vector>

#include "reprise/core/tensor.h"

namespace examples {

/// uint8: the bytes of each text, and a 0 after it.
reprise::Tensor pack_texts(const std::vector<std::string>& texts);
std::vector<std::string> unpack_texts(const reprise::Tensor& bytes);

}  // namespace examples
