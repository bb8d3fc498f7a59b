// The training loop: Adam on shuffled batches of graphs, and the accuracy after each epoch.
#include "training.h"

#include <fmt/format.h>

#include "common/early_stop.h"
#include "common/progress_bar.h"
#include "common/training_run.h"

namespace examples::gin {

using namespace reprise;

Outcome train(Gin& model, const Split& split, const Options& options, const Metadata& description,
              Report& report) {
  const Group& group = options.run.group;
  const Samples& samples = split.train.samples;
  const Evaluator evaluator(split.train, options, report.device, group);
  const Evaluator validator(split.validation, options, report.device, group);
  data::Loader loader(samples, graph::Collate{},
                      options.loader.for_training(report.device, options.run));
  nn::Adam adam(model, {.lr = options.run.lr});
  auto step =
      compile([&](const graph::GraphBatch& batch) { return train_step(model, adam, batch, group); },
              {.enabled = !options.run.eager});

  Outcome outcome{.accuracy = evaluator.accuracy(model)};
  outcome.best_accuracy = outcome.accuracy;
  TrainingRun run(options.run, report);
  EarlyStop early(run, model, {.mode = nn::Goal::max, .patience = options.run.patience});
  run.state().add_model("model", model).add("optimizer", adam).add("loader", loader);
  run.state().add("outcome", outcome);
  run.begin(
      [&](Fingerprint& data) {
        for (const graph::GraphSample& one : samples)
          data.add(one.x).add(one.edge_index).add(one.y);
      },
      [&](const auto& file) { nn::save(model, file, {.metadata = description}); });

  ProgressBar bar("epoch", options.run.epochs);
  const Profiler profiler;
  while (run.has_epochs_left() && !early.should_stop()) {
    run.run_epoch(loader, [&](const graph::GraphBatch& batch) {
      const Tensor loss = step(batch);
      run.add_step(loss, group.all_reduce(static_cast<double>(batch.size())));
    });
    const Profiler::Pause pause;
    group.broadcast_model(model);  // Each rank has kept running statistics of its own.
    outcome.accuracy = evaluator.accuracy(model);
    if (outcome.accuracy > outcome.best_accuracy) {
      outcome.best_accuracy = outcome.accuracy;
      outcome.best_epoch = run.epoch();
    }
    bar.update(run.epoch(), [&] {
      return fmt::format("loss {:.4f}  train {}", run.last_loss(), percent(outcome.accuracy));
    });
    const double validation =
        early.is_on() && !run.is_cut_short() ? validator.accuracy(model) : NAN;
    early.add(validation, run.epoch());
    run.end_epoch({{"train/accuracy", outcome.accuracy}, {"validation/accuracy", validation}});
  }
  run.end(profiler, step.stats());
  early.finish(report);
  if (early.is_on()) outcome.accuracy = evaluator.accuracy(model);
  return outcome;
}

}  // namespace examples::gin
