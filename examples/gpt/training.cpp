// The training loop: AdamW, with a rate that rises and then falls along a cosine.
#include "training.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/progress_bar.h"
#include "common/training_run.h"

namespace examples::gpt {

using namespace reprise;

void train(LanguageModel& language, const Tensor& windows, const Options& options, Report& report) {
  Gpt& model = language.model;
  const Group& group = options.run.group;
  const data::TensorDataset rows(windows);
  data::Loader loader(rows, options.loader.for_training(report.device, options.run));
  const std::int64_t steps = std::min<std::int64_t>(options.run.epochs, 1 << 30) * loader.size();
  const std::int64_t rise = std::clamp<std::int64_t>(steps / 10, 1, 100);
  nn::AdamW optimizer = make_optimizer(
      model, nn::warmup(nn::cosine(options.run.lr, steps, options.run.lr / 10), rise));
  auto step =
      compile([&](const Tensor& batch) { return train_step(model, optimizer, batch, group); },
              {.enabled = !options.run.eager});

  TrainingRun run(options.run, report);
  run.state().add_model("model", model).add("optimizer", optimizer).add("loader", loader);
  run.begin([&](Fingerprint& data) { data.add(windows).add(language.config); },
            [&](const auto& file) { language.save(file); });

  const Profiler profiler;
  while (run.has_epochs_left()) {
    {
      ProgressBar bar = run.epoch_bar(loader.size());
      run.run_epoch(loader, [&](const auto& batch) {
        run.add_step(step(std::get<0>(batch)));
        bar.update(run.steps_in_epoch(),
                   [&] { return fmt::format("loss {:.4f}", run.step_loss()); });
      });
    }
    run.print_epoch();
    run.end_epoch();
  }
  run.end(profiler, step.stats());
  report.add_losses();
}

double evaluate(const Gpt& model, const Tensor& windows, const Options& options) {
  const NoGrad no_grad;
  const EvalMode evaluating;
  const Group& group = options.run.group;
  auto loss = compile([&](const Tensor& batch) { return loss_of(model, batch); },
                      {.enabled = !options.run.eager});
  const data::TensorDataset rows(windows);
  data::Loader loader(rows, own_part(options.loader.options_for(model.wte.weight.device()),
                                     windows.size(0), group));
  ProgressBar bar("testing, batch", loader.size());
  double total = 0;
  for (std::int64_t done = 0; const auto& [batch] : loader) {
    total += loss(batch).item<double>() * static_cast<double>(batch.size(0));
    bar.update(++done, [] { return ""; });
  }
  return group.all_reduce(total) / static_cast<double>(windows.size(0));
}

}  // namespace examples::gpt
