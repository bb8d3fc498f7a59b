// Simulating the flow of basins with a trained model.
#pragma once

#include <functional>
#include <vector>

#include "../model.h"
#include "options.h"
#include "simulation.h"
#include "windows.h"

namespace examples::runoff {

WindowOptions window_options(const Options& options);

/// Runs a model over a part's basins. It borrows all that it is given.
class Simulator {
 public:
  Simulator(const Model& model, const Task& task, const Scaler& scaler, const Options& options,
            reprise::Device device);

  /// A day's flow is the last output of the window that ends there. Without a window it is NaN.
  std::vector<Simulation> operator()(const Part& part);

 private:
  const Task& task_;
  const Scaler& scaler_;
  const Options& options_;
  reprise::Device device_;
  reprise::Compiled<std::function<reprise::Tensor(const Batch&)>> last_outputs_;
};

}  // namespace examples::runoff
