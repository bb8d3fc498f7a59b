// Runs the model over each basin's windows, and undoes the standardisation.
#include "evaluation.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/progress_bar.h"

namespace examples::runoff {
namespace {

using namespace reprise;

Simulation with_observations(const Task& task, const data::Site& basin, data::Period period,
                             std::size_t target) {
  Simulation simulation{.basin = basin.id, .period = overlap(basin.period, period)};
  simulation.simulated.assign(simulation.period.days(), NAN);
  simulation.observed.resize(simulation.period.days());
  for (std::int64_t day = 0; day < simulation.period.days(); ++day) {
    simulation.observed[day] = task.observed(basin, simulation.period.first + day)[target];
  }
  return simulation;
}

}  // namespace

WindowOptions window_options(const Options& options) {
  return {.days = options.seq_length,
          .predicted_days = options.predict_last_n,
          .batch_size = options.loader.batch_size};
}

StepOptions step_options(const Options& options, const Group& group) {
  const Loss loss = options.loss == "nse"   ? Loss::nse
                    : options.loss == "mse" ? Loss::mse
                                            : Loss::rmse;
  return {loss, options.max_gradient_norm, group, options.target_weights};
}

Simulator::Simulator(const Model& model, const Task& task, const Scaler& scaler,
                     const Options& options, Device device)
    : task_(task),
      scaler_(scaler),
      options_(options),
      device_(device),
      run_(
          [&model, stepping = step_options(options)](const Batch& batch) -> Result {
            const Tensor outputs = model(batch);
            return {select(outputs, 0, -1), loss_of(outputs, batch, stepping),
                    sum(!isnan(batch.observed))};
          },
          {.enabled = !options.run.eager}) {}

Outcome Simulator::operator()(const Part& part, bool shows_progress) {
  const std::size_t targets = task_.targets.size();
  Simulations simulations(targets);
  for (std::size_t target = 0; target < targets; ++target) {
    for (const std::size_t basin : part.basins) {
      simulations[target].push_back(
          with_observations(task_, task_.basins[basin], part.period, target));
    }
  }
  const Windows windows(task_, part, scaler_, window_options(options_));
  if (windows.size() == 0) return {simulations};

  const EvalMode eval;
  const NoGrad no_grad;
  std::optional<ProgressBar> bar;
  if (shows_progress) bar.emplace(part.name, windows.size());
  std::int64_t done = 0;
  double loss = 0, observations = 0;
  for (const Batch& batch : data::Loader(windows, options_.loader.options_for(device_))) {
    const Result result = run_(batch);
    const std::vector<float> outputs = result.last_outputs.to_vector();
    // Windows after the last only fill the batch.
    for (auto output = outputs.begin(); output != outputs.end() && done < windows.size(); ++done) {
      const auto [basin, end] = windows.window(done);
      const data::Date date = task_.basins[part.basins[basin]].period.first + end;
      for (std::size_t target = 0; target < targets; ++target) {
        const float value = scaler_.targets[target].undo(*output++);
        Simulation& simulation = simulations[target][basin];
        simulation.simulated[date - simulation.period.first] =
            options_.clips(task_.targets[target]) ? std::max(value, 0.f) : value;
      }
    }
    const auto count = result.observations.item<double>();
    loss += count * result.loss.item<double>();
    observations += count;
    options_.run.group.report_progress();  // The other ranks wait for this one.
    if (bar) bar->update(done, [] { return ""; });
  }
  for (auto& of_target : simulations) {
    for (Simulation& simulation : of_target)
      simulation.agreement = {simulation.observed, simulation.simulated};
  }
  return {std::move(simulations), observations > 0 ? loss / observations : NAN};
}

}  // namespace examples::runoff
