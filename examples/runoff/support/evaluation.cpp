// Runs the model over each basin's windows, and undoes the standardisation.
#include "evaluation.h"

#include <algorithm>
#include <cmath>

#include "common/progress_bar.h"

namespace examples::runoff {
namespace {

using namespace reprise;

Simulation with_observations(const Task& task, const data::Site& basin, data::Period period) {
  Simulation simulation{.basin = basin.id, .period = overlap(basin.period, period)};
  simulation.simulated.assign(simulation.period.days(), NAN);
  simulation.observed.resize(simulation.period.days());
  for (std::int64_t day = 0; day < simulation.period.days(); ++day) {
    simulation.observed[day] = task.day(basin, simulation.period.first + day).back();
  }
  return simulation;
}

}  // namespace

WindowOptions window_options(const Options& options) {
  return {.days = options.seq_length,
          .predicted_days = options.predict_last_n,
          .batch_size = options.loader.batch_size};
}

Simulator::Simulator(const Model& model, const Task& task, const Scaler& scaler,
                     const Options& options, Device device)
    : task_(task),
      scaler_(scaler),
      options_(options),
      device_(device),
      last_outputs_([&model](const Batch& batch) { return select(model(batch), 0, -1); },
                    {.enabled = !options.run.eager}) {}

std::vector<Simulation> Simulator::operator()(const Part& part) {
  std::vector<Simulation> simulations;
  simulations.reserve(part.basins.size());
  for (const std::size_t basin : part.basins) {
    simulations.push_back(with_observations(task_, task_.basins[basin], part.period));
  }
  const Windows windows(task_, part, scaler_, window_options(options_));
  if (windows.size() == 0) return simulations;

  const EvalMode eval;
  const NoGrad no_grad;
  ProgressBar bar(part.name, windows.size());
  std::int64_t done = 0;
  for (const Batch& batch : data::Loader(windows, options_.loader.options_for(device_))) {
    for (const float output : last_outputs_(batch).to_vector()) {
      if (done == windows.size()) break;  // The rest only filled the batch.
      const auto [basin, end] = windows.window(done++);
      const data::Date date = task_.basins[part.basins[basin]].period.first + end;
      const float flow = scaler_.target.undo(output);
      simulations[basin].simulated[date - simulations[basin].period.first] =
          options_.clip_to_zero ? std::max(flow, 0.f) : flow;
    }
    options_.run.group.report_progress();  // The other ranks wait for this one.
    bar.update(done, [] { return ""; });
  }
  for (Simulation& simulation : simulations) {
    simulation.agreement = {simulation.observed, simulation.simulated};
  }
  return simulations;
}

}  // namespace examples::runoff
