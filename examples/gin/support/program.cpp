// A whole run: reads and splits the graphs, builds the model, trains it and tests it.
#include "program.h"

#include <fmt/format.h>

#include <vector>

#include "../training.h"
#include "common/job.h"
#include "common/saved_model.h"
#include "generate.h"

namespace examples::gin {
namespace {

using namespace reprise;

/// Reads a TU data set, with its features and classes where the saved model knows them. A label
/// that no node of this set has gets a column of zeros.
data::GraphDataset read_as_trained(const std::string& path, const SavedModel& saved) {
  data::GraphDataset dataset = data::read_tu_dataset(path);
  const std::vector<std::int64_t> classes = saved.match("classes", dataset.class_names);
  const Names found = dataset.feature_names;
  const Tensor places = tensor(saved.match("features", dataset.feature_names));
  for (data::LabeledGraph& one : dataset.graphs) {
    one.label = classes[one.label];
    if (found.empty() || found == dataset.feature_names) continue;
    one.x = contiguous(
        transpose(scatter(transpose(one.x), 0, places, std::ssize(dataset.feature_names))));
  }
  return dataset;
}

struct Split {
  Samples train, test;
};

/// A tenth of the graphs are for testing, the same ones in every run.
Split split_at_random(const data::GraphDataset& dataset) {
  const auto parts = data::random_split(std::ssize(dataset.graphs), {0.9, 0.1});
  const auto samples_of = [&](const std::vector<std::int64_t>& part) {
    Samples samples;
    for (const std::int64_t index : part) {
      const data::LabeledGraph& one = dataset.graphs[index];
      samples.push_back({.x = one.x, .edge_index = one.edge_index, .y = tensor(one.label)});
    }
    return samples;
  };
  return {samples_of(parts[0]), samples_of(parts[1])};
}

void run_with(Options& options, const CommandLine& flags) {
  if (options.run.epochs == 0) options.run.refuse_resume();
  const SavedModel saved(options.run.load, flags);
  Report report{.device = options.run.start(), .config = flags.settings()};
  const bool is_generated = options.run.data.empty();
  const data::GraphDataset dataset =
      is_generated ? generate_molecules(options.graphs) : read_as_trained(options.run.data, saved);
  const Metadata description = is_generated
                                   ? describe_model(flags)
                                   : describe_model(flags, {{"features", dataset.feature_names},
                                                            {"classes", dataset.class_names}});
  const Split split = split_at_random(dataset);
  options.model.features = dataset.graphs[0].x.size(1);
  options.model.classes = std::ssize(dataset.class_names);
  fmt::print("data: {}{}; {} graphs train and {} test; {} features, {} classes\n", dataset.name,
             is_generated ? " (pass --data for real files)" : "", split.train.size(),
             split.test.size(), options.model.features, options.model.classes);

  Gin model(options.model);
  saved.load_into(model);
  nn::move_to(model, report.device);
  options.run.group.broadcast_model(model);
  fmt::print("model: GIN, {} layers of {}; {} parameters\n", options.model.layers,
             options.model.hidden, nn::parameter_count(model));

  const Outcome outcome = train(model, split.train, options, description, report);
  if (options.run.saves()) nn::save(model, options.run.save, {.metadata = description});
  const double test = Evaluator(split.test, options, report.device).accuracy(model);
  if (options.run.epochs > 0) {
    fmt::print("loss: {:.4f} to {:.4f}; best training accuracy {}, in epoch {}\n",
               report.first_loss, report.last_loss, percent(outcome.best_accuracy),
               outcome.best_epoch);
  }
  fmt::print("accuracy: train {}, test {}\n", percent(outcome.accuracy), percent(test));

  report.metrics = {{"train_accuracy", outcome.accuracy},
                    {"test_accuracy", test},
                    {"best_train_accuracy", outcome.best_accuracy},
                    {"best_epoch", outcome.best_epoch}};
  report.add_losses();
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("gin", "Classifies whole graphs with a graph isomorphism network.", argc, argv,
                     run_with);
}

}  // namespace examples::gin
