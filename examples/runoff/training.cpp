// The training loop: Adam on shuffled windows, with saving and validation between epochs.
#include "training.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "common/early_stop.h"
#include "common/progress_bar.h"
#include "common/training_run.h"

namespace examples::runoff {
namespace {

using namespace reprise;

nn::Optimizer make_optimizer(const Model& model, const Options& options) {
  if (options.optimizer == "adamw") return nn::AdamW(model);
  return nn::Adam(model);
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

/// The loss must fall by more than this to count as progress, as in NeuralHydrology.
constexpr double kLeastProgress = 1e-4;

/// Returns the loss, and the end of the epoch's line.
std::pair<double, std::string> validate(Simulator& simulate, const Part& part, Validation& latest,
                                        TrainingRun& run) {
  latest.outcome = simulate(part);
  const auto& [simulations, loss] = latest.outcome;
  latest.median_nse = median_of(kNse, simulations[0]);
  const double kge = median_of(kKge, simulations[0]);
  run.log({{"validation/median_nse", latest.median_nse},
           {"validation/median_kge", kge},
           {"validation/loss", loss}});
  return {loss, fmt::format("; validation median NSE {:.3f}, KGE {:.3f}, loss {:.4f}",
                            latest.median_nse, kge, loss)};
}

}  // namespace

Validation train(const Experiment& experiment, const Windows& windows, Report& report) {
  const Options& options = experiment.options;
  nn::Optimizer optimizer = make_optimizer(experiment.model, options);
  auto step = compile(
      [&, stepping = step_options(options, options.run.group)](const Batch& batch) {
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
  EarlyStop early(run, experiment.model,
                  {.patience = options.run.patience, .min_delta = kLeastProgress});
  std::optional<nn::ReduceLrOnPlateau> plateau;
  double plateau_rate = options.run.lr;
  if (options.plateau_factor < 1) {
    plateau.emplace(
        nn::PlateauOptions{.factor = options.plateau_factor, .patience = options.plateau_patience});
    run.state().add("plateau", *plateau).add("plateau_rate", plateau_rate);
  }
  run.claim("--output", experiment.output);
  run.begin([&](Fingerprint& data) { experiment.add_training_data(data); },
            [&](const auto& file) { experiment.save(file); });
  experiment.describe_run();
  const auto train_epoch = [&] {
    optimizer.set_lr(plateau ? plateau_rate : options.rate_in(run.epoch()));
    ProgressBar bar = run.epoch_bar(loader.size());
    run.run_epoch(loader, [&](const Batch& batch) {
      run.add_step(step(batch));
      bar.update(run.steps_in_epoch(), [&] { return fmt::format("loss {:.4f}", run.last_loss()); });
    });
  };

  const Profiler profiler;
  const Part& validation = experiment.task.validation;
  while (run.has_epochs_left() && !early.should_stop()) {
    train_epoch();
    const Profiler::Pause pause;
    const std::int64_t epoch = run.epoch();
    const bool is_last = epoch == options.run.epochs || run.is_out_of_steps();
    if (is_last || is_due(epoch, options.save_every)) experiment.save_epoch(epoch);
    double loss = NAN;
    std::string scored;
    if (options.run.leads() && !run.is_cut_short() && !validation.basins.empty() &&
        is_due(epoch, options.validate_every)) {
      std::tie(loss, scored) = validate(
          simulate, sample_of(validation, options.validation_sample, basin_sampler), latest, run);
    }
    if (early.is_on() || plateau)
      loss = options.run.group.broadcast(tensor(static_cast<float>(loss))).item<float>();
    if (epoch > options.min_epochs) early.add(loss, epoch);
    if (plateau && !std::isnan(loss) && plateau->step(optimizer, loss)) {
      plateau_rate = optimizer.lr();
      scored += fmt::format("; the rate falls to {:g}", plateau_rate);
    }
    if (early.should_stop()) experiment.save_epoch(epoch);
    run.print_epoch(scored);
    run.end_epoch();
  }
  run.end(profiler, step.stats());
  early.finish(report);
  experiment.save_best(early.best_epoch() > 0);
  if (early.best_epoch() > 0 && options.run.leads()) {
    latest.outcome = simulate(validation);
    latest.median_nse = median_of(kNse, latest.outcome.simulations[0]);
  }
  return latest;
}

}  // namespace examples::runoff
