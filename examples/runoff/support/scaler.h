// Standardisation, which always uses the means and deviations of the training data.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reprise/core/tensor_files.h"
#include "task.h"

namespace examples::runoff {

struct Scale {
  std::string name;
  float mean = 0, deviation = 1;

  float apply(float value) const { return (value - mean) / deviation; }
  float undo(float value) const { return value * deviation + mean; }
};

struct Scaler {
  std::vector<Scale> inputs, attributes, targets;
};

/// Fits to the training basins. The inputs include the `warm_up` days before the period. Throws for
/// a column that is constant or empty there.
Scaler fit_scaler(const Task& task, std::int64_t warm_up);

// In a file of weights each scale is a tensor of mean and deviation, named by its position and its
// column, as "scaler.inputs.0.prcp". So the weights cannot be used with other columns by mistake.

reprise::TensorMap to_tensors(const Scaler& scaler);
bool holds_scaler(const reprise::TensorMap& state);
/// Gives the options the columns of the scaler in `state`, where they name none or the same ones.
void adopt_columns(const reprise::TensorMap& state, Options& options);
/// Takes the scaler out of what was loaded from `file`. Throws unless it has the task's columns.
Scaler take_scaler(reprise::TensorMap& state, const Task& task, const std::string& file);

}  // namespace examples::runoff
