// Saves the model, fingerprints the training data, and draws the basins to validate on.
#include "experiment.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "finished_run.h"
#include "run_folder.h"

namespace examples::runoff {

using namespace reprise;

namespace {

/// They are saved with a model, since files that are read another way can give other numbers.
constexpr std::string_view kReadingFlags[] = {"--date-column",      "--id-column",
                                              "--date-order",       "--gap-values",
                                              "--generated-basins", "--generated-years"};

Metadata metadata_of(const Options& options, const Task& task) {
  Names clipped = task.targets;
  std::erase_if(clipped, [&](const std::string& name) { return !options.clips(name); });
  Metadata metadata = describe_model(*options.run.flags, {{"clipped_targets", clipped}});
  for (const FlagState& state : options.run.flags->states()) {
    if (std::ranges::count(kReadingFlags, state.flag) > 0 && !state.text.empty())
      metadata[state.flag] = state.text;
  }
  return metadata;
}

}  // namespace

void adopt_reading(const SavedModel& saved, const CommandLine& flags, Options& options) {
  for (const auto& [flag, text] : saved.metadata()) {
    if (std::ranges::count(kReadingFlags, flag) > 0 && !flags.has(flag)) flags.set(flag, text);
  }
  if (options.config.empty()) options.clipped_targets = saved.list("clipped_targets");
}

void Experiment::save(const std::filesystem::path& file) const {
  TensorMap state = nn::state_dict(model);
  state.merge(to_tensors(scaler));
  save_tensors(state, file, metadata_of(options, task));
}

void Experiment::save_epoch(std::int64_t epoch) const {
  const std::string name = fmt::format("model_epoch{:03}", epoch);
  if (!output.empty() && epoch > 0) save(output / (name + ".safetensors"));
  if (is_run_folder)
    save_tensors(nn::state_dict(model), output / (name + ".pt"), metadata_of(options, task));
}

void Experiment::save_best(bool is_best) const {
  if (!is_run_folder) return;
  if (is_best)
    return save_tensors(nn::state_dict(model), output / kBestWeights, metadata_of(options, task));
  std::filesystem::remove(output / kBestWeights);
}

void Experiment::describe_run() const {
  if (is_run_folder) write_run_folder(output, options, task, scaler);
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
