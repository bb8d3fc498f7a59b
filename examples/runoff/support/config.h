// NeuralHydrology's configuration files, as a source of options.
#pragma once

#include "common/command_line.h"
#include "options.h"

namespace examples::runoff {

/// Reads `options.config`, a NeuralHydrology run configuration, into those options that no flag has
/// set. Throws for a key that is unknown, or that would change the results and is not supported.
void apply_config(Options& options, const CommandLine& flags);

}  // namespace examples::runoff
