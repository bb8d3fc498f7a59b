#include "training.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <utility>

#include "common/progress_bar.h"
#include "common/training_run.h"

namespace examples::text {
namespace {

using namespace reprise;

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

void add_other_ranks(Score& score, const Group& group) {
  const std::vector<double> sums =
      group.all_reduce({static_cast<double>(score.right), static_cast<double>(score.texts)});
  score = {std::llround(sums[0]), std::llround(sums[1])};
}

class Trainer {
 public:
  Trainer(Model& model, const Corpus& corpus, const Options& options, Device device,
          TrainingRun& run)
      : options_(options),
        run_(run),
        adam_(make_optimizer(model, nn::noam(options.run.lr, options.warmup_steps))),
        step_(
            [this, &model](const Batch& batch) {
              return train_step(model, adam_, batch, options_.label_smoothing, options_.run.group);
            },
            {.enabled = !options.run.eager, .max_plans = kMostPlans}),
        loader_(corpus, for_training(options, device)) {
    run.state().add_model("model", model).add("optimizer", adam_).add("loader", loader_);
  }

  void run_epoch(Training& training) {
    ProgressBar bar(fmt::format("epoch {}, step", run_.epoch()), loader_.size());
    Clock::time_point last = Clock::now();
    run_.run_epoch(loader_, [&](const CountedBatch& batch) {
      if (step_.stats().calls == 0) training.first_step = Clock::now();
      run_.add_step(step_(batch.tensors).item());
      const bool is_warmup = was_warmup();
      // A recorded step leaves blocks of its own bucket's sizes in the cache, which no replay uses.
      if (is_warmup && replays_ > 0) empty_cache(batch.tensors.ids.device());
      Throughput& phase = is_warmup ? training.warmup : training.steady;
      const Clock::time_point before = std::exchange(last, Clock::now());
      phase.seconds += std::chrono::duration<double>(last - before).count();
      phase.tokens +=
          std::llround(options_.run.group.all_reduce(static_cast<double>(batch.tokens)));
      ++phase.steps;
      bar.update(run_.steps_in_epoch(), [&] {
        return fmt::format("loss {:.4f}  {:.1f} steps/s", run_.last_loss(),
                           phase.steps_per_second());
      });
    });
  }

  void add_to(Report& report) const { report.compile = step_.stats(); }

 private:
  bool was_warmup() {
    const CompileStats stats = step_.stats();
    const bool has_replayed = stats.replays > std::exchange(replays_, stats.replays);
    const bool ever_replays = stats.plans > 0;
    return ever_replays ? !has_replayed : stats.calls <= ProfilerOptions{}.warmup_steps;
  }

  const Options& options_;
  TrainingRun& run_;
  nn::Adam adam_;
  Compiled<std::function<Tensor(const Batch&)>> step_;
  data::Loader<CountedBatch> loader_;
  std::int64_t replays_ = 0;
};

}  // namespace

Training train(Classifier& classifier, const Corpus& corpus, const Corpus& test,
               const Options& options, Report& report) {
  Model& model = classifier.model;
  TrainingRun run(options.run, report);
  Trainer trainer(model, corpus, options, report.device, run);
  run.record("hold_out", classifier.hold_out == HoldOut::by_text ? "by_text" : "by_position");
  run.begin(
      [&](Fingerprint& data) {
        corpus.add_to(data);
        for (const std::string& token : classifier.tokenizer.tokens()) data.add(token).add(" ");
      },
      [&](const auto& file) { classifier.save(file); });
  const data::LoaderOptions validating = for_validation(options, report.device, test.size());

  Training training{.first_step = Clock::now()};
  const Profiler profiler;
  while (run.has_epochs_left()) {
    trainer.run_epoch(training);
    std::string line = fmt::format("epoch {}: loss {:.4f}", run.epoch(), run.last_loss());
    Score score;
    if (options.validation_size > 0 && test.size() > 0 && !run.is_cut_short()) {
      const Profiler::Pause pause;
      score = evaluate(model, test, validating, options.run.group).all;
      line +=
          fmt::format("; accuracy {:.1f} % on {} test texts", 100 * score.accuracy(), score.texts);
    }
    fmt::print("{}\n", line);
    std::fflush(stdout);
    run.end_epoch({{"test/accuracy", score.accuracy()}});
  }
  training.first_loss = run.first_loss();
  training.last_loss = run.last_loss();
  report.profile = profiler.profile();
  trainer.add_to(report);
  return training;
}

Scores evaluate(const Model& model, const Corpus& corpus, const data::LoaderOptions& loading,
                const Group& group) {
  const NoGrad no_grad;
  const EvalMode evaluating;
  Scores scores{.by_class = std::vector<Score>(model.architecture.classes)};
  data::Loader loader(corpus, own_part(loading, corpus.size(), group));
  ProgressBar bar("testing, batch", loader.size());
  for (std::int64_t done = 0; const CountedBatch& batch : loader) {
    const auto answers = argmax(model(batch.tensors), 1).to_vector<std::int64_t>();
    const auto labels = batch.tensors.labels.to_vector<std::int64_t>();
    for (std::size_t i = 0; i < labels.size(); ++i) {
      for (Score* score : {&scores.all, &scores.by_class[labels[i]]}) {
        score->right += answers[i] == labels[i] ? 1 : 0;
        ++score->texts;
      }
    }
    bar.update(++done, [] { return std::string(); });
  }
  add_other_ranks(scores.all, group);
  for (Score& score : scores.by_class) add_other_ranks(score, group);
  return scores;
}

}  // namespace examples::text
