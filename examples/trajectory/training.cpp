#include "training.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>

#include "common/process.h"
#include "common/progress_bar.h"
#include "common/saved_model.h"
#include "common/training_run.h"

namespace examples::trajectory {
namespace {

using namespace reprise;

/// Real batches fall into about a dozen buckets, and rare ones must not push those out.
constexpr int kMostPlans = 64;

/// Of the epoch under way, or between two of the one before.
struct Errors {
  double scenes = 0, min_ade_sum = 0;
  REPRISE_FIELDS(scenes, min_ade_sum)

  double min_ade() const { return scenes > 0 ? min_ade_sum / scenes : NAN; }
};

class Trainer {
 public:
  Trainer(Model& model, const CachedScenes& scenes, const Options& options, Report& report)
      : model_(model),
        options_(options),
        group_(options.run.group),
        report_(report),
        loader_(scenes, collate, options.loader.for_training(report.device, options.run)),
        adam_(make_optimizer(model)),
        run_(options.run, report) {
    run_.state().add_model("model", model).add("optimizer", adam_).add("loader", loader_);
    run_.state().add("errors", errors_);
  }

  void run(const Scenes& files) {
    run_.begin([&](Fingerprint& data) { files.add_to(data); },
               [&](const auto& file) {
                 nn::save(model_, file, {.metadata = describe_model(*options_.run.flags)});
               });
    const Profiler profiler;
    run_phase(Phase::first, 1, options_.phase_epochs);
    run_phase(Phase::second, options_.phase_epochs + 1, options_.run.epochs);
    report_.profile = profiler.profile();
    report_.metrics.insert(report_.metrics.end(), {{"first_loss", run_.first_loss()},
                                                   {"last_loss", run_.last_loss()},
                                                   {"train_min_ade", errors_.min_ade()}});
  }

 private:
  void run_phase(Phase phase, std::int64_t first_epoch, std::int64_t last_epoch) {
    auto step = compile(
        [&](const Batch& batch) {
          return train_step(model_, adam_, batch, phase, options_.initial_state(), group_);
        },
        {.enabled = !options_.run.eager, .max_plans = kMostPlans});
    while (run_.has_epochs_left() && run_.epoch() <= last_epoch) {
      const std::int64_t done = run_.epoch() - first_epoch;
      if (run_.steps_in_epoch() == 0) {
        errors_ = {};
        if (done == 0) adam_ = make_optimizer(model_);
      }
      adam_.set_lr(done < options_.decay_after ? options_.run.lr : options_.run.lr / 10);
      const data::LoaderStats loading = loader_.stats();
      const CompileStats compiling = step.stats();
      run_epoch(step, phase);
      const Profiler::Pause pause;
      group_.broadcast_model(model_);  // Each rank has kept running statistics of its own.
      report_.compile = step.stats();
      record(phase, loading, compiling);
      run_.end_epoch({{"train/min_ade", errors_.min_ade()}});
    }
  }

  template <class Step>
  void run_epoch(Step& step, Phase phase) {
    ProgressBar bar(fmt::format("epoch {}, step", run_.epoch()), loader_.size());
    run_.run_epoch(loader_, [&](const Batch& batch) {
      const double scenes = group_.all_reduce(static_cast<double>(batch.size()));
      if (scenes == 0) return;
      const StepResult result =
          batch.size() > 0 ? step(batch) : idle_step(model_, adam_, phase, group_);
      run_.add_step(result.loss.item<double>() / scenes, scenes);
      errors_.scenes += scenes;
      errors_.min_ade_sum += result.min_ade.item<double>();
      bar.update(run_.steps_in_epoch(),
                 [&] { return fmt::format("loss {:.2f}", run_.last_loss()); });
    });
    if (run_.steps_in_epoch() == 0) {
      throw Error("every training scene is damaged. Run without --skip-damaged to see why.");
    }
  }

  /// The statistics are those from before the epoch.
  void record(Phase phase, const data::LoaderStats& loading, const CompileStats& compiling) {
    const double seconds = loader_.stats().loop_seconds - loading.loop_seconds;
    const double waiting = (loader_.stats().wait_seconds - loading.wait_seconds) / seconds;
    const auto steps = static_cast<double>(report_.compile.calls - compiling.calls);
    const auto replays = static_cast<double>(report_.compile.replays - compiling.replays);
    fmt::print("epoch {}: loss {:.2f}, minADE {:.3f} m of {}; {:.1f} steps/s, waited {:.1f} %\n",
               run_.epoch(), run_.last_loss(), errors_.min_ade(),
               phase == Phase::first ? "mode 0" : "modes 1 to 5", steps / seconds, 100 * waiting);
    std::fflush(stdout);
    report_.metric_groups.push_back({"epochs",
                                     std::to_string(run_.epoch()),
                                     {{"loss", run_.last_loss()},
                                      {"min_ade", errors_.min_ade()},
                                      {"steps_per_second", steps / seconds},
                                      {"replayed_fraction", replays / steps},
                                      {"data_wait_fraction", waiting},
                                      {"peak_rss_mb", peak_resident_megabytes()}}});
  }

  Model& model_;
  const Options& options_;
  const Group& group_;
  Report& report_;
  data::Loader<Batch> loader_;
  nn::Adam adam_;
  Errors errors_;
  TrainingRun run_;
};

}  // namespace

void train(Model& model, const Scenes& files, const CachedScenes& scenes, const Options& options,
           Report& report) {
  Trainer(model, scenes, options, report).run(files);
}

}  // namespace examples::trajectory
