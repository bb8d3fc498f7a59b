// The training loop: Adam or, for fine-tuning, AdamW, with a compiled plan for each size of batch.
#include "training.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "common/early_stop.h"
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

data::LoaderOptions for_sample(const Options& options, Device device, std::int64_t texts) {
  data::LoaderOptions loading = options.loader.options_for(device);
  loading.shuffle = true;
  loading.seed = options.run.seed;
  loading.epoch_size = std::min(options.validation_size, texts);
  return loading;
}

/// As transformers fine-tunes: the rate rises and then falls to 0, and only matrices decay.
nn::Optimizer fine_tuning_optimizer(const Network& network, const Options& options,
                                    std::int64_t batches) {
  const double steps = static_cast<double>(options.run.epochs) * static_cast<double>(batches);
  const double rise =
      options.warmup_steps > 0 ? static_cast<double>(options.warmup_steps) : std::ceil(steps / 10);
  const auto rate = [=, lr = options.run.lr](std::int64_t step) {
    const auto done = static_cast<double>(step);
    return lr * (done < rise ? (done + 1) / rise
                             : std::max(steps - done, 0.) / std::max(steps - rise, 1.));
  };
  nn::ParameterList vectors;
  for (const auto& [name, parameter] : nn::parameters(network)) {
    if (parameter.shape().size() == 1) vectors.add(parameter);
  }
  return nn::AdamW(network, {.lr = rate, .groups = {{.parameters = vectors, .weight_decay = 0}}});
}

}  // namespace

void train(Classifier& classifier, const Corpora& corpora, const Options& options,
           Speedometer& speed, Report& report) {
  Network& network = classifier.network;
  const Corpus& corpus = corpora.train;
  const Group& group = options.run.group;
  data::Loader<CountedBatch> loader(corpus, for_training(options, report.device));
  nn::Optimizer optimizer = classifier.is_pretrained()
                                ? fine_tuning_optimizer(network, options, loader.size())
                                : make_optimizer(std::get<Model>(network.model),
                                                 nn::noam(options.run.lr, options.warmup_steps));
  const StepOptions stepping{options.label_smoothing, classifier.is_pretrained() ? 1. : 0., group};
  auto step = compile(
      [&](const Batch& batch) {
        return train_step(network(batch), batch.labels, optimizer, stepping);
      },
      {.enabled = !options.run.eager, .max_plans = kMostPlans});

  TrainingRun run(options.run, report);
  EarlyStop early(run, network, {.mode = nn::Goal::max, .patience = options.run.patience});
  run.state().add_model("model", network).add("optimizer", optimizer).add("loader", loader);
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

  const auto score_on = [&](const Corpus& texts, const data::LoaderOptions& loading,
                            const char* name, std::string& line) -> double {
    if (texts.size() == 0 || loading.epoch_size == 0 || run.is_cut_short()) return NAN;
    const Profiler::Pause pause;
    Classification result(classifier.classes.names);
    evaluate(classifier, texts, loading, options.run, group, result);
    line += fmt::format("; accuracy {} on {} {} texts", percent(result.accuracy()), result.scored(),
                        name);
    return result.accuracy();
  };

  speed.begin_training();
  const Profiler profiler;
  while (run.has_epochs_left() && !early.should_stop()) {
    train_epoch();
    std::string line;
    const double validation =
        score_on(corpora.validation, options.loader.options_for(report.device), "validation", line);
    const double test = score_on(
        corpora.test, for_sample(options, report.device, corpora.test.size()), "test", line);
    early.add(validation, run.epoch());
    run.print_epoch(line);
    run.end_epoch({{"validation/accuracy", validation}, {"test/accuracy", test}});
  }
  run.end(profiler, step.stats());
  early.finish(report);
}

}  // namespace examples::text
