// A basin's observed and simulated flow, side by side.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "metrics.h"
#include "reprise/data/date.h"

namespace examples::runoff {

/// One basin over one period, in the flow's own unit.
struct Simulation {
  std::string basin;
  reprise::data::Period period;
  std::vector<float> observed, simulated;  ///< For each day; NaN in a gap.
  Agreement agreement = {};
};

/// For each target, each basin.
using Simulations = std::vector<std::vector<Simulation>>;

inline double median_of(const Metric& metric, std::span<const Simulation> simulations) {
  std::vector<double> scores;
  for (const Simulation& simulation : simulations) scores.push_back(metric(simulation.agreement));
  return median(scores);
}

}  // namespace examples::runoff
