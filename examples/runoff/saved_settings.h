// The settings that decide what a model computes are saved with its weights.
#pragma once

#include "common/command_line.h"
#include "reprise/core/tensor_files.h"
#include "runoff/options.h"

namespace examples::runoff {

reprise::TensorMap settings_to_save(const Options& options);

/// Moves any that `saved` has into `options`. Throws if a flag or the configuration asks for
/// others.
void take_saved_settings(reprise::TensorMap& saved, Options& options, const CommandLine& flags);

}  // namespace examples::runoff
