// Running a trained model over many scenes: to score it, or to write its paths.
#pragma once

#include "common/report.h"
#include "metrics.h"
#include "options.h"

namespace examples::trajectory {

/// In evaluation mode.
reprise::Tensor predict(const Model& model, const Batch& batch, const Options& options);

struct Scores {
  Score of_one, of_all;  ///< Of mode 0, and of the best of all modes.
};

/// The ranks share the work, and each gets the whole result.
Scores evaluate(const Model& model, const CachedScenes& scenes, const Options& options,
                reprise::Device device);

/// Streams --predictions: each point of each mode's path, in the city's coordinates.
void write_paths(const Model& model, const Scenes& scenes, const Options& options, Report& report);

}  // namespace examples::trajectory
