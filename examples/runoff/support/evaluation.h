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
StepOptions step_options(const Options& options, const Group& group = {});

struct Outcome {
  Simulations simulations;
  double loss = NAN;  ///< The mean over the observed days.
};

/// Runs a model over a part's basins. It borrows all that it is given.
class Simulator {
 public:
  Simulator(const Model& model, const Task& task, const Scaler& scaler, const Options& options,
            reprise::Device device);

  /// A day's flow is the last output of the window that ends there. Without a window it is NaN.
  Outcome operator()(const Part& part, bool shows_progress = true);

  reprise::CompileStats stats() const { return run_.stats(); }

 private:
  struct Result {
    reprise::Tensor last_outputs, loss, observations;
    REPRISE_FIELDS(last_outputs, loss, observations)
  };

  const Task& task_;
  const Scaler& scaler_;
  const Options& options_;
  reprise::Device device_;
  reprise::Compiled<std::function<Result(const Batch&)>> run_;
};

}  // namespace examples::runoff
