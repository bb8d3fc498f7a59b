// A whole run: reads the graph, builds the model, trains it and prints the accuracies.
#include "program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "../training.h"
#include "answers.h"
#include "common/job.h"
#include "common/run_record.h"
#include "dataset.h"
#include "generate.h"

namespace examples::gcn {
namespace {

using namespace reprise;

/// Weights or a checkpoint from before there were encodings go on without one.
void choose_encoding(Options& options, const SavedModel& saved) {
  data::NodeDatasetOptions& files = options.files.files;
  if (data::TableEncoding::is_in(saved.metadata()))
    files.encoding = data::TableEncoding::load(options.run.load);
  const std::filesystem::path checkpoint = options.run.checkpoint();
  const bool resumes = !checkpoint.empty() && exists(checkpoint);
  files.encode =
      options.run.load.empty() || (options.normalize == "standard" && !options.run.only_predicts());
  files.standardize = options.normalize == "standard" ||
                      (options.normalize == "auto" &&
                       (!resumes || read_record(checkpoint)["normalize"] == "standard"));
}

/// Settles --normalize, since a saved model must not decide again.
void normalize(data::NodeDataset& dataset, Options& options) {
  const auto is_scaled = [](const data::TableColumn& column) {
    return column.shift != 0 || column.scale != 1;
  };
  if (options.normalize == "auto") {
    const bool is_standard =
        dataset.encoding && std::ranges::any_of(dataset.encoding->features, is_scaled);
    options.normalize = is_standard                         ? "standard"
                        : is_bag_of_words(dataset.features) ? "rows"
                                                            : "none";
  }
  if (options.normalize == "standard" && !dataset.encoding) {
    throw Error(
        "--normalize standard needs nodes from a CSV file, and for predicting a model that saved "
        "its scaling.");
  }
  if (options.normalize == "rows") dataset.features = normalize_rows(dataset.features);
}

Task prepare(data::NodeDataset& dataset, Options& options) {
  normalize(dataset, options);
  Task task = make_task(dataset, !options.neighbors.empty());
  fmt::print("data: {}{}; {} nodes, {} edges, {} {} features{}, {} classes\n", dataset.name,
             options.run.data.empty() ? " (pass --data for real files)" : "", task.labels.numel(),
             dataset.edge_index.size(1), feature_count(task.features),
             std::holds_alternative<Tensor>(task.features) ? "dense" : "sparse",
             options.normalize == "rows"       ? " (rows normalised)"
             : options.normalize == "standard" ? " (standardised)"
                                               : "",
             dataset.class_names.size());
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
  Metadata description = describe_model(
      *options.run.flags, {{"columns", columns_of(dataset)}, {"classes", dataset.class_names}});
  if (dataset.encoding) description.merge(dataset.encoding->metadata());
  return description;
}

data::NodeDataset read_for_prediction(Options& options, const Names& columns) {
  options.files.files.for_prediction = true;
  data::NodeDataset dataset = read_as_trained(options.run.predict_on, options.files, columns);
  normalize(dataset, options);
  fmt::print("predicting: {}; {} nodes, {} edges\n", dataset.name, dataset.labels.numel(),
             dataset.edge_index.size(1));
  return dataset;
}

void only_predict(Options& options, const SavedModel& saved, Report& report) {
  if (!options.run.leads()) return;
  const data::NodeDataset dataset = read_for_prediction(options, saved.list("columns"));
  Names classes = saved.list("classes");
  for (const auto& [name, x] : load_tensors(options.run.load)) {
    const bool is_last_bias =
        name.starts_with(fmt::format("conv{}.", options.layers)) && name.ends_with("bias");
    if (is_last_bias) classes.resize(x.numel());
  }
  Gcn model = make_model(options, feature_count(dataset.features),
                         std::max<std::int64_t>(std::ssize(classes), 1));
  saved.load_into(model);
  nn::move_to(model, report.device);
  report.config = options.run.flags->settings();
  predict_all_nodes(model, dataset, classes, options, report);
  finish(report, options.run);
}

/// The neighbours decide the depth, unless a flag or a saved model has.
void settle_sampling(Options& options, const CommandLine& flags) {
  const auto depth = std::ssize(options.fanouts());
  if (depth == 0) {
    if (options.run.group.size() > 1 && !options.run.only_predicts()) {
      throw Error(
          "a step takes the whole graph, so ranks have no batches to share. Run one process, or "
          "sample batches with --neighbors 15,10.");
    }
    if (flags.has("--batch-size"))
      throw Error("--batch-size needs --neighbors, such as --neighbors 15,10.");
    return;
  }
  if (!flags.has("--layers") && options.run.load.empty()) options.layers = depth;
  if (options.layers != depth) {
    throw Error(fmt::format("the model has {} layers, so --neighbors needs as many numbers.",
                            options.layers));
  }
}

void run_with(Options& options, const CommandLine& flags) {
  if (options.run.epochs == 0) options.run.refuse_resume();
  Report report{.device = options.run.start()};
  const SavedModel saved(options.run.load, flags);
  settle_sampling(options, flags);
  if (!options.run.embeddings.empty() && options.layers < 2)
    throw Error("--embeddings needs two --layers or more.");
  choose_encoding(options, saved);
  if (options.run.only_predicts()) return only_predict(options, saved, report);
  const bool is_sampled = !options.neighbors.empty();
  data::NodeDataset dataset =
      options.run.data.empty()
          ? generate_citation_graph(options.nodes)
          : read_as_trained(options.run.data, options.files, saved.list("columns"));
  if (!options.run.data.empty())
    dataset.labels = renumbered(dataset.labels, saved.match("classes", dataset.class_names));
  Task task = prepare(dataset, options);
  if (options.run.patience > 0 && task.validation.numel() == 0) {
    throw Error("--patience needs validation nodes, and the split has none.");
  }
  Gcn model = make_model(options, feature_count(task.features), std::ssize(dataset.class_names));
  saved.load_into(model);
  report.config = flags.settings();
  if (!is_sampled) nn::move_to(task, report.device);
  nn::move_to(model, report.device);
  options.run.group.broadcast_model(model);

  const Metadata description = describe(dataset, options);
  const auto [accuracy, best_epoch] =
      (is_sampled ? train_sampled : train)(model, task, dataset, options, description, report);
  if (best_epoch > 0) {
    fmt::print("loss: {:.4f} to {:.4f}; best epoch {}\n", report.first_loss, report.last_loss,
               best_epoch);
  }
  fmt::print("accuracy: train {}, validation {}, test {}\n", percent(accuracy.train),
             percent(accuracy.validation), percent(accuracy.test));
  if (options.run.saves()) nn::save(model, options.run.save, {.metadata = description});

  report.add_metrics({{"train_accuracy", accuracy.train},
                      {"validation_accuracy", accuracy.validation},
                      {"test_accuracy", accuracy.test},
                      {"best_epoch", best_epoch}});
  report.add_losses();
  if (!options.run.leads()) return;
  report_test_nodes(model, task, dataset, options, report);
  if (options.run.predict_on.empty()) {
    write_embeddings(model, dataset, options, report.device);
  } else {
    options.files.files.encoding = dataset.encoding;
    predict_all_nodes(model, read_for_prediction(options, columns_of(dataset)), dataset.class_names,
                      options, report);
  }
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("gcn", "Classifies the nodes of a graph with a graph convolutional network.",
                     argc, argv, run_with);
}

}  // namespace examples::gcn
