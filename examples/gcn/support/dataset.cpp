// Reads a graph, normalises its features and splits its nodes.
#include "dataset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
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

void FileFlags::add_to(CommandLine& flags) {
  flags.set_role(Role::remembered);
  flags.add("--id-column", files.id_column, "NAME", "In the node CSV");
  flags.add("--label-column", files.label_column, "NAME", "In the node CSV");
  flags.add("--split-column", files.split_column, "NAME", "In the node CSV");
  flags.add("--source-column", files.source_column, "NAME", "In the edge CSV");
  flags.add("--target-column", files.target_column, "NAME", "In the edge CSV");
  flags.add("--weight-column", files.weight_column, "NAME", "In the edge CSV");
  flags.add_list("--ignored-columns", files.ignored_columns, "In either CSV");
  flags.add_switch("--undirected", files.undirected, "Give each edge of the CSV both directions");
  flags.set_role(Role::free);
  flags.add_list("--feature-columns", files.feature_columns,
                 "In the node CSV; by default all others");
  flags.add_list("--categorical", files.categorical, "Columns of numbers that are categories");
  flags.add_switch("--skip-unknown-nodes", files.skip_unknown_nodes,
                   "Leave out edges that name one");
  csv.add_to(flags, "--", "either CSV");
}

Names columns_of(const data::NodeDataset& dataset) {
  if (!dataset.encoding) return dataset.feature_names;
  Names names;
  for (const data::TableColumn& column : dataset.encoding->features) names.push_back(column.name);
  return names;
}

data::NodeDataset read_as_trained(const std::string& path, const FileFlags& flags,
                                  const Names& columns) {
  data::NodeDatasetOptions options = flags.files;
  options.node_csv = options.edge_csv = flags.csv.options();
  if (options.node_csv.header == false) options.node_csv.header.reset();  // Only edges do without.
  const auto sorted = [](Names names) {
    std::ranges::sort(names);
    return names;
  };
  // Columns that share a name can be told apart only by their places.
  const Names in_order = sorted(columns);
  if (!columns.empty() && std::ranges::adjacent_find(in_order) == in_order.end() &&
      (options.feature_columns.empty() || sorted(options.feature_columns) == in_order)) {
    options.feature_columns = columns;
  }
  if (options.feature_columns != columns && !options.feature_columns.empty())
    options.encoding.reset();
  data::NodeDataset dataset = data::read_node_dataset(path, options);
  if (!columns.empty() && options.feature_columns != columns && columns_of(dataset) != columns) {
    throw Error(
        fmt::format("the model of --load was trained on the columns {}, and not on {}. Leave "
                    "--feature-columns out, or train without --load.",
                    columns, columns_of(dataset)));
  }
  return dataset;
}

void add_to_fingerprint(const Task& task, const data::NodeDataset& dataset, Fingerprint& data) {
  if (const auto* sparse = std::get_if<SparseMatrix>(&task.features)) {
    data.add(sparse->row_indices()).add(sparse->column_indices()).add(sparse->values());
  } else {
    data.add(std::get<Tensor>(task.features));
  }
  data.add(dataset.edge_index).add(dataset.edge_weight);
  data.add(task.labels).add(task.train).add(task.validation);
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

Task make_task(const data::NodeDataset& dataset, bool is_sampled) {
  Task task{.graph = is_sampled ? graph::Graph()
                                : graph::Graph(dataset.edge_index, dataset.labels.size(0),
                                               dataset.edge_weight),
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
