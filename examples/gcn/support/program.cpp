// A whole run: reads the graph, builds the model, trains it and prints the accuracies.
#include "program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "../training.h"
#include "common/job.h"
#include "dataset.h"
#include "generate.h"

namespace examples::gcn {
namespace {

using namespace reprise;

Task prepare(data::NodeDataset& dataset, Options& options) {
  const bool normalizes =
      options.normalize == "auto" ? is_bag_of_words(dataset.features) : options.normalize == "rows";
  options.normalize = normalizes ? "rows" : "none";  // A saved model must not decide again.
  if (normalizes) dataset.features = normalize_rows(dataset.features);
  Task task = make_task(dataset, !options.neighbors.empty());
  fmt::print("data: {}{}; {} nodes, {} edges, {} {} features{}, {} classes\n", dataset.name,
             options.run.data.empty() ? " (pass --data for real files)" : "", task.labels.numel(),
             dataset.edge_index.size(1), feature_count(task.features),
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

/// The neighbours decide the depth, unless a flag or a saved model has.
void settle_sampling(Options& options, const CommandLine& flags) {
  const auto depth = std::ssize(options.fanouts());
  if (depth == 0) {
    if (options.run.group.size() > 1) {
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
  const bool is_sampled = !options.neighbors.empty();
  data::NodeDataset dataset = options.run.data.empty()
                                  ? generate_citation_graph(options.nodes)
                                  : read_as_trained(options.run.data, options.files, saved);
  Task task = prepare(dataset, options);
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

  report.metrics = {{"train_accuracy", accuracy.train},
                    {"validation_accuracy", accuracy.validation},
                    {"test_accuracy", accuracy.test},
                    {"best_epoch", best_epoch}};
  report.add_losses();
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("gcn", "Classifies the nodes of a graph with a graph convolutional network.",
                     argc, argv, run_with);
}

}  // namespace examples::gcn
