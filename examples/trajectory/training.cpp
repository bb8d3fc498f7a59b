// The training loop: the whole network learns one mode, and then the other five decoders learn.
#include "training.h"

#include <fmt/format.h>

#include "common/early_stop.h"
#include "common/progress_bar.h"
#include "common/saved_model.h"
#include "common/training_run.h"
#include "support/epoch_report.h"
#include "support/evaluation.h"

namespace examples::trajectory {

using namespace reprise;

void train(Model& model, const Scenes& files, const CachedScenes& scenes,
           const CachedScenes& validation, const Options& options, Report& report) {
  // Real batches fall into about a dozen buckets, and rare ones must not push those out.
  constexpr int kMostPlans = 64;
  const Group& group = options.run.group;
  data::Loader<Batch> loader(scenes, collate,
                             options.loader.for_training(report.device, options.run));
  nn::Adam adam = make_optimizer(model);

  EpochError error;
  TrainingRun run(options.run, report);
  run.state().add_model("model", model).add("optimizer", adam).add("loader", loader);
  run.state().add("errors", error);
  EarlyStop early(run, model, {.mode = nn::Goal::min, .patience = options.run.patience});
  std::int64_t first_phase = options.phase_epochs;  // Its length, which an early stop shortens.
  if (early.is_on()) run.state().add("first_phase", first_phase);
  run.begin([&](Fingerprint& data) { files.add_to(data); },
            [&](const auto& file) {
              nn::save(model, file, {.metadata = describe_model(*options.run.flags)});
            });

  const Profiler profiler;
  for (const Phase phase : {Phase::first, Phase::second}) {
    auto step = compile(
        [&](const Batch& batch) {
          return train_step(model, adam, batch, phase, options.initial_state(), group);
        },
        {.enabled = !options.run.eager, .max_plans = kMostPlans});
    const auto train_epoch = [&] {
      ProgressBar bar = run.epoch_bar(loader.size());
      run.run_epoch(loader, [&](const Batch& batch) {
        const double count = group.all_reduce(static_cast<double>(batch.size()));
        if (count == 0) return;
        const StepResult result =
            batch.size() > 0 ? step(batch) : idle_step(model, adam, phase, group);
        run.add_step(result.loss / count, count);
        error.scenes += count;
        run.read_late(result.min_ade,
                      [&](const Tensor& sum) { error.min_ade_sum += sum.item<double>(); });
        bar.update(run.steps_in_epoch(),
                   [&] { return fmt::format("loss {:.2f}", run.last_loss()); });
      });
      if (run.steps_in_epoch() == 0) {
        throw Error("every training scene is damaged. Run without --skip-damaged to see why.");
      }
    };

    const std::int64_t first_epoch = phase == Phase::first ? 1 : first_phase + 1;
    const std::int64_t last_epoch = phase == Phase::first
                                        ? first_phase
                                        : options.run.epochs - (options.phase_epochs - first_phase);
    while (run.has_epochs_left() && run.epoch() <= last_epoch && !early.should_stop()) {
      const std::int64_t done = run.epoch() - first_epoch;
      if (run.steps_in_epoch() == 0) {  // A run may also resume in the middle of an epoch.
        error = {};
        if (done == 0) adam = make_optimizer(model);
      }
      adam.set_lr(done < options.decay_after ? options.run.lr : options.run.lr / 10);
      const Counters before{loader.stats(), step.stats()};
      train_epoch();
      const Profiler::Pause pause;
      group.broadcast_model(model);  // Each rank has kept running statistics of its own.
      report.compile = step.stats();
      report_epoch(run, phase, error, before, {loader.stats(), report.compile}, report);
      double score = NAN;
      if (early.is_on() && !run.is_cut_short()) {
        const Scores scores = evaluate(model, validation, options, report.device);
        score = (phase == Phase::first ? scores.of_one : scores.of_all).min_ade();
        fmt::print("  validation minADE {:.3f} m\n", score);
        early.add(score, run.epoch());
      }
      const bool ends_first_phase = phase == Phase::first && !run.is_cut_short() &&
                                    (early.should_stop() || run.epoch() == last_epoch);
      if (ends_first_phase) {
        first_phase = run.epoch();
        early.restore_best(report);
        early.restart();
      }
      run.end_epoch({{"train/min_ade", error.min_ade()}, {"validation/min_ade", score}});
      if (ends_first_phase) break;
    }
  }
  run.end(profiler, report.compile);
  early.finish(report);
  report.add_losses();
  report.metrics.emplace_back("train_min_ade", error.min_ade());
}

}  // namespace examples::trajectory
