// Training in CRAT-Pred's two phases.
#pragma once

#include "common/report.h"
#include "support/options.h"

namespace examples::trajectory {

/// Runs both phases, and prints a line for each epoch. It adds the profile, the first and last
/// losses and each epoch's figures to the report. Under --patience either phase may end early.
void train(Model& model, const Scenes& files, const CachedScenes& scenes,
           const CachedScenes& validation, const Options& options, Report& report);

}  // namespace examples::trajectory
