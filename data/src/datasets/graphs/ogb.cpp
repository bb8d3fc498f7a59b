// Reads a node classification set of the Open Graph Benchmark: tables of numbers without headers.
#include "datasets/graphs/ogb.h"

#include <algorithm>
#include <vector>

#include "datasets/graphs/builders.h"
#include "datasets/graphs/tables.h"
#include "reprise/core/creation.h"
#include "reprise/data/node_dataset.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/listing.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;
using data::CsvReader;

/// NAME.csv if the file has been unpacked, and otherwise NAME.csv.gz.
fs::path ogb_file(const fs::path& folder, const std::string& name) {
  std::error_code unknown;
  return folder / (name + (fs::exists(folder / (name + ".csv"), unknown) ? ".csv" : ".csv.gz"));
}

/// With `columns` fields in a row, or any number if that is 0.
CsvReader open_ogb(const fs::path& file, std::size_t columns) {
  CsvReader csv(file, {.separator = ',', .header = false, .decimal_mark = '.', .skip_lines = 0});
  if (columns > 0 && csv.columns() > 0 && csv.columns() != columns) {
    detail::fail(
        "{}: a row has {} fields, but a set of one graph with one class a node has {} there.",
        file.string(), csv.columns(), columns);
  }
  return csv;
}

std::int64_t number_below(const CsvReader& csv, std::size_t column, std::int64_t limit) {
  const std::int64_t number = csv.integer(column);
  if (number < 0 || number >= limit)
    csv.fail(fmt::format("{} is out of range: it must be from 0 to below {}.", number, limit));
  return number;
}

void read_ogb_nodes(const fs::path& raw, data::NodeDataset& dataset) {
  constexpr std::int64_t kMostClasses = 1 << 20;
  std::vector<std::int64_t> labels;
  for (CsvReader csv = open_ogb(ogb_file(raw, "node-label"), 1); csv.next();) {
    labels.push_back(csv.is_missing(0) ? data::kUnlabeled : number_below(csv, 0, kMostClasses));
    while (std::ssize(dataset.class_names) <= labels.back())
      dataset.class_names.push_back(std::to_string(dataset.class_names.size()));
    dataset.node_ids.push_back(std::to_string(labels.size() - 1));
  }
  dataset.labels = tensor(labels);
  CsvReader csv = open_ogb(ogb_file(raw, "node-feat"), 0);
  std::vector<float> values;
  std::size_t rows = 0;
  for (; csv.next(); ++rows) {
    for (std::size_t column = 0; column < csv.columns(); ++column)
      values.push_back(detail::read_float(csv, column));
  }
  if (rows != labels.size() || rows == 0) {
    detail::fail("{}: there are features for {} nodes and labels for {}. Unpack the set again.",
                 raw.string(), rows, labels.size());
  }
  dataset.features = tensor(values, Shape{rows, csv.columns()});
}

void read_ogb_split(const fs::path& folder, data::NodeDataset& dataset) {
  std::error_code unknown;
  if (!fs::is_directory(folder, unknown)) return;
  const std::vector<fs::path> splits = detail::Listing(folder).folders;
  if (splits.size() != 1)
    detail::fail("{}: it holds {} splits. Keep one of them.", folder.string(), splits.size());
  const auto part = [&](const char* name) {
    std::vector<std::int64_t> nodes;
    for (CsvReader csv = open_ogb(ogb_file(splits[0], name), 1); csv.next();)
      nodes.push_back(number_below(csv, 0, dataset.labels.numel()));
    std::ranges::sort(nodes);
    return tensor(nodes);
  };
  dataset.train = part("train");
  dataset.validation = part("valid");
  dataset.test = part("test");
}

}  // namespace

bool detail::holds_ogb_files(const fs::path& raw) {
  std::error_code unknown;
  return fs::exists(ogb_file(raw, "num-node-list"), unknown);
}

data::NodeDataset data::read_ogb(const fs::path& folder, const NodeDatasetOptions& options) {
  NodeDataset dataset{
      .name = fs::weakly_canonical(fs::absolute(folder / "raw")).parent_path().filename().string()};
  read_ogb_nodes(folder / "raw", dataset);
  std::vector<detail::Edge> edges;
  for (CsvReader csv = open_ogb(ogb_file(folder / "raw", "edge"), 2); csv.next();) {
    edges.push_back({number_below(csv, 0, dataset.labels.numel()),
                     number_below(csv, 1, dataset.labels.numel())});
  }
  if (options.undirected || dataset.name.ends_with("products")) detail::make_undirected(edges);
  dataset.edge_index = detail::edge_index(edges);
  read_ogb_split(folder / "split", dataset);
  return dataset;
}

}  // namespace reprise
