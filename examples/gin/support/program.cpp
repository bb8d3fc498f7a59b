#include "program.h"

#include <fmt/format.h>

#include <cmath>
#include <vector>

#include "../model.h"
#include "common/command_line.h"
#include "common/job.h"
#include "common/progress_bar.h"
#include "common/report.h"
#include "common/run_options.h"
#include "common/saved_model.h"
#include "common/training_run.h"
#include "generate.h"

namespace examples::gin {
namespace {

using namespace reprise;
using graph::GraphBatch;
using Samples = std::vector<graph::GraphSample>;

struct Options {
  RunOptions run{.epochs = 100, .lr = 0.01};
  LoaderFlags loader{.batch_size = 128};
  ModelOptions model;
  std::int64_t graphs = 188;

  void add_to(CommandLine& flags) {
    run.add_to(flags);
    loader.add_to(flags);
    flags.set_role(Role::model);
    flags.add("--hidden", model.hidden, 1, 1 << 20, "The width of each layer");
    flags.add("--layers", model.layers, 1, 1000, "The number of graph convolutions");
    flags.set_role(Role::future);
    flags.add("--dropout", model.dropout, 0, 1, "Before the last linear layer");
    add_generated_size(flags, "--graphs", graphs, 10, 10'000'000,
                       "The number of generated molecules");
  }
};

/// With its features and classes in the places that the saved model knows. A label that no node of
/// this set has gets a column of zeros.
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

/// Measures a model's accuracy on some graphs, whose batches it makes once.
class Exam {
 public:
  Exam(const Samples& samples, const Options& options, Device device)
      : group_(options.run.group), graphs_(std::ssize(samples)) {
    const auto loading = own_part(options.loader.options_for(device), graphs_, group_);
    for (GraphBatch& batch : data::Loader(samples, graph::Collate{}, loading)) {
      batches_.push_back(std::move(batch));
    }
  }

  /// NaN if there are no graphs.
  double accuracy(const Gin& model) const {
    double right = 0;
    for (const GraphBatch& batch : batches_) right += count_right(model, batch).item<double>();
    return graphs_ > 0 ? group_.all_reduce(right) / static_cast<double>(graphs_) : NAN;
  }

 private:
  Group group_;
  std::int64_t graphs_;
  std::vector<GraphBatch> batches_;
};

struct Outcome {
  double first_loss = NAN, last_loss = NAN;
  double accuracy = NAN, best_accuracy = NAN;  ///< On the training graphs.
  std::int64_t best_epoch = 0;
  REPRISE_FIELDS(accuracy, best_accuracy, best_epoch)
};

Outcome train(Gin& model, const Samples& samples, const Options& options,
              const Metadata& description, Report& report) {
  const Group& group = options.run.group;
  const Exam exam(samples, options, report.device);
  data::Loader loader(samples, graph::Collate{},
                      options.loader.for_training(report.device, options.run));
  nn::Adam adam(model, {.lr = options.run.lr});
  auto step =
      compile([&](const GraphBatch& batch) { return train_step(model, adam, batch, group); },
              {.enabled = !options.run.eager});

  Outcome outcome{.accuracy = exam.accuracy(model)};
  outcome.best_accuracy = outcome.accuracy;
  TrainingRun run(options.run, report);
  run.state().add_model("model", model).add("optimizer", adam).add("loader", loader);
  run.state().add("outcome", outcome);
  run.begin(
      [&](Fingerprint& data) {
        for (const graph::GraphSample& one : samples)
          data.add(one.x).add(one.edge_index).add(one.y);
      },
      [&](const auto& file) { nn::save(model, file, {.metadata = description}); });

  ProgressBar bar("epoch", options.run.epochs);
  const Profiler profiler;
  while (run.has_epochs_left()) {
    run.run_epoch(loader, [&](const GraphBatch& batch) {
      const auto loss = step(batch).item<double>();
      run.add_step(loss, group.all_reduce(static_cast<double>(batch.size())));
    });
    const Profiler::Pause pause;
    group.broadcast_model(model);  // Each rank has kept running statistics of its own.
    outcome.accuracy = exam.accuracy(model);
    if (outcome.accuracy > outcome.best_accuracy) {
      outcome.best_accuracy = outcome.accuracy;
      outcome.best_epoch = run.epoch();
    }
    bar.update(run.epoch(), [&] {
      return fmt::format("loss {:.4f}  train {}", run.last_loss(), percent(outcome.accuracy));
    });
    run.end_epoch({{"train/accuracy", outcome.accuracy}});
  }
  outcome.first_loss = run.first_loss();
  outcome.last_loss = run.last_loss();
  report.profile = profiler.profile();
  report.compile = step.stats();
  return outcome;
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
  const double test = Exam(split.test, options, report.device).accuracy(model);
  if (options.run.epochs > 0) {
    fmt::print("loss: {:.4f} to {:.4f}; best training accuracy {}, in epoch {}\n",
               outcome.first_loss, outcome.last_loss, percent(outcome.best_accuracy),
               outcome.best_epoch);
  }
  fmt::print("accuracy: train {}, test {}\n", percent(outcome.accuracy), percent(test));

  report.config.emplace_back("generated_data", is_generated);
  report.metrics = {{"train_accuracy", outcome.accuracy},
                    {"test_accuracy", test},
                    {"best_train_accuracy", outcome.best_accuracy},
                    {"best_epoch", outcome.best_epoch},
                    {"first_loss", outcome.first_loss},
                    {"last_loss", outcome.last_loss}};
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  CommandLine command_line("gin", "Classifies whole graphs with a graph isomorphism network.");
  Options options;
  options.add_to(command_line);
  return run_job(command_line, options.run, argc, argv, [&] { run_with(options, command_line); });
}

}  // namespace examples::gin
