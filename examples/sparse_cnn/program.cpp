#include "sparse_cnn/program.h"

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include "common/progress_bar.h"
#include "common/report.h"
#include "sparse_cnn/adaptive.h"
#include "sparse_cnn/images.h"

namespace examples::sparse_cnn {
namespace {

using namespace reprise;

using Step = std::function<Tensor(const data::ImageBatch&)>;

/// Trains, prunes and trains on, with one model and one optimizer throughout.
class Experiment {
 public:
  Experiment(const Options& options, const Settings& config)
      : options_(options),
        report_{.device = options.run.start(), .config = config},
        images_(open_images(options, report_.device)),
        model_(options.architecture().make(images_.channels, options.size, images_.classes)),
        sgd_(model_, {.lr = options.schedule(), .momentum = options.momentum}) {
    check_output_path("--export", options.export_path);
    if (!options.run.load.empty()) nn::load(model_, options.run.load);
    nn::move_to(model_, report_.device);
    fmt::print("model: {}; {} parameters\n", options.model, nn::parameter_count(model_));
  }

  void run() {
    train(options_.run.epochs, plain_step());
    const double dense_step = summarise("before", "before pruning");
    if (options_.pruned_epochs > 0) {
      options_.adaptive ? train_adaptively() : prune_and_train();
      fmt::print("{}", to_string(nn::sparsity_report(model_)));
      const double pruned_step = summarise("after", "after pruning");
      if (dense_step > 0 && pruned_step > 0) {
        fmt::print("the pruned step is {:.2f} times as fast\n", dense_step / pruned_step);
      }
    }
    if (!options_.run.save.empty()) nn::save(model_, options_.run.save);
    if (!options_.export_path.empty()) nn::save(model_, options_.export_path, {.dense = true});
    report_.config.emplace_back("generated_data", options_.run.data.empty());
    finish(report_, options_.run);
  }

 private:
  Step plain_step() {
    return [this](const data::ImageBatch& batch) {
      return train_step(model_, sgd_, batch.images, batch.labels, options_.loss());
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
    ProgressBar bar("step", steps);
    images_.train.reset_stats();
    const Profiler profiler;
    for (std::int64_t taken = 0; taken < steps;) {
      for (const data::ImageBatch& batch : images_.train) {
        const double loss = step(batch).item();
        if (!std::isfinite(loss)) {
          throw Error(
              fmt::format("the loss became {} in step {}. Lower --lr.", loss, sgd_.steps()));
        }
        bar.update(++taken, [&] { return fmt::format("loss {:.4f}", loss); });
        const Profiler::Pause pause;
        if (after_step) after_step(taken);
        if (taken == steps) break;
      }
    }
    report_.profile = profiler.profile();
    report_.compile = step.stats();
    report_.data_wait_fraction = images_.train.stats().wait_fraction();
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
    nn::to_sparse(model_, {.always = options_.form == "sparse"});
  }

  void prune_and_train() {
    if (!options_.gradual) {
      prune_to(options_.density);
      const double just_pruned = accuracy();
      fmt::print("just pruned: test accuracy {:.1f} %\n", 100 * just_pruned);
      report_.metrics.emplace_back("just_pruned_accuracy", just_pruned);
      return train(options_.pruned_epochs, plain_step());
    }
    const nn::GradualPruning schedule{.final_density = options_.density,
                                      .last_step = (steps_in(options_.pruned_epochs) + 1) / 2,
                                      .every = options_.prune_every};
    train(options_.pruned_epochs, plain_step(), [&](std::int64_t taken) {
      if (schedule.is_due(taken)) prune_to(schedule.density_at(taken));
    });
  }

  void train_adaptively() {
    AdaptivePruning adaptive(model_, options_.architecture(), options_.density);
    const auto step = [&](const data::ImageBatch& batch) {
      Tensor loss = loss_of(model_(batch.images), batch.labels, options_.loss());
      const Gradients gradients = backward(loss, {.dense_gradients = true});
      adaptive.observe(gradients);
      sgd_.update(gradients);
      return loss;
    };
    const std::int64_t steps = steps_in(options_.pruned_epochs);
    std::int64_t regrown = 0;
    train(options_.pruned_epochs, step, [&](std::int64_t taken) {
      if (taken % kRoundSteps == 0) adaptive.end_round();
      if (taken % options_.prune_every != 0 || taken == steps) return;
      const AdaptivePruning::Change change = adaptive.rebuild_masks(taken / kRoundSteps);
      choose_forms();
      regrown += change.regrown;
      fmt::print("step {}: {} weights pruned, {} regrown; density {:.1f} %\n", taken, change.pruned,
                 change.regrown, 100 * nn::density(model_));
    });
    report_.metrics.emplace_back("regrown_weights", regrown);
  }

  double accuracy() {
    const NoGrad no_grad;
    const EvalMode eval;
    double right = 0;
    double seen = 0;
    for (const auto& [images, labels] : images_.test) {
      right += sum(argmax(model_(images), 1) == labels).item<double>();
      seen += static_cast<double>(labels.numel());
    }
    return right / seen;
  }

  /// Returns the median step of the latest training in milliseconds, or 0 if it had too few.
  double summarise(const std::string& key, const std::string& title) {
    const double step = 1e3 * report_.profile.median_step_seconds;
    const double share = accuracy();
    const double density = nn::density(model_);
    fmt::print("{}: density {:.1f} %, test accuracy {:.1f} %{}\n", title, 100 * density,
               100 * share, step > 0 ? fmt::format(", {:.2f} ms a step", step) : "");
    report_.metrics.emplace_back("density_" + key, density);
    report_.metrics.emplace_back("accuracy_" + key, share);
    report_.metrics.emplace_back("step_ms_" + key, step);
    return step;
  }

  const Options& options_;
  Report report_;
  Images images_;
  Model model_;
  nn::Sgd sgd_;
};

}  // namespace

int run(int argc, const char* const* argv) {
  CommandLine command_line("sparse_cnn",
                           "Trains a CNN, prunes it, and trains on with the kept weights alone.");
  Options options;
  options.add_to(command_line);
  return command_line.run(argc, argv, [&] {
    options.settle(command_line);
    Experiment(options, command_line.settings()).run();
  });
}

}  // namespace examples::sparse_cnn
