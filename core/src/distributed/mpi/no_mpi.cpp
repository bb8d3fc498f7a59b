// A build without MPI. It refuses a launcher, whose processes would each train a model of their
// own.
#include "distributed/mpi/launcher.h"
#include "reprise/distributed/distributed.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::distributed {

Group world(const WorldOptions& /*options*/) {
  if (!detail::was_launched()) return {};
  detail::fail(
      "distributed: mpirun or srun started this program, but it was built without MPI. Install "
      "libopenmpi-dev, and configure Reprise again.");
}

}  // namespace reprise::distributed
