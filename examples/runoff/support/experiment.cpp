// Saves the model, fingerprints the training data, and draws the basins to validate on.
#include "experiment.h"

#include <fmt/format.h>

#include <span>

#include "common/saved_model.h"

namespace examples::runoff {

using namespace reprise;

void Experiment::save(const std::filesystem::path& file) const {
  TensorMap state = nn::state_dict(model);
  state.merge(to_tensors(scaler));
  save_tensors(state, file, describe_model(*options.run.flags));
}

void Experiment::save_epoch(std::int64_t epoch) const {
  save(output / fmt::format("model_epoch{:03}.safetensors", epoch));
}

void Experiment::add_training_data(Fingerprint& print) const {
  const data::Period period = task.train.period;
  print.add(to_string(period.first)).add(to_string(period.last));
  for (const std::size_t position : task.train.basins) {
    const data::Site& basin = task.basins[position];
    print.add(basin.id).add_numbers(std::span(basin.attributes));
    const data::Period days =
        overlap(basin.period, {period.first - window_options(options).warm_up(), period.last});
    for (data::Date date = days.first; date <= days.last; date = date + 1)
      print.add_numbers(task.day(basin, date));
  }
}

Part sample_of(const Part& part, std::int64_t count, Generator& generator) {
  if (count == 0 || count >= std::ssize(part.basins)) return part;
  const Tensor order = randperm(std::ssize(part.basins), {.generator = &generator});
  Part sample{.name = part.name, .period = part.period};
  for (const std::size_t i : sort(slice(order, 0, 0, count)).values.to_vector<std::size_t>()) {
    sample.basins.push_back(part.basins[i]);
  }
  return sample;
}

}  // namespace examples::runoff
