// Finds the break-even density by bisection on the CPU's cost model.
#include "prune/break_even.h"

namespace reprise::detail {

double break_even_density(const ConvGeometry& geometry) {
  const double dense_cycles = cpu::dense_step_cycles(geometry);
  const std::int64_t weights = geometry.weights();
  std::int64_t wins = 0;
  for (std::int64_t loses = weights + 1; loses - wins > 1 + weights / 1000;) {
    const std::int64_t entries = (wins + loses) / 2;
    const double sparse_cycles = cpu::sparse_step_cycles(geometry, entries);
    (kRequiredSparseGain * sparse_cycles < dense_cycles ? wins : loses) = entries;
  }
  return static_cast<double>(wins) / static_cast<double>(weights);
}

}  // namespace reprise::detail
