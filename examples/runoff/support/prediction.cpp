// Streams basins through the model, and says why a day has no simulation.
#include "prediction.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "columns.h"
#include "common/prediction_file.h"
#include "output.h"

namespace examples::runoff {
namespace {

using namespace reprise;

std::string keys_of(const std::string& basin, data::Date date) {
  return csv_field(basin) + ',' + to_string(date);
}

void add_days(PredictionFile& file, const Simulations& simulations, const Options& options) {
  const std::string no_window =
      fmt::format("no {} days of inputs without a gap end here", options.seq_length);
  for (std::size_t basin = 0; basin < simulations[0].size(); ++basin) {
    const Simulation& first = simulations[0][basin];
    for (std::int64_t day = 0; day < first.period.days(); ++day) {
      const std::string keys = keys_of(first.basin, first.period.first + day);
      if (std::isnan(first.simulated[day])) {
        file.add_problem(keys, no_window);
      } else {
        file.add(keys + value_fields(simulations, basin, day));
      }
    }
  }
}

}  // namespace

void write_test_predictions(const Experiment& experiment, const Simulations& simulations,
                            Report& report) {
  const std::string path = experiment.options.run.test_predictions();
  if (path.empty()) return;
  PredictionFile file(path, {"basin", "date"}, value_columns(experiment.task));
  add_days(file, simulations, experiment.options);
  file.finish(report);
}

void predict(const Experiment& experiment, Report& report) {
  const Options& options = experiment.options;
  Task task{experiment.task.inputs, experiment.task.targets, experiment.task.attributes};
  data::SiteDatasetOptions reading = reading_options(options);
  reading.columns = Columns{task.inputs, task.targets}.daily();
  reading.optional_columns = task.targets;
  reading.attributes = task.attributes;
  if (options.run.only_predicts() && !options.basin_file.empty())
    reading.sites = data::read_site_list(options.basin_file);

  PredictionFile file(options.run.predictions, {"basin", "date"}, value_columns(task));
  Simulator simulate(experiment.model, task, experiment.scaler, options, experiment.device);
  const Profiler profiler;
  data::for_each_site(options.run.predict_on, reading, [&](data::SiteDataset one) {
    task.basins = std::move(one.sites);
    const data::Site& basin = task.basins[0];
    const auto gap =
        std::ranges::find_if(basin.attributes, [](double value) { return std::isnan(value); });
    if (gap == basin.attributes.end()) {
      return add_days(file, simulate({"predict", {0}, basin.period}, false).simulations, options);
    }
    const std::string problem = fmt::format("the attribute {} has no value",
                                            task.attributes[gap - basin.attributes.begin()]);
    for (data::Date date = basin.period.first; date <= basin.period.last; date = date + 1) {
      file.add_problem(keys_of(basin.id, date), problem);
    }
  });
  report.adopt(profiler, simulate.stats());
  file.finish(report);
}

}  // namespace examples::runoff
