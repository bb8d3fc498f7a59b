// Brings a state's names and layouts to those of the model that loads it.
#pragma once

#include <string>
#include <vector>

#include "reprise/nn/state.h"

namespace reprise::detail {

/// Renames, leaves out, transposes and joins as the options say. What cannot be done is added to
/// `problems`.
TensorMap renamed(TensorMap state, const nn::LoadOptions& options,
                  std::vector<std::string>& problems);

}  // namespace reprise::detail
