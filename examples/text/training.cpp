#include "text/training.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <utility>

#include "common/progress_bar.h"

namespace examples::text {
namespace {

using namespace reprise;

/// Two octaves of buckets. Plans share their memory, so they cost little.
constexpr int kMostPlans = 32;

data::LoaderOptions shuffling(const Options& options, Device device) {
  data::LoaderOptions loading = options.loader.options_for(device);
  loading.shuffle = true;
  loading.seed = options.run.seed;
  return loading;
}

data::LoaderOptions for_training(const Options& options, Device device) {
  data::LoaderOptions loading = shuffling(options, device);
  loading.replacement = options.epoch_size > 0;
  if (loading.replacement) loading.epoch_size = options.epoch_size;
  return loading;
}

class Trainer {
 public:
  Trainer(const Model& model, const Corpus& corpus, const Options& options, Device device)
      : options_(options),
        adam_(make_optimizer(model, nn::noam(options.run.lr, options.warmup_steps))),
        step_(
            [this, &model](const Batch& batch) {
              return train_step(model, adam_, batch, options_.label_smoothing);
            },
            {.enabled = !options.run.eager, .max_plans = kMostPlans}),
        loader_(corpus, for_training(options, device)) {}

  bool is_out_of_steps() const {
    return options_.run.max_steps > 0 && adam_.steps() == options_.run.max_steps;
  }

  /// Returns the mean loss.
  double run_epoch(std::int64_t epoch, Training& training) {
    ProgressBar bar(fmt::format("epoch {}, step", epoch), loader_.size());
    double total = 0;
    std::int64_t steps = 0;
    Clock::time_point last = Clock::now();
    for (const CountedBatch& batch : loader_) {
      if (adam_.steps() == 0) training.first_step = Clock::now();
      total += step_(batch.tensors).item();
      if (!std::isfinite(total)) {
        throw Error(
            fmt::format("the loss became {} in step {}. Lower --lr.", total, adam_.steps()));
      }
      const bool is_warmup = was_warmup();
      // A recorded step leaves blocks of its own bucket's sizes in the cache, which no replay uses.
      if (is_warmup && replays_ > 0) empty_cache(batch.tensors.ids.device());
      Throughput& phase = is_warmup ? training.warmup : training.steady;
      const Clock::time_point before = std::exchange(last, Clock::now());
      phase.seconds += std::chrono::duration<double>(last - before).count();
      phase.tokens += batch.tokens;
      ++phase.steps;
      bar.update(++steps, [&] {
        return fmt::format("loss {:.4f}  {:.1f} steps/s", total / static_cast<double>(steps),
                           phase.steps_per_second());
      });
      if (is_out_of_steps()) break;
    }
    return total / static_cast<double>(steps);
  }

  void add_to(Report& report) const {
    report.compile = step_.stats();
    report.data_wait_fraction = loader_.stats().wait_fraction();
  }

 private:
  bool was_warmup() {
    const CompileStats stats = step_.stats();
    const bool has_replayed = stats.replays > std::exchange(replays_, stats.replays);
    const bool ever_replays = stats.plans > 0;
    return ever_replays ? !has_replayed : stats.calls <= ProfilerOptions{}.warmup_steps;
  }

  const Options& options_;
  nn::Adam adam_;
  Compiled<std::function<Tensor(const Batch&)>> step_;
  data::Loader<CountedBatch> loader_;
  std::int64_t replays_ = 0;
};

}  // namespace

Training train(const Model& model, const Corpus& corpus, const Corpus& test, const Options& options,
               Report& report) {
  Trainer trainer(model, corpus, options, report.device);
  data::LoaderOptions validating = shuffling(options, report.device);
  validating.epoch_size = std::min(options.validation_size, test.size());

  Training training;
  const Profiler profiler;
  for (std::int64_t epoch = 1; epoch <= options.run.epochs && !trainer.is_out_of_steps(); ++epoch) {
    training.last_loss = trainer.run_epoch(epoch, training);
    if (epoch == 1) training.first_loss = training.last_loss;
    std::string line = fmt::format("epoch {}: loss {:.4f}", epoch, training.last_loss);
    if (options.validation_size > 0 && !trainer.is_out_of_steps()) {
      const Profiler::Pause pause;
      const Score score = evaluate(model, test, validating).all;
      line +=
          fmt::format("; accuracy {:.1f} % on {} test texts", 100 * score.accuracy(), score.texts);
    }
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }
  report.profile = profiler.profile();
  trainer.add_to(report);
  return training;
}

Scores evaluate(const Model& model, const Corpus& corpus, const data::LoaderOptions& loading) {
  const NoGrad no_grad;
  const EvalMode evaluating;
  Scores scores{.by_class = std::vector<Score>(model.architecture.classes)};
  data::Loader loader(corpus, loading);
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
  return scores;
}

}  // namespace examples::text
