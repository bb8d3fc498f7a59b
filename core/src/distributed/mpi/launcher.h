// Detects an MPI launcher, such as mpirun or srun, from the environment.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

namespace reprise::detail {

/// Whether a launcher started this process, by what Open MPI, MPICH and Slurm's PMIx set.
inline bool was_launched() {
  constexpr std::array kVariables{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"};
  return std::ranges::any_of(kVariables, [](auto name) { return std::getenv(name) != nullptr; });
}

}  // namespace reprise::detail
