// The training loop: Adam on shuffled batches of graphs, and the accuracy after each epoch.
#include "training.h"

#include <fmt/format.h>

#include "common/progress_bar.h"
#include "common/training_run.h"

namespace examples::gin {

using namespace reprise;

Outcome train(Gin& model, const Samples& samples, const Options& options,
              const Metadata& description, Report& report) {
  const Group& group = options.run.group;
  const Evaluator evaluator(samples, options, report.device);
  data::Loader loader(samples, graph::Collate{},
                      options.loader.for_training(report.device, options.run));
  nn::Adam adam(model, {.lr = options.run.lr});
  auto step =
      compile([&](const graph::GraphBatch& batch) { return train_step(model, adam, batch, group); },
              {.enabled = !options.run.eager});

  Outcome outcome{.accuracy = evaluator.accuracy(model)};
  outcome.best_accuracy = outcome.accuracy;
  TrainingRun run(options.run, report);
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
  while (run.has_epochs_left()) {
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
    run.end_epoch({{"train/accuracy", outcome.accuracy}});
  }
  run.end(profiler, step.stats());
  return outcome;
}

}  // namespace examples::gin
