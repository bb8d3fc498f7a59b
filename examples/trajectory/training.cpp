#include "trajectory/training.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "common/process.h"
#include "common/progress_bar.h"

namespace examples::trajectory {
namespace {

using namespace reprise;

/// Real batches fall into about a dozen buckets, and rare ones must not push those out.
constexpr int kMostPlans = 64;

struct Epoch {
  double steps = 0, replays = 0, scenes = 0;
  double loss = 0, min_ade = 0;  ///< Sums over the scenes.
};

data::LoaderOptions shuffling(const Options& options, Device device) {
  data::LoaderOptions loading = options.loader.options_for(device);
  loading.shuffle = true;
  loading.seed = options.run.seed;
  return loading;
}

class Trainer {
 public:
  Trainer(const Model& model, const CachedScenes& scenes, const Options& options, Report& report)
      : model_(model),
        options_(options),
        report_(report),
        loader_(scenes, collate, shuffling(options, report.device)) {}

  void run() {
    const Profiler profiler;
    run_phase(Phase::first, std::min(options_.phase_epochs, options_.run.epochs));
    run_phase(Phase::second, options_.run.epochs);
    report_.profile = profiler.profile();
    report_.data_wait_fraction = loader_.stats().wait_fraction();
    report_.metrics.insert(
        report_.metrics.end(),
        {{"first_loss", first_loss_}, {"last_loss", last_loss_}, {"train_min_ade", last_min_ade_}});
  }

 private:
  bool is_out_of_steps() const {
    return options_.run.max_steps > 0 && steps_ == options_.run.max_steps;
  }

  void run_phase(Phase phase, std::int64_t last_epoch) {
    nn::Adam adam = make_optimizer(model_);
    auto step = compile(
        [&](const Batch& batch) {
          return train_step(model_, adam, batch, phase, options_.initial_state());
        },
        {.enabled = !options_.run.eager, .max_plans = kMostPlans});
    for (std::int64_t done = 0; epoch_ < last_epoch && !is_out_of_steps(); ++done) {
      ++epoch_;
      adam.set_lr(done < options_.decay_after ? options_.run.lr : options_.run.lr / 10);
      const data::LoaderStats before = loader_.stats();
      record(run_epoch(step), phase, before);
      report_.compile = step.stats();
    }
  }

  template <class Step>
  Epoch run_epoch(Step& step) {
    const std::int64_t replays = step.stats().replays;
    ProgressBar bar(fmt::format("epoch {}, step", epoch_), loader_.size());
    Epoch epoch;
    for (const Batch& batch : loader_) {
      if (batch.size() == 0) continue;
      const StepResult result = step(batch);
      ++steps_;
      ++epoch.steps;
      epoch.scenes += static_cast<double>(batch.size());
      epoch.loss += result.loss.item<double>();
      epoch.min_ade += result.min_ade.item<double>();
      if (!std::isfinite(epoch.loss)) {
        throw Error(fmt::format("the loss became {} in step {}. Lower --lr.", epoch.loss, steps_));
      }
      bar.update(std::llround(epoch.steps),
                 [&] { return fmt::format("loss {:.2f}", epoch.loss / epoch.scenes); });
      if (is_out_of_steps()) break;
    }
    if (epoch.steps == 0) {
      throw Error("every training scene is damaged. Run without --skip-damaged to see why.");
    }
    epoch.replays = static_cast<double>(step.stats().replays - replays);
    return epoch;
  }

  void record(const Epoch& epoch, Phase phase, const data::LoaderStats& before) {
    const double seconds = loader_.stats().loop_seconds - before.loop_seconds;
    const double waiting = (loader_.stats().wait_seconds - before.wait_seconds) / seconds;
    last_loss_ = epoch.loss / epoch.scenes;
    last_min_ade_ = epoch.min_ade / epoch.scenes;
    if (epoch_ == 1) first_loss_ = last_loss_;
    fmt::print("epoch {}: loss {:.2f}, minADE {:.3f} m of {}; {:.1f} steps/s, waited {:.1f} %\n",
               epoch_, last_loss_, last_min_ade_, phase == Phase::first ? "mode 0" : "modes 1 to 5",
               epoch.steps / seconds, 100 * waiting);
    std::fflush(stdout);
    report_.metric_groups.push_back({"epochs",
                                     std::to_string(epoch_),
                                     {{"loss", last_loss_},
                                      {"min_ade", last_min_ade_},
                                      {"steps_per_second", epoch.steps / seconds},
                                      {"replayed_fraction", epoch.replays / epoch.steps},
                                      {"data_wait_fraction", waiting},
                                      {"peak_rss_mb", peak_resident_megabytes()}}});
  }

  const Model& model_;
  const Options& options_;
  Report& report_;
  data::Loader<Batch> loader_;
  std::int64_t epoch_ = 0, steps_ = 0;
  double first_loss_ = NAN, last_loss_ = NAN, last_min_ade_ = NAN;
};

}  // namespace

void train(const Model& model, const CachedScenes& scenes, const Options& options, Report& report) {
  Trainer(model, scenes, options, report).run();
}

}  // namespace examples::trajectory
