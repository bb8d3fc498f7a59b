#include "gcn/dataset.h"

#include <fmt/format.h>

#include <array>
#include <vector>

namespace examples::gcn {
namespace {

using namespace reprise;

void split_at_random(Task& task, std::size_t classes) {
  enum Part : std::uint8_t { train, validation, test };
  // Dealt in turn within a class, so that even a tiny one has a node in each part.
  constexpr std::array kDeal = {train, test,       validation, test, test,
                                test,  validation, test,       test, test};
  const std::vector<std::int64_t> labels = task.labels.to_vector<std::int64_t>();
  std::vector<std::size_t> dealt(classes);
  std::array<std::vector<std::int64_t>, 3> parts;
  Generator generator(1);
  for (const auto node :
       randperm(std::ssize(labels), {.generator = &generator}).to_vector<std::int64_t>()) {
    if (labels[node] == data::kUnlabeled) continue;
    parts[kDeal[dealt[labels[node]]++ % kDeal.size()]].push_back(node);
  }
  task.train = sort(tensor(parts[train])).values;
  task.validation = sort(tensor(parts[validation])).values;
  task.test = sort(tensor(parts[test])).values;
}

}  // namespace

void add_file_flags(CommandLine& flags, data::NodeDatasetOptions& files) {
  flags.add("--id-column", files.id_column, "NAME", "In the node CSV");
  flags.add("--label-column", files.label_column, "NAME", "In the node CSV");
  flags.add("--split-column", files.split_column, "NAME", "In the node CSV");
  flags.add_list("--feature-columns", files.feature_columns,
                 "In the node CSV; by default all others");
  flags.add("--source-column", files.source_column, "NAME", "In the edge CSV");
  flags.add("--target-column", files.target_column, "NAME", "In the edge CSV");
  flags.add("--weight-column", files.weight_column, "NAME", "In the edge CSV");
  flags.add_list("--ignored-columns", files.ignored_columns, "In either CSV");
  flags.add_switch("--undirected", files.undirected, "Give each edge of the CSV both directions");
  flags.add_switch("--skip-unknown-nodes", files.skip_unknown_nodes,
                   "Leave out edges that name one");
}

std::int64_t feature_count(const Features& features) {
  return std::visit([](const auto& x) { return x.shape()[1]; }, features);
}

bool is_bag_of_words(const Features& features) {
  const auto* sparse = std::get_if<SparseMatrix>(&features);
  return sparse != nullptr && all(sparse->values() >= 0).item<bool>();
}

Features normalize_rows(const Features& features) {
  if (const auto* dense = std::get_if<Tensor>(&features)) {
    return *dense / clamp_min(sum(*dense, 1, {.keepdim = true}), 1);
  }
  const auto& x = std::get<SparseMatrix>(features);
  const Tensor sums = scatter(x.values(), 0, x.row_indices(), x.shape()[0]);
  return x.with_values(x.values() / index_select(clamp_min(sums, 1), 0, x.row_indices()));
}

bool has_split(const data::NodeDataset& dataset) { return dataset.train.defined(); }

Task make_task(const data::NodeDataset& dataset) {
  Task task{.graph = {dataset.edge_index, dataset.labels.size(0), dataset.edge_weight},
            .features = dataset.features,
            .labels = dataset.labels,
            .train = dataset.train,
            .validation = dataset.validation,
            .test = dataset.test};
  if (!has_split(dataset)) split_at_random(task, dataset.class_names.size());
  if (task.train.numel() == 0) {
    throw Error(fmt::format("{}: no labelled node is marked for training.", dataset.name));
  }
  return task;
}

}  // namespace examples::gcn
