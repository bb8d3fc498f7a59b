// Training in CRAT-Pred's two phases.
#pragma once

#include "common/report.h"
#include "support/options.h"

namespace examples::trajectory {

/// Runs both phases, and prints a line for each epoch. It adds the profile, the first and last
/// losses and each epoch's figures to the report.
void train(Model& model, const Scenes& files, const CachedScenes& scenes, const Options& options,
           Report& report);

}  // namespace examples::trajectory
