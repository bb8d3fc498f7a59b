// The training loop for a large graph: Adam on batches of nodes with a sample of their neighbours.
#include <fmt/format.h>

#include "common/progress_bar.h"
#include "common/training_run.h"
#include "support/sampled_nodes.h"
#include "training.h"

namespace examples::gcn {

using namespace reprise;

Outcome train_sampled(Gcn& model, const Task& task, const data::NodeDataset& dataset,
                      const Options& options, const Metadata& description, Report& report) {
  const Group& group = options.run.group;
  const graph::NeighborSampler sampler(dataset.edge_index, task.labels.numel(), task.train,
                                       options.fanouts(),
                                       {.y = task.labels, .edge_weight = dataset.edge_weight});
  data::Loader loader(SampledNodes{sampler, task.features},
                      options.loader.for_training(report.device, options.run));
  nn::Adam adam = make_optimizer(model, options.run.lr, options.weight_decay);
  const auto logits_of = [&](const graph::SampledBatch& batch) {
    return batch.of_targets(model(batch.layers, batch.x));
  };
  const CompileOptions compiling{.enabled = !options.run.eager};
  auto step = compile(
      [&](const graph::SampledBatch& batch) {
        const Tensor loss = cross_entropy(logits_of(batch), batch.y);
        Gradients gradients = backward(loss);
        group.average(gradients, batch.size());
        adam.update(gradients);
        return group.average(loss, batch.size());
      },
      compiling);
  auto count_right = compile(
      [&](const graph::SampledBatch& batch) {
        const EvalMode eval;
        const NoGrad no_grad;
        return sum(argmax(logits_of(batch), 1) == batch.y);
      },
      compiling);

  // Scores are from samples too, the same ones each time.
  const auto accuracy_on = [&](const Tensor& nodes) -> double {
    if (nodes.numel() == 0) return NAN;
    data::LoaderOptions loading =
        own_part(options.loader.options_for(report.device), nodes.numel(), group);
    loading.seed = 0;
    Tensor right = zeros({}, {.dtype = DType::int64, .device = report.device});
    for (const auto& batch :
         data::Loader(SampledNodes{sampler.with_targets(nodes), task.features}, loading)) {
      right = right + count_right(batch);
    }
    return group.all_reduce(right.item<double>()) / static_cast<double>(nodes.numel());
  };

  double best_accuracy = NAN;
  std::int64_t best_epoch = 0;
  TensorMap best_state = nn::state_dict(model);
  TrainingRun run(options.run, report);
  run.state().add_model("model", model).add("optimizer", adam).add("loader", loader);
  run.state()
      .add("best_model", best_state)
      .add("best_accuracy", best_accuracy)
      .add("best_epoch", best_epoch);
  run.begin([&](Fingerprint& data) { add_to_fingerprint(task, dataset, data); },
            [&](const auto& file) {
              save_tensors(best_epoch > 0 ? best_state : nn::state_dict(model), file, description);
            });

  const Profiler profiler;
  while (run.has_epochs_left() && !run.has_stopped_early(best_epoch)) {
    {
      ProgressBar bar = run.epoch_bar(loader.size());
      run.run_epoch(loader, [&](const graph::SampledBatch& batch) {
        const Tensor loss = step(batch);
        run.add_step(loss, group.all_reduce(static_cast<double>(batch.size())));
        bar.update(run.steps_in_epoch(),
                   [&] { return fmt::format("loss {:.4f}", run.step_loss()); });
      });
    }
    const Profiler::Pause pause;
    const double accuracy = accuracy_on(task.validation);
    if (!(accuracy <= best_accuracy)) {
      best_accuracy = accuracy;
      best_epoch = run.epoch();
      best_state = nn::state_dict(model);
    }
    run.print_epoch(", validation " + percent(accuracy));
    run.end_epoch({{"validation/accuracy", accuracy}});
  }
  run.end(profiler, step.stats());
  nn::load_state_dict(model, best_state);
  const Profiler::Pause pause;
  return {Accuracy(tensor(
              {accuracy_on(task.train), accuracy_on(task.validation), accuracy_on(task.test)})),
          best_epoch};
}

}  // namespace examples::gcn
