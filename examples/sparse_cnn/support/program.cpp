// A whole run: sets the experiment up, trains and prunes, and saves the results.
#include "program.h"

#include "../training.h"
#include "common/job.h"

namespace examples::sparse_cnn {
namespace {

void run_with(Options& options, const CommandLine& flags) {
  const SavedModel saved(options.run.load, flags);
  options.settle(flags);
  Experiment experiment(options, saved);
  train(experiment);
  if (!options.run.leads()) return;
  if (options.run.saves()) experiment.save(options.run.save);
  if (!options.export_path.empty())
    nn::save(experiment.model, options.export_path, {.dense = true});
  finish(experiment.report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("sparse_cnn",
                     "Trains a CNN, prunes it, and trains on with the kept weights alone.", argc,
                     argv, run_with);
}

}  // namespace examples::sparse_cnn
