#include "program.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "../adaptive.h"
#include "common/job.h"
#include "common/progress_bar.h"
#include "common/report.h"
#include "common/training_run.h"
#include "images.h"

namespace examples::sparse_cnn {
namespace {

using namespace reprise;

using Step = std::function<Tensor(const data::ImageBatch&)>;

struct Summary {
  double density = 0, accuracy = 0;
  double step_ms = 0;  ///< The median, or 0 if there were too few steps.
  REPRISE_FIELDS(density, accuracy, step_ms)
};

/// How far the experiment has come.
struct Stage {
  bool is_pruning = false;
  std::int64_t steps = 0;  ///< In this stage.
  std::int64_t largest_batch = 0;
  Summary before, after;
  double just_pruned_accuracy = 0;
  std::int64_t regrown = 0;
  REPRISE_FIELDS(is_pruning, steps, largest_batch, before, after, just_pruned_accuracy, regrown)
};

/// Trains, prunes and trains on, with one model and one optimizer throughout.
class Experiment {
 public:
  Experiment(const Options& options, const SavedModel& saved)
      : options_(options),
        group_(options.run.group),
        report_{.device = options.run.start(), .config = options.run.flags->settings()},
        images_(open_images(options, saved, report_.device)),
        model_(options.architecture().make(images_.channels, options.size, images_.classes)),
        sgd_(model_, {.lr = options.schedule(), .momentum = options.momentum}),
        run_(options.run, report_) {
    if (options.run.leads()) check_weights_path("--export", options.export_path);
    saved.load_into(model_);
    nn::move_to(model_, report_.device);
    group_.broadcast_model(model_);
    fmt::print("model: {}; {} parameters\n", options.model, nn::parameter_count(model_));
    run_.state().add_model("model", model_).add("optimizer", sgd_).add("loader", images_.train);
    run_.state().add("stage", stage_);
    if (options.adaptive) {
      run_.state().add_model("adaptive",
                             adaptive_.emplace(model_, options.architecture(), options.density));
    }
  }

  void run() {
    run_.finishes_when([&] {
      const bool is_last_stage = stage_.is_pruning || options_.pruned_epochs == 0;
      return is_last_stage && stage_.steps >= steps_in_stage();
    });
    run_.begin([&](Fingerprint& data) { images_.add_to(data); },
               [&](const auto& file) { save(file); });
    refuse_other_lengths();
    if (!stage_.is_pruning) {
      train(options_.run.epochs, plain_step());
    }
    show("before", stage_.before);
    if (options_.pruned_epochs > 0) {
      if (!stage_.is_pruning) begin_pruning();
      adaptive_ ? train_adaptively(*adaptive_) : train_pruned();
      fmt::print("{}", to_string(nn::sparsity_report(model_)));
      const Summary& after = stage_.after;
      show("after", after);
      if (stage_.before.step_ms > 0 && after.step_ms > 0) {
        fmt::print("the pruned step is {:.2f} times as fast\n",
                   stage_.before.step_ms / after.step_ms);
      }
    }
    if (!options_.run.leads()) return;
    if (options_.run.saves()) save(options_.run.save);
    if (!options_.export_path.empty()) nn::save(model_, options_.export_path, {.dense = true});
    report_.config.emplace_back("generated_data", options_.run.data.empty());
    finish(report_, options_.run);
  }

 private:
  void save(const std::filesystem::path& file) const {
    nn::save(model_, file,
             {.metadata = describe_model(*options_.run.flags, {{"classes", images_.class_names}})});
  }

  std::int64_t steps_in_stage() const {
    return steps_in(stage_.is_pruning ? options_.pruned_epochs : options_.run.epochs);
  }

  /// A resumed run can lengthen the stage that it is in, but not undo steps or go back a stage.
  void refuse_other_lengths() const {
    const std::int64_t dense_steps = run_.steps() - stage_.steps;
    const bool dense_differs = stage_.is_pruning && dense_steps != steps_in(options_.run.epochs);
    if (stage_.steps <= steps_in_stage() && !dense_differs) return;
    throw Error(fmt::format(
        "{} has done {} steps before pruning and {} after, which these --epochs, --pruned-epochs "
        "and "
        "--max-steps cannot give. Give them as before, or --resume another folder.",
        options_.run.checkpoint().string(), stage_.is_pruning ? dense_steps : stage_.steps,
        stage_.is_pruning ? stage_.steps : 0));
  }

  Step plain_step() {
    return [this](const data::ImageBatch& batch) {
      return train_step(model_, sgd_, batch.images, batch.labels, options_.loss(), group_);
    };
  }

  std::int64_t steps_in(std::int64_t epochs) const {
    const std::int64_t limit = options_.run.max_steps;
    const std::int64_t steps = std::min<std::int64_t>(epochs, 1 << 30) * images_.train.size();
    return limit > 0 ? std::min(limit, steps) : steps;
  }

  /// `after_step` gets the number of steps taken, and may change the masks.
  void train(std::int64_t epochs, const Step& body,
             const std::function<void(std::int64_t)>& after_step = nullptr) {
    auto step = compile(body, {.enabled = !options_.run.eager});
    const std::int64_t steps = steps_in(epochs);
    const bool was_done = steps > 0 && stage_.steps >= steps;
    if (was_done) return;
    ProgressBar bar("step", steps);
    images_.train.reset_stats();
    const Profiler profiler;
    while (stage_.steps < steps) {
      for (const data::ImageBatch& batch : images_.train) {
        const double loss = step(batch).item();
        run_.add_step(loss);
        stage_.largest_batch = std::max(stage_.largest_batch, batch.labels.numel());
        bar.update(++stage_.steps, [&] { return fmt::format("loss {:.4f}", loss); });
        const Profiler::Pause pause;
        if (after_step) after_step(stage_.steps);
        if (stage_.steps == steps) break;
        run_.save_if_due();
      }
    }
    report_.profile = profiler.profile();
    report_.compile = step.stats();
    const Profiler::Pause pause;
    end_stage();
  }

