// The training loop: one Adam step on the graph in each epoch, and then the accuracies.
#include "training.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/progress_bar.h"
#include "common/training_run.h"

namespace examples::gcn {

using namespace reprise;

Outcome train(Gcn& model, const Task& task, const data::NodeDataset& dataset,
              const Options& options, const Metadata& description, Report& report) {
  nn::Adam adam = make_optimizer(model, options.run.lr, options.weight_decay);
  const Batch batch = options.whole_graph ? whole_graph(task) : training_batch(task, model.depth());
  if (const std::int64_t reached = batch.graphs[0].num_nodes(); reached < task.graph.num_nodes()) {
    fmt::print("training on the {} nodes that the loss depends on\n", reached);
  }
  const CompileOptions compiling{.enabled = !options.run.eager};
  auto step = compile([&] { return train_step(model, adam, batch); }, compiling);
  auto score = compile([&] { return evaluate(model, task); }, compiling);

  // There is one batch, so an epoch is one step.
  const std::int64_t limit = options.run.max_steps;
  const std::int64_t epochs = limit > 0 ? std::min(limit, options.run.epochs) : options.run.epochs;
  Outcome outcome{Accuracy(score())};
  TensorMap best_state = nn::state_dict(model);
  TrainingRun run(options.run, report);
  run.state().add_model("model", model).add("optimizer", adam).add("best_model", best_state);
  run.state().add("best_accuracy", outcome.accuracy).add("best_epoch", outcome.best_epoch);
  run.begin([&](Fingerprint& data) { add_to_fingerprint(task, dataset, data); },
            [&](const auto& file) { save_tensors(best_state, file, description); });

  ProgressBar bar("epoch", epochs);
  const Profiler profiler;
  while (run.has_epochs_left() && !run.has_stopped_early(outcome.best_epoch)) {
    run.add_step(step());
    const Profiler::Pause pause;
    // By the time that a GPU's scores are read, it has changed the weights again.
    run.read_late(score(),
                  [&, epoch = run.epoch(), state = nn::state_dict(model)](const Tensor& scores) {
                    const Accuracy accuracy(scores);
                    if (epoch == 1 || !(accuracy.validation <= outcome.accuracy.validation)) {
                      outcome.accuracy = accuracy;
                      outcome.best_epoch = epoch;
                      best_state = state;
                    }
                    bar.update(epoch, [&] {
                      return fmt::format("loss {:.4f}  validation {}", run.last_loss(),
                                         percent(accuracy.validation));
                    });
                    run.log(epoch, {{"train/accuracy", accuracy.train},
                                    {"validation/accuracy", accuracy.validation}});
                  });
    run.end_epoch();
  }
  run.end(profiler, step.stats());
  nn::load_state_dict(model, best_state);
  return outcome;
}

}  // namespace examples::gcn
