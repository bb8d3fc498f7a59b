// A whole run: sets the experiment up, trains and prunes, and saves the results.
#include "program.h"

#include "../training.h"
#include "common/job.h"
#include "evaluation.h"
#include "pretrained_resnet.h"

namespace examples::sparse_cnn {
namespace {

/// The weights say how many channels and classes the model has, since neither end is ever pruned.
void only_predict(const Options& options, const SavedModel& saved) {
  Report report{.device = options.run.start(), .config = options.run.flags->settings()};
  if (!options.run.leads()) return;
  std::int64_t channels = 1, classes = 1;
  for (const auto& [name, x] : reprise::load_tensors(options.run.load)) {
    if ((name == "conv1.weight" || name == "features.0.weight") && x.rank() == 4)
      channels = x.size(1);
    if ((name.starts_with("classifier.") || name.starts_with("fc.")) && name.ends_with("bias"))
      classes = x.numel();
  }
  Model model = options.architecture().make(channels, options.size, classes);
  saved.load_into(model);
  nn::move_to(model, report.device);
  Names names = saved.list("classes");
  names.resize(classes);
  predict_files(model, channels, names, options, report);
  finish(report, options.run);
}

void run_with(Options& options, const CommandLine& flags) {
  const SavedModel saved(options.run.load, flags);
  const std::filesystem::path backbone =
      options.pretrained.empty() ? "" : adopt_pretrained(options, flags);
  options.settle(flags);
  if (options.run.only_predicts()) return only_predict(options, saved);
  Experiment experiment(options, saved, backbone);
  train(experiment);
  if (options.run.saves()) experiment.save(options.run.save);
  if (options.run.leads() && !options.export_path.empty())
    nn::save(experiment.model, options.export_path, {.dense = true});
  experiment.report_classes();
  if (options.run.leads() && !options.run.predict_on.empty()) {
    predict_files(experiment.model, experiment.images.channels, experiment.classes(), options,
                  experiment.report);
  }
  finish(experiment.report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("sparse_cnn",
                     "Trains a CNN, prunes it, and trains on with the kept weights alone.", argc,
                     argv, run_with);
}

}  // namespace examples::sparse_cnn
