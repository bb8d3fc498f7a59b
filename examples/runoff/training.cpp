#include "training.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "common/progress_bar.h"
#include "common/saved_model.h"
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

/// The part with only `count` of its basins, or with all if that is 0.
Part sample_of(const Part& part, std::int64_t count, Generator& generator) {
  if (count == 0 || count >= std::ssize(part.basins)) return part;
  const Tensor order = randperm(std::ssize(part.basins), {.generator = &generator});
  Part sample{.name = part.name, .period = part.period};
  for (const std::size_t i : sort(slice(order, 0, 0, count)).values.to_vector<std::size_t>()) {
    sample.basins.push_back(part.basins[i]);
  }
  return sample;
}

void add_training_data(const Task& task, const Options& options, Fingerprint& print) {
  const data::Period period = task.train.period;
  print.add(to_string(period.first)).add(to_string(period.last));
  for (const std::size_t position : task.train.basins) {
    const data::Site& basin = task.basins[position];
    print.add(basin.id).add_numbers(std::span(basin.attributes));
    const data::Period days =
        overlap(basin.period, {period.first - window_options(options).warm_up(), period.last});
    for (data::Date date = days.first; date <= days.last; date = date + 1)
      print.add_numbers(task.day(basin, date));
  }
}

bool is_due(std::int64_t epoch, std::int64_t every) { return every > 0 && epoch % every == 0; }

}  // namespace

void Experiment::save(const std::filesystem::path& file) const {
  TensorMap state = nn::state_dict(model);
  state.merge(to_tensors(scaler));
  save_tensors(state, file, describe_model(*options.run.flags));
}

Training train(const Experiment& experiment, const Windows& windows, Report& report) {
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
  // Its own, so that validating changes no dropout mask.
  Generator basin_sampler(options.run.seed);

  Training training;
  TrainingRun run(options.run, report);
  run.state()
      .add_model("model", experiment.model)
      .add("optimizer", optimizer)
      .add("loader", loader);
  run.state().add("basin_sampler", basin_sampler).add("validation_nse", training.validation_nse);
  run.claim("--output", experiment.output);
  run.begin([&](Fingerprint& data) { add_training_data(experiment.task, options, data); },
            [&](const auto& file) { experiment.save(file); });
  const auto train_epoch = [&] {
    optimizer.set_lr(options.rate_in(run.epoch()));
    ProgressBar bar(fmt::format("epoch {}, step", run.epoch()), loader.size());
    run.run_epoch(loader, [&](const Batch& batch) {
      run.add_step(step(batch).item());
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
      experiment.save(experiment.output / fmt::format("model_epoch{:03}.safetensors", epoch));
    }
    std::string line = fmt::format("epoch {}: loss {:.4f}", epoch, run.last_loss());
    const Part& validation = experiment.task.validation;
    if (options.run.leads() && !run.is_cut_short() && !validation.basins.empty() &&
        is_due(epoch, options.validate_every)) {
      training.validation =
          simulate(sample_of(validation, options.validation_sample, basin_sampler));
      training.validation_nse = median_of(kNse, training.validation);
      const double kge = median_of(kKge, training.validation);
      line +=
          fmt::format("; validation median NSE {:.3f}, KGE {:.3f}", training.validation_nse, kge);
      run.log({{"validation/median_nse", training.validation_nse}, {"validation/median_kge", kge}});
    }
    fmt::print("{}\n", line);
    std::fflush(stdout);
    run.end_epoch();
  }
  training.first_loss = run.first_loss();
  training.last_loss = run.last_loss();
  report.profile = profiler.profile();
  report.compile = step.stats();
  return training;
}

}  // namespace examples::runoff
