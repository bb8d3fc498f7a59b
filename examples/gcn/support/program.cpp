#include "program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "../model.h"
#include "common/command_line.h"
#include "common/job.h"
#include "common/progress_bar.h"
#include "common/report.h"
#include "common/run_options.h"
#include "common/training_run.h"
#include "dataset.h"
#include "generate.h"

namespace examples::gcn {
namespace {

using namespace reprise;

struct Options {
  RunOptions run{.epochs = 200, .lr = 0.01};
  std::string conv = "gcn";
  std::int64_t heads = 4;
  std::int64_t hidden = 16;
  std::int64_t layers = 2;
  double dropout = 0.5;
  double weight_decay = 5e-4;
  std::string aggregate = "csr";
  std::string normalize = "auto";
  bool whole_graph = false;
  std::int64_t nodes = 2708;
  FileFlags files;

  void add_to(CommandLine& flags) {
    run.add_to(flags);
    flags.set_role(Role::model);
    flags.add_choice("--conv", conv, "gcn|sage|gat", "The kind of layer");
    flags.add("--heads", heads, 1, 1 << 20, "For gat: the heads that share each hidden layer");
    flags.add("--hidden", hidden, 1, 1 << 20, "The width of each hidden layer");
    flags.add("--layers", layers, 1, 1000, "The number of graph convolutions");
    flags.add_choice("--normalize", normalize, "auto|rows|none",
                     "Divide each node's features by their sum; auto does so for word counts");
    flags.set_role(Role::future);
    flags.add("--dropout", dropout, 0, 1, "On the input and after each hidden layer");
    flags.add("--weight-decay", weight_decay, 0, 1e6, "On the first layer");
    flags.add_choice("--aggregate", aggregate, "csr|scatter",
                     "For gcn: row by row, or over the edge list");
    flags.add_switch("--whole-graph", whole_graph,
                     "Also compute the rows that the loss does not read");
    add_generated_size(flags, "--nodes", nodes, 21, 100'000'000, "The size of the generated graph");
    files.add_to(flags);
  }
};

struct Accuracy {
  explicit Accuracy(const Tensor& three) {
    const std::vector<double> values = three.to_vector<double>();
    train = values[0];
    validation = values[1];
    test = values[2];
  }

