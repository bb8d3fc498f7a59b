// The training loop: Adam on shuffled windows, with saving and validation between epochs.
#include "training.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/progress_bar.h"
#include "common/training_run.h"

namespace examples::runoff {
namespace {

using namespace reprise;

nn::Optimizer make_optimizer(const Model& model, const Options& options) {
  if (options.optimizer == "adamw") return nn::AdamW(model);
  return nn::Adam(model);
}

StepOptions step_options(const Options& options) {
  const Loss loss = options.loss == "nse"   ? Loss::nse
                    : options.loss == "mse" ? Loss::mse
                                            : Loss::rmse;
  return {loss, options.max_gradient_norm, options.run.group};
}

data::LoaderOptions shuffling(const Options& options, Device device, std::int64_t windows) {
  data::LoaderOptions loading = options.loader.for_training(device, options.run);
  if (options.steps_per_epoch > 0) {
    const std::int64_t in_a_step = loading.batch_size * loading.shard.size;
    loading.epoch_size = std::min(windows, options.steps_per_epoch * in_a_step);
  }
  return loading;
}

bool is_due(std::int64_t epoch, std::int64_t every) { return every > 0 && epoch % every == 0; }

}  // namespace

Validation train(const Experiment& experiment, const Windows& windows, Report& report) {
  const Options& options = experiment.options;
  nn::Optimizer optimizer = make_optimizer(experiment.model, options);
  auto step = compile(
      [&, stepping = step_options(options)](const Batch& batch) {
        return train_step(experiment.model, optimizer, batch, stepping);
      },
      {.enabled = !options.run.eager});
  data::Loader loader(windows, shuffling(options, experiment.device, windows.size()));
  Simulator simulate(experiment.model, experiment.task, experiment.scaler, options,
                     experiment.device);
  // A generator of its own, so that validating changes no dropout mask.
  Generator basin_sampler(options.run.seed);

  Validation latest;
  TrainingRun run(options.run, report);
  run.state().add_model("model", experiment.model).add("optimizer", optimizer);
  run.state().add("loader", loader).add("basin_sampler", basin_sampler);
  run.state().add("validation_nse", latest.median_nse);
  run.claim("--output", experiment.output);
  run.begin([&](Fingerprint& data) { experiment.add_training_data(data); },
            [&](const auto& file) { experiment.save(file); });
  const auto train_epoch = [&] {
    optimizer.set_lr(options.rate_in(run.epoch()));
    ProgressBar bar = run.epoch_bar(loader.size());
    run.run_epoch(loader, [&](const Batch& batch) {
      run.add_step(step(batch));
      bar.update(run.steps_in_epoch(), [&] { return fmt::format("loss {:.4f}", run.last_loss()); });
    });
  };

  const Profiler profiler;
  while (run.has_epochs_left()) {
    train_epoch();
    const Profiler::Pause pause;
    const std::int64_t epoch = run.epoch();
    const bool is_last = epoch == options.run.epochs || run.is_out_of_steps();
    if (!experiment.output.empty() && (is_last || is_due(epoch, options.save_every))) {
      experiment.save_epoch(epoch);
    }
    std::string scored;
    const Part& validation = experiment.task.validation;
    if (options.run.leads() && !run.is_cut_short() && !validation.basins.empty() &&
        is_due(epoch, options.validate_every)) {
      latest.simulations =
          simulate(sample_of(validation, options.validation_sample, basin_sampler));
      latest.median_nse = median_of(kNse, latest.simulations);
      const double kge = median_of(kKge, latest.simulations);
      scored = fmt::format("; validation median NSE {:.3f}, KGE {:.3f}", latest.median_nse, kge);
      run.log({{"validation/median_nse", latest.median_nse}, {"validation/median_kge", kge}});
    }
    run.print_epoch(scored);
    run.end_epoch();
  }
  run.end(profiler, step.stats());
  return latest;
}

}  // namespace examples::runoff