  void end_stage() {
    Summary& summary = stage_.is_pruning ? stage_.after : stage_.before;
    summary = {nn::density(model_), accuracy(), 1e3 * report_.profile.median_step_seconds};
    run_.log({{"density", summary.density}, {"test/accuracy", summary.accuracy}});
    run_.save();
  }

  void prune_to(double density) {
    nn::prune(
        model_, density,
        {.scope = options_.scope == "layer" ? nn::PruneScope::per_layer : nn::PruneScope::global,
         .except = options_.architecture().never_pruned});
    choose_forms();
  }

  void choose_forms() {
    if (options_.form == "masked") return nn::to_dense(model_);
    // The choice rests on the last input that each layer saw. It must not be an epoch's short last
    // batch, nor depend on where the run resumed.
    if (stage_.largest_batch > 0) {
      const EvalMode leaves_no_trace;
      model_(zeros({stage_.largest_batch, images_.channels, options_.size, options_.size},
                   {.device = report_.device}));
    }
    nn::to_sparse(model_, {.always = options_.form == "sparse"});
  }

  void begin_pruning() {
    stage_.is_pruning = true;
    stage_.steps = 0;
    if (const data::LoaderPosition at = images_.train.position(); at.batch > 0) {
      images_.train.seek({.epoch = at.epoch + 1});
    }
    if (options_.gradual || options_.adaptive) return;
    prune_to(options_.density);
    stage_.just_pruned_accuracy = accuracy();
  }

  void train_pruned() {
    if (!options_.gradual) {
      fmt::print("just pruned: test accuracy {:.1f} %\n", 100 * stage_.just_pruned_accuracy);
      report_.metrics.emplace_back("just_pruned_accuracy", stage_.just_pruned_accuracy);
      return train(options_.pruned_epochs, plain_step());
    }
    const nn::GradualPruning schedule{.final_density = options_.density,
                                      .last_step = (steps_in(options_.pruned_epochs) + 1) / 2,
                                      .every = options_.prune_every};
    train(options_.pruned_epochs, plain_step(), [&](std::int64_t taken) {
      if (schedule.is_due(taken)) prune_to(schedule.density_at(taken));
    });
  }

  void train_adaptively(AdaptivePruning& adaptive) {
    const auto step = [&](const data::ImageBatch& batch) {
      const Tensor loss = loss_of(model_(batch.images), batch.labels, options_.loss());
      Gradients gradients = backward(loss, {.dense_gradients = true});
      group_.average(gradients, batch.labels.numel(), {.dense_gradients = true});
      adaptive.observe(gradients);
      sgd_.update(gradients);
      return group_.average(loss, batch.labels.numel());
    };
    const std::int64_t steps = steps_in(options_.pruned_epochs);
    train(options_.pruned_epochs, step, [&](std::int64_t taken) {
      if (taken % kRoundSteps == 0) adaptive.end_round();
      if (taken % options_.prune_every != 0 || taken == steps) return;
      const AdaptivePruning::Change change = adaptive.rebuild_masks(taken / kRoundSteps);
      choose_forms();
      stage_.regrown += change.regrown;
      fmt::print("step {}: {} weights pruned, {} regrown; density {:.1f} %\n", taken, change.pruned,
                 change.regrown, 100 * nn::density(model_));
    });
    report_.metrics.emplace_back("regrown_weights", stage_.regrown);
  }

  double accuracy() {
    group_.broadcast_model(model_);  // Each rank has kept running statistics of its own.
    const NoGrad no_grad;
    const EvalMode eval;
    double right = 0;
    double seen = 0;
    for (const auto& [images, labels] : images_.test) {
      right += sum(argmax(model_(images), 1) == labels).item<double>();
      seen += static_cast<double>(labels.numel());
    }
    return group_.all_reduce(right) / group_.all_reduce(seen);
  }

  void show(const std::string& when, const Summary& summary) {
    fmt::print("{} pruning: density {:.1f} %, test accuracy {:.1f} %{}\n", when,
               100 * summary.density, 100 * summary.accuracy,
               summary.step_ms > 0 ? fmt::format(", {:.2f} ms a step", summary.step_ms) : "");
    report_.metrics.emplace_back("density_" + when, summary.density);
    report_.metrics.emplace_back("accuracy_" + when, summary.accuracy);
    report_.metrics.emplace_back("step_ms_" + when, summary.step_ms);
  }

  const Options& options_;
  const Group& group_;
  Report report_;
  Images images_;
  Model model_;
  nn::Sgd sgd_;
  std::optional<AdaptivePruning> adaptive_;
  Stage stage_;
  TrainingRun run_;
};

}  // namespace

int run(int argc, const char* const* argv) {
  CommandLine command_line("sparse_cnn",
                           "Trains a CNN, prunes it, and trains on with the kept weights alone.");
  Options options;
  options.add_to(command_line);
  return run_job(command_line, options.run, argc, argv, [&] {
    const SavedModel saved(options.run.load, command_line);
    options.settle(command_line);
    Experiment(options, saved).run();
  });
}

}  // namespace examples::sparse_cnn
