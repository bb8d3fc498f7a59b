// Data-parallel training. Link reprise::distributed, and start the program with mpirun.
#pragma once

#include "reprise/core/group.h"

namespace reprise::distributed {

/// All the processes that mpirun or srun started, each of which must call this. Without a launcher
/// it is this process alone, and MPI is not touched.
///
/// MPI is started if the program has not done so itself, and then ended at exit.
Group world(const WorldOptions& options = {});

}  // namespace reprise::distributed
