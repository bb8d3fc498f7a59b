// Sets the experiment up, resumes it, and scores and reports each stage.
#include "experiment.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "evaluation.h"
#include "pretrained_resnet.h"

namespace examples::sparse_cnn {

using namespace reprise;

namespace {

std::int64_t steps_in(std::int64_t epochs, const Experiment& experiment) {
  const std::int64_t limit = experiment.options.run.max_steps;
  const std::int64_t steps =
      std::min<std::int64_t>(epochs, 1 << 30) * experiment.images.train.size();
  return limit > 0 ? std::min(limit, steps) : steps;
}

void report_summary(const std::string& when, const Summary& summary, Report& report) {
  fmt::print("{} pruning: density {:.1f} %, test accuracy {:.1f} %{}\n", when,
             100 * summary.density, 100 * summary.accuracy,
             summary.step_ms > 0 ? fmt::format(", {:.2f} ms a step", summary.step_ms) : "");
  report.metrics.emplace_back("density_" + when, summary.density);
  report.metrics.emplace_back("accuracy_" + when, summary.accuracy);
  report.metrics.emplace_back("step_ms_" + when, summary.step_ms);
}

/// No one rate of SGD suits both torchvision's weights and timm's, whose scales differ.
nn::Optimizer make_optimizer(const Model& model, const Options& options) {
  if (options.recipe == "finetune") return nn::AdamW(model, {.lr = options.schedule()});
  return nn::Sgd(model, {.lr = options.schedule(), .momentum = options.momentum});
}

}  // namespace

Experiment::Experiment(const Options& given, const SavedModel& saved,
                       const std::filesystem::path& backbone)
    : options(given),
      group(options.run.group),
      report{.device = options.run.start(), .config = options.run.flags->settings()},
      images(open_images(options, saved, report.device)),
      model(options.architecture().make(images.channels, options.size, images.classes)),
      optimizer(make_optimizer(model, options)),
      run(options.run, report),
      early(run, model, {.mode = nn::Goal::max, .patience = options.run.patience}) {
  if (options.run.leads()) check_weights_path("--export", options.export_path);
  saved.load_into(model);
  if (!backbone.empty()) load_backbone(model, backbone);
  nn::move_to(model, report.device);
  group.broadcast_model(model);
  fmt::print("model: {}; {} parameters\n", options.model, nn::parameter_count(model));
  run.state().add_model("model", model).add("optimizer", optimizer).add("loader", images.train);
  run.state().add("stage", stage);
  if (options.adaptive) {
    run.state().add_model("adaptive",
                          adaptive.emplace(model, options.architecture(), options.density));
  }
}

void Experiment::begin() {
  run.finishes_when([this] {
    const bool is_last_stage = stage.is_pruning || options.pruned_epochs == 0;
    return is_last_stage && is_stage_over();
  });
  run.begin([this](Fingerprint& data) { images.add_to(data); },
            [this](const auto& file) { save(file); });

  // A resumed run can lengthen the stage that it is in, but not undo steps or go back a stage.
  const std::int64_t dense_steps = run.steps() - stage.steps;
  const bool dense_differs =
      stage.is_pruning && !early.is_on() && dense_steps != steps_in(options.run.epochs, *this);
  if (stage.steps <= steps_in_stage() && !dense_differs) return;
  throw Error(fmt::format(
      "{} has done {} steps before pruning and {} after, which these --epochs, --pruned-epochs "
      "and --max-steps cannot give. Give them as before, or --resume another folder.",
      options.run.checkpoint().string(), stage.is_pruning ? dense_steps : stage.steps,
      stage.is_pruning ? stage.steps : 0));
}

std::int64_t Experiment::steps_in_stage() const {
  return steps_in(stage.is_pruning ? options.pruned_epochs : options.run.epochs, *this);
}

void Experiment::validate() {
  // Weights can be compared, and restored, only under the masks that stay.
  const bool masks_change =
      stage.is_pruning &&
      (adaptive || (options.gradual && stage.steps < (steps_in_stage() + 1) / 2));
  if (!early.is_on() || masks_change) return;
  group.broadcast_model(model);  // Each rank has kept running statistics of its own.
  Classification result(classes());
  evaluate(model, images.validation, options, report.device, group, result);
  const std::int64_t epoch = stage.steps / images.train.size();
  fmt::print("epoch {}: validation accuracy {}\n", epoch, percent(result.accuracy()));
  run.log({{"validation/accuracy", result.accuracy()}});
  early.add(result.accuracy(), epoch);
}

void Experiment::end_stage() {
  early.restore_best(report);
  Summary& summary = stage.is_pruning ? stage.after : stage.before;
  summary = {nn::density(model), test_accuracy(), 1e3 * report.profile.median_step_seconds};
  run.log({{"density", summary.density}, {"test/accuracy", summary.accuracy}});
  run.save();
}

void Experiment::begin_pruning() {
  stage.is_pruning = true;
  stage.steps = 0;
  early.restart();
  if (const data::LoaderPosition at = images.train.position(); at.batch > 0) {
    images.train.seek({.epoch = at.epoch + 1});
  }
}

void Experiment::prune_to(double density) {
  nn::prune(model, density,
            {.scope = options.scope == "layer" ? nn::PruneScope::per_layer : nn::PruneScope::global,
             .except = options.architecture().never_pruned});
  choose_forms();
}

void Experiment::choose_forms() {
  if (options.form == "masked") return nn::to_dense(model);
  // The choice rests on the last input that each layer saw. It must not be an epoch's short last
  // batch, nor depend on where the run resumed.
  if (stage.largest_batch > 0) {
    const EvalMode leaves_no_trace;
    model(zeros({stage.largest_batch, images.channels, options.size, options.size},
                {.device = report.device}));
  }
  nn::to_sparse(model, {.always = options.form == "sparse"});
}

double Experiment::test_accuracy() {
  group.broadcast_model(model);  // Each rank has kept running statistics of its own.
  evaluate(model, images.test, options, report.device, group, tested.emplace(classes()));
  return tested->accuracy();
}

Names Experiment::classes() const {
  return images.class_names.empty() ? Names(images.classes) : images.class_names;
}

void Experiment::report_classes() {
  const bool writes = !options.run.predictions.empty() && options.run.predict_on.empty();
  if (writes || !tested) {
    tested.emplace(classes(), options.run.test_predictions(), "image", /*writes_labels=*/true);
    evaluate(model, images.test, options, report.device, options.run.testing_group(), *tested);
  }
  report.metrics.emplace_back("test_accuracy", tested->accuracy());
  tested->report_classes(report, "images");
  tested->finish(report);
}

void Experiment::save(const std::filesystem::path& file) const {
  nn::save(model, file,
           {.metadata = describe_model(*options.run.flags, {{"classes", images.class_names}})});
}

void Experiment::report_dense() { report_summary("before", stage.before, report); }

void Experiment::report_just_pruned() {
  fmt::print("just pruned: test accuracy {:.1f} %\n", 100 * stage.just_pruned_accuracy);
  report.metrics.emplace_back("just_pruned_accuracy", stage.just_pruned_accuracy);
}

void Experiment::report_new_masks(std::int64_t step, AdaptivePruning::Change change) {
  stage.regrown += change.regrown;
  fmt::print("step {}: {} weights pruned, {} regrown; density {:.1f} %\n", step, change.pruned,
             change.regrown, 100 * nn::density(model));
}

void Experiment::report_pruned() {
  if (adaptive) report.metrics.emplace_back("regrown_weights", stage.regrown);
  if (!options.run.profile.empty()) fmt::print("{}", to_string(nn::sparsity_report(model)));
  report_summary("after", stage.after, report);
  if (stage.before.step_ms > 0 && stage.after.step_ms > 0) {
    fmt::print("the pruned step is {:.2f} times as fast\n",
               stage.before.step_ms / stage.after.step_ms);
  }
}

}  // namespace examples::sparse_cnn
