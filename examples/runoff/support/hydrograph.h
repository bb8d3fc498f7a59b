// Hydrographs: charts of flow over time.
#pragma once

#include <string>

#include "simulation.h"

namespace examples::runoff {

/// An SVG chart of the observed and the simulated flow, with `quantity` on its vertical axis.
std::string draw_hydrograph(const Simulation& simulation, const std::string& quantity);

}  // namespace examples::runoff