  double train, validation, test;  ///< NaN for a part without nodes.
  REPRISE_FIELDS(train, validation, test)
};

struct Outcome {
  Accuracy accuracy;
  std::int64_t best_epoch = 0;
  double first_loss = NAN, last_loss = NAN;
};

Task prepare(data::NodeDataset& dataset, Options& options) {
  const bool normalizes =
      options.normalize == "auto" ? is_bag_of_words(dataset.features) : options.normalize == "rows";
  options.normalize = normalizes ? "rows" : "none";  // A saved model must not decide again.
  if (normalizes) dataset.features = normalize_rows(dataset.features);
  Task task = make_task(dataset);
  fmt::print("data: {}{}; {} nodes, {} edges, {} {} features{}, {} classes\n", dataset.name,
             options.run.data.empty() ? " (pass --data for real files)" : "",
             task.graph.num_nodes(), task.graph.num_edges(), feature_count(task.features),
             std::holds_alternative<Tensor>(task.features) ? "dense" : "sparse",
             normalizes ? " (rows normalised)" : "", dataset.class_names.size());
  fmt::print("split: {}; {} train, {} validation, {} test\n",
             has_split(dataset) ? "from the files" : "random", task.train.numel(),
             task.validation.numel(), task.test.numel());
  return task;
}

const char* name_of(Conv conv) {
  if (conv == Conv::gcn) return "GCN";
  return conv == Conv::sage ? "GraphSAGE" : "GAT";
}

Gcn make_model(const Options& options, std::int64_t features, std::int64_t classes) {
  std::vector<std::int64_t> widths(options.layers + 1, options.hidden);
  widths.front() = features;
  widths.back() = classes;
  const Conv conv = options.conv == "gcn"    ? Conv::gcn
                    : options.conv == "sage" ? Conv::sage
                                             : Conv::gat;
  Gcn model(
      {.widths = widths,
       .input_dropout = options.dropout,
       .hidden_dropout = options.dropout,
       .algorithm = options.aggregate == "csr" ? SparseAlgorithm::csr : SparseAlgorithm::scatter,
       .conv = conv,
       .heads = options.heads});
  fmt::print("model: {} {}; {} parameters\n", name_of(conv), fmt::join(widths, "-"),
             nn::parameter_count(model));
  return model;
}

Metadata describe(const data::NodeDataset& dataset, const Options& options) {
  if (options.run.data.empty()) return describe_model(*options.run.flags);
  return describe_model(*options.run.flags,
                        {{"columns", dataset.feature_names}, {"classes", dataset.class_names}});
}

/// Leaves the model as it was in the first epoch with the best validation accuracy. Without
/// validation nodes, that is the last epoch.
Outcome train(Gcn& model, const Task& task, const data::NodeDataset& dataset,
              const Options& options, Report& report) {
  nn::Adam adam = make_optimizer(model, options.run.lr, options.weight_decay);
  const Batch batch = options.whole_graph ? whole_graph(task) : training_batch(task, model.depth());
  if (const std::int64_t reached = batch.graphs[0].num_nodes(); reached < task.graph.num_nodes()) {
    fmt::print("training on the {} nodes that the loss depends on\n", reached);
  }
  const CompileOptions compiling{.enabled = !options.run.eager};
  auto step = compile([&] { return train_step(model, adam, batch); }, compiling);
  auto score = compile([&] { return evaluate(model, task); }, compiling);

  // There is one batch, so an epoch is one step.
  const std::int64_t limit = options.run.max_steps;
  const std::int64_t epochs = limit > 0 ? std::min(limit, options.run.epochs) : options.run.epochs;
  Outcome outcome{Accuracy(score())};
  TensorMap best_state = nn::state_dict(model);
  TrainingRun run(options.run, report);
  run.state().add_model("model", model).add("optimizer", adam).add("best_model", best_state);
  run.state().add("best_accuracy", outcome.accuracy).add("best_epoch", outcome.best_epoch);
  run.begin([&](Fingerprint& data) { add_to_fingerprint(task, dataset, data); },
            [&](const auto& file) { save_tensors(best_state, file, describe(dataset, options)); });

  ProgressBar bar("epoch", epochs);
  const Profiler profiler;
  while (run.has_epochs_left()) {
    run.add_step(step().item());
    const Profiler::Pause pause;
    const Accuracy accuracy(score());
    if (run.epoch() == 1 || !(accuracy.validation <= outcome.accuracy.validation)) {
      outcome.accuracy = accuracy;
      outcome.best_epoch = run.epoch();
      best_state = nn::state_dict(model);
    }
    bar.update(run.epoch(), [&] {
      return fmt::format("loss {:.4f}  validation {}", run.last_loss(),
                         percent(accuracy.validation));
    });
    run.end_epoch(
        {{"train/accuracy", accuracy.train}, {"validation/accuracy", accuracy.validation}});
  }
  outcome.first_loss = run.first_loss();
  outcome.last_loss = run.last_loss();
  report.profile = profiler.profile();
  report.compile = step.stats();
  nn::load_state_dict(model, best_state);
  return outcome;
}

void run_with(Options& options, const CommandLine& flags) {
  if (options.run.group.size() > 1) {
    throw Error(
        "a step takes the whole graph, so ranks have no batches to share. Run one process.");
  }
  if (options.run.epochs == 0) options.run.refuse_resume();
  Report report{.device = options.run.start()};
  const SavedModel saved(options.run.load, flags);
  data::NodeDataset dataset = options.run.data.empty()
                                  ? generate_citation_graph(options.nodes)
                                  : read_as_trained(options.run.data, options.files, saved);
  Task task = prepare(dataset, options);
  Gcn model = make_model(options, feature_count(task.features), std::ssize(dataset.class_names));
  saved.load_into(model);
  report.config = flags.settings();
  nn::move_to(task, report.device);
  nn::move_to(model, report.device);

  const auto [accuracy, best_epoch, first_loss, last_loss] =
      train(model, task, dataset, options, report);
  if (best_epoch > 0)
    fmt::print("loss: {:.4f} to {:.4f}; best epoch {}\n", first_loss, last_loss, best_epoch);
  fmt::print("accuracy: train {}, validation {}, test {}\n", percent(accuracy.train),
             percent(accuracy.validation), percent(accuracy.test));
  if (options.run.saves())
    nn::save(model, options.run.save, {.metadata = describe(dataset, options)});

  report.config.emplace_back("generated_data", options.run.data.empty());
  report.metrics = {
      {"train_accuracy", accuracy.train}, {"validation_accuracy", accuracy.validation},
      {"test_accuracy", accuracy.test},   {"best_epoch", best_epoch},
      {"first_loss", first_loss},         {"last_loss", last_loss}};
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  CommandLine command_line("gcn",
                           "Classifies the nodes of a graph with a graph convolutional network.");
  Options options;
  options.add_to(command_line);
  return run_job(command_line, options.run, argc, argv, [&] { run_with(options, command_line); });
}

}  // namespace examples::gcn
