// The file of --predictions: a row for each basin and day.
#pragma once

#include <string>

#include "common/report.h"
#include "experiment.h"

namespace examples::runoff {

void write_test_predictions(const Experiment& experiment, const Simulations& simulations,
                            Report& report);

/// Simulates all days of the basins in --predict-on, one basin at a time.
void predict(const Experiment& experiment, Report& report);

}  // namespace examples::runoff
