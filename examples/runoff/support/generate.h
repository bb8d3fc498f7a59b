// The basins to train on without --data.
#pragma once

#include <cstdint>

#include "reprise/data/site_dataset.h"

namespace examples::runoff {

/// Made-up weather, and the flow that it causes in basins with a snow pack, a soil and a linear
/// reservoir. The attributes tell how they differ. It is the same in every run.
reprise::data::SiteDataset generate_basins(std::int64_t count, std::int64_t years);

}  // namespace examples::runoff
