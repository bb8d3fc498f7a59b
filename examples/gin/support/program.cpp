// A whole run: reads and splits the graphs, builds the model, trains it and tests it.
#include "program.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "../training.h"
#include "common/job.h"
#include "common/run_record.h"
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

/// A tenth of the graphs are for testing, the same ones in every run, and as many may validate.
Split split_at_random(const data::GraphDataset& dataset, bool validates) {
  auto parts = data::random_split(std::ssize(dataset.graphs), {0.9, 0.1});
  const auto part_of = [&](std::span<const std::int64_t> indices) {
    Part part;
    for (const std::int64_t index : indices) {
      const data::LabeledGraph& one = dataset.graphs[index];
      part.samples.push_back({.x = one.x, .edge_index = one.edge_index, .y = tensor(one.label)});
      part.rows.push_back({std::to_string(index + 1), one.label});
    }
    return part;
  };
  std::ranges::sort(parts[1]);
  std::vector<std::int64_t> trained, validated;
  for (std::size_t i = 0; i < parts[0].size(); ++i)
    (validates && i % 9 == 1 ? validated : trained).push_back(parts[0][i]);
  return {part_of(trained), part_of(validated), part_of(parts[1])};
}

/// Weights or a checkpoint without a scaling go on without one.
Features scale_features(const data::GraphDataset& dataset, const SavedModel& saved, Split& split,
                        Options& options) {
  Features features = Features::of(saved);
  features.names = dataset.feature_names;
  const std::filesystem::path checkpoint = options.run.checkpoint();
  const bool is_new = !checkpoint.empty() && exists(checkpoint)
                          ? read_record(checkpoint)["normalize"] == "standard"
                          : options.run.load.empty();
  if (!features.mean.defined() &&
      (options.normalize == "auto" ? is_new : options.normalize == "standard")) {
    features.fit(split.train.samples);
  }
  if (options.normalize == "auto")
    options.normalize = features.mean.defined() ? "standard" : "none";
  for (Part* part : {&split.train, &split.validation, &split.test}) {
    for (graph::GraphSample& one : part->samples) one.x = features.apply(one.x);
  }
  return features;
}

Gin make_model(const Options& options, const SavedModel& saved, Device device) {
  Gin model(options.model);
  saved.load_into(model);
  nn::move_to(model, device);
  options.run.group.broadcast_model(model);
  fmt::print("model: GIN, {} layers of {}; {} parameters\n", options.model.layers,
             options.model.hidden, nn::parameter_count(model));
  return model;
}

void only_predict(Options& options, const SavedModel& saved, Report& report) {
  const Features features = Features::of(saved);
  const Names classes = saved.list("classes");
  if (classes.empty()) {
    throw Error(
        fmt::format("{} does not name its features and classes. Load it once with the --data that "
                    "it was trained "
                    "on, --epochs 0 and --save.",
                    options.run.load));
  }
  options.model.features = std::max<std::int64_t>(std::ssize(features.names), 1);
  options.model.classes = std::ssize(classes);
  const Gin model = make_model(options, saved, report.device);
  if (options.run.leads())
    predict_set(model, options.run.predict_on, options.run.predictions, features, classes, options,
                report);
  finish(report, options.run);
}

void run_with(Options& options, const CommandLine& flags) {
  const RunOptions& run = options.run;
  if (run.epochs == 0) run.refuse_resume();
  const SavedModel saved(run.load, flags);
  Report report{.device = run.start(), .config = flags.settings()};
  if (run.only_predicts()) return only_predict(options, saved, report);
  const bool is_generated = run.data.empty();
  if (is_generated && !run.embeddings.empty())
    throw Error("--embeddings needs --data or --predict-on.");
  const data::GraphDataset dataset =
      is_generated ? generate_molecules(options.graphs) : read_as_trained(run.data, saved);
  Split split = split_at_random(dataset, run.patience > 0);
  const Features features = scale_features(dataset, saved, split, options);
  std::map<std::string, Names> lists;
  if (!is_generated) {
    lists["classes"] = dataset.class_names;
    features.add_to(lists);
  }
  const Metadata description = describe_model(flags, lists);
  report.config = flags.settings();
  options.model.features = dataset.graphs[0].x.size(1);
  options.model.classes = std::ssize(dataset.class_names);
  fmt::print("data: {}{}; {} graphs train{} and {} test; {} features{}, {} classes\n", dataset.name,
             is_generated ? " (pass --data for real files)" : "", split.train.rows.size(),
             run.patience > 0 ? fmt::format(", {} validate", split.validation.rows.size()) : "",
             split.test.rows.size(), options.model.features,
             features.mean.defined() ? " (standardised)" : "", options.model.classes);

  Gin model = make_model(options, saved, report.device);
  const Outcome outcome = train(model, split, options, description, report);
  if (run.saves()) nn::save(model, run.save, {.metadata = description});
  Classification test(dataset.class_names, run.test_predictions(), "graph", /*writes_labels=*/true);
  Evaluator(split.test, options, report.device, run.testing_group()).classify(model, test);
  if (run.epochs > 0) {
    fmt::print("loss: {:.4f} to {:.4f}; best training accuracy {}, in epoch {}\n",
               report.first_loss, report.last_loss, percent(outcome.best_accuracy),
               outcome.best_epoch);
  }
  fmt::print("accuracy: train {}, test {}\n", percent(outcome.accuracy), percent(test.accuracy()));
  test.report_classes(report, "graphs");
  test.finish(report);

  report.add_metrics({{"train_accuracy", outcome.accuracy},
                      {"test_accuracy", test.accuracy()},
                      {"best_train_accuracy", outcome.best_accuracy}});
  if (run.patience == 0) report.metrics.emplace_back("best_epoch", outcome.best_epoch);
  report.add_losses();
  if (run.leads() && !(run.predict_on.empty() && run.embeddings.empty())) {
    const bool predicts = !run.predict_on.empty();
    predict_set(model, predicts ? run.predict_on : run.data, predicts ? run.predictions : "",
                features, dataset.class_names, options, report);
  }
  finish(report, run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("gin", "Classifies whole graphs with a graph isomorphism network.", argc, argv,
                     run_with);
}

}  // namespace examples::gin
