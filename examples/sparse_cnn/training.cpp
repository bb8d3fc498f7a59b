// The training loop: SGD on the dense model, and then with one-shot or gradual magnitude pruning,
// or with PruneFL's adaptive pruning.
#include "training.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "common/progress_bar.h"

namespace examples::sparse_cnn {

using namespace reprise;

namespace {

/// `after_step` gets the number of steps taken in this stage, and may change the masks.
void train_stage(Experiment& experiment, const std::function<Tensor(const data::ImageBatch&)>& body,
                 const std::function<void(std::int64_t)>& after_step = nullptr) {
  Stage& stage = experiment.stage;
  auto step = compile(body, {.enabled = !experiment.options.run.eager});
  const std::int64_t steps = experiment.steps_in_stage();
  if (steps > 0 && experiment.is_stage_over()) return;  // The checkpoint is from the stage's end.
  ProgressBar bar("step", steps);
  experiment.images.train.reset_stats();
  const Profiler profiler;
  while (!experiment.is_stage_over()) {
    for (const data::ImageBatch& batch : experiment.images.train) {
      experiment.run.add_step(step(batch));
      stage.largest_batch = std::max(stage.largest_batch, batch.labels.numel());
      bar.update(++stage.steps, [&] {
        const std::int64_t batches = experiment.images.train.size();
        return fmt::format("epoch {}/{}  loss {:.4f}", (stage.steps - 1) / batches + 1,
                           (steps - 1) / batches + 1, experiment.run.step_loss());
      });
      const Profiler::Pause pause;
      if (after_step) after_step(stage.steps);
      if (stage.steps % experiment.images.train.size() == 0) experiment.validate();
      if (experiment.is_stage_over()) break;
      experiment.run.save_if_due();
    }
  }
  experiment.run.end(profiler, step.stats());
  const Profiler::Pause pause;
  experiment.end_stage();
}

/// A pruned weight's gradient decides whether it grows back, and costs what a dense layer does. So
/// only one round in ten takes it, and the last before each new mask.
bool samples_importance(const Options& options, std::int64_t step) {
  constexpr std::int64_t kRoundsPerSample = 10;
  const std::int64_t round = step / kRoundSteps;
  for (std::int64_t i = 1; i <= kRoundSteps; ++i) {
    if (options.rebuilds_after(round * kRoundSteps + i)) return true;
  }
  return (round + 1) % kRoundsPerSample == 0;
}

void train_adaptively(Experiment& experiment, AdaptivePruning& adaptive) {
  const Options& options = experiment.options;
  const auto step = [&](const data::ImageBatch& batch) {
    const bool samples = samples_importance(options, experiment.stage.steps);
    const Tensor loss = loss_of(experiment.model(batch.images), batch.labels, options.loss());
    Gradients gradients = backward(loss, {.dense_gradients = samples});
    experiment.group.average(gradients, batch.labels.numel(), {.dense_gradients = samples});
    if (samples) adaptive.observe(gradients);
    experiment.optimizer.update(gradients);
    return experiment.group.average(loss, batch.labels.numel());
  };
  const std::int64_t steps = experiment.steps_in_stage();
  train_stage(experiment, step, [&](std::int64_t taken) {
    if (taken % kRoundSteps == 0 && samples_importance(options, taken - 1)) adaptive.end_round();
    if (!options.rebuilds_after(taken) || taken == steps) return;
    const AdaptivePruning::Change change = adaptive.rebuild_masks(taken / kRoundSteps);
    experiment.choose_forms();
    experiment.report_new_masks(taken, change);
  });
}

}  // namespace

void train(Experiment& experiment) {
  const Options& options = experiment.options;
  Stage& stage = experiment.stage;
  const auto step = [&](const data::ImageBatch& batch) {
    return train_step(experiment.model, experiment.optimizer, batch.images, batch.labels,
                      options.loss(), experiment.group);
  };
  experiment.begin();
  if (!stage.is_pruning) train_stage(experiment, step);
  experiment.report_dense();
  if (options.pruned_epochs == 0) return;

  const bool was_pruning = stage.is_pruning;  // Only a resumed run was.
  if (!was_pruning) experiment.begin_pruning();
  if (experiment.adaptive) {
    train_adaptively(experiment, *experiment.adaptive);
  } else if (options.gradual) {
    const nn::GradualPruning schedule{.final_density = options.density,
                                      .last_step = (experiment.steps_in_stage() + 1) / 2,
                                      .every = options.prune_every};
    train_stage(experiment, step, [&](std::int64_t taken) {
      if (schedule.is_due(taken)) experiment.prune_to(schedule.density_at(taken));
    });
  } else {
    if (!was_pruning) {
      experiment.prune_to(options.density);
      stage.just_pruned_accuracy = experiment.test_accuracy();
    }
    experiment.report_just_pruned();
    train_stage(experiment, step);
  }
  experiment.report_pruned();
}

}  // namespace examples::sparse_cnn
