// The training loop: Adam under the Noam schedule, with a compiled plan for each size of batch.
#include "training.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "common/progress_bar.h"
#include "common/training_run.h"
#include "support/evaluation.h"

namespace examples::text {

using namespace reprise;

namespace {

/// Two octaves of buckets. Plans share their memory, so they cost little.
constexpr int kMostPlans = 32;

data::LoaderOptions for_training(const Options& options, Device device) {
  data::LoaderOptions loading = options.loader.for_training(device, options.run);
  loading.replacement = options.epoch_size > 0;
  if (loading.replacement) loading.epoch_size = options.epoch_size;
  return loading;
}

data::LoaderOptions for_validation(const Options& options, Device device, std::int64_t texts) {
  data::LoaderOptions loading = options.loader.options_for(device);
  loading.shuffle = true;
  loading.seed = options.run.seed;
  loading.epoch_size = std::min(options.validation_size, texts);
  return loading;
}

}  // namespace

void train(Classifier& classifier, const Corpus& corpus, const Corpus& test, const Options& options,
           Speedometer& speed, Report& report) {
  Model& model = classifier.model;
  const Group& group = options.run.group;
  TrainingRun run(options.run, report);
  nn::Adam adam = make_optimizer(model, nn::noam(options.run.lr, options.warmup_steps));
  auto step = compile(
      [&](const Batch& batch) {
        return train_step(model, adam, batch, options.label_smoothing, group);
      },
      {.enabled = !options.run.eager, .max_plans = kMostPlans});
  data::Loader<CountedBatch> loader(corpus, for_training(options, report.device));
  const data::LoaderOptions validating = for_validation(options, report.device, test.size());

  run.state().add_model("model", model).add("optimizer", adam).add("loader", loader);
  run.record("hold_out", classifier.hold_out == HoldOut::by_text ? "by_text" : "by_position");
  run.begin(
      [&](Fingerprint& data) {
        corpus.add_to(data);
        for (const std::string& token : classifier.tokenizer.tokens()) data.add(token).add(" ");
      },
      [&](const auto& file) { classifier.save(file); });

  const auto train_epoch = [&] {
    ProgressBar bar = run.epoch_bar(loader.size());
    speed.begin_epoch();
    run.run_epoch(loader, [&](const CountedBatch& batch) {
      speed.begin_step(step.stats());
      run.add_step(step(batch.tensors));
      const bool is_warmup = speed.was_warmup(step.stats());
      // A recorded step leaves blocks of its own bucket's sizes in the cache, which no replay uses.
      if (is_warmup && step.stats().replays > 0) empty_cache(batch.tensors.ids.device());
      const Throughput& rate = speed.end_step(is_warmup, batch.tokens, group);
      bar.update(run.steps_in_epoch(), [&] {
        return fmt::format("loss {:.4f}  {:.1f} steps/s", run.last_loss(), rate.steps_per_second());
      });
    });
  };

  speed.begin_training();
  const Profiler profiler;
  while (run.has_epochs_left()) {
    train_epoch();
    Score score;
    std::string scored;
    if (options.validation_size > 0 && test.size() > 0 && !run.is_cut_short()) {
      const Profiler::Pause pause;
      score = evaluate(model, test, validating, group).all;
      scored =
          fmt::format("; accuracy {:.1f} % on {} test texts", 100 * score.accuracy(), score.texts);
    }
    run.print_epoch(scored);
    run.end_epoch({{"test/accuracy", score.accuracy()}});
  }
  run.end(profiler, step.stats());
}

}  // namespace examples::text
