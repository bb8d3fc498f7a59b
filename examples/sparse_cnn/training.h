// Training in two stages: dense, and then pruned.
#pragma once

#include "support/experiment.h"

namespace examples::sparse_cnn {

/// Trains, prunes and trains on. A resumed run skips what its checkpoint has done.
void train(Experiment& experiment);

}  // namespace examples::sparse_cnn
