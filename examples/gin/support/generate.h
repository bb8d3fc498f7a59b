// The graphs to train on without --data.
#pragma once

#include <cstdint>

#include "reprise/data/graph_dataset.h"

namespace examples::gin {

/// Made-up molecules of MUTAG's size. Each is a ring with side chains, and its class says whether
/// two rare kinds of atom are bonded or lie apart, which only the edges tell. They are the same in
/// every run.
reprise::data::GraphDataset generate_molecules(std::int64_t count);

}  // namespace examples::gin
