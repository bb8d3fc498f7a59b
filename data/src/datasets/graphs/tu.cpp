// Reads graph classification datasets in the TU Dortmund format, as PyTorch Geometric does.
#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "datasets/graphs/tables.h"
#include "datasets/graphs/tu_files.h"
#include "reprise/core/creation.h"
#include "reprise/data/graph_dataset.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::data {
namespace {

namespace fs = std::filesystem;
using detail::fail;
using detail::TuEdges;
using detail::TuFiles;
using detail::TuMembers;
using Integers = std::vector<std::int64_t>;

/// Limits on the width of a one-hot label, and on the one-hot values of all nodes or all edges.
constexpr std::uint64_t kMostLabels = 1 << 16;
constexpr std::size_t kMostFeatures = std::size_t{1} << 30;

/// Calls `use(csv)` for each row of a file that has one number in each.
template <class Use>
void read_column(const fs::path& path, const Use& use) {
  for (CsvReader csv(path, {.header = false}); csv.next();) {
    if (const std::size_t found = detail::filled_fields(csv); found != 1) {
      csv.fail(fmt::format("expected one whole number, found {} fields.", found));
    }
    use(csv);
  }
}

Integers read_labels(const fs::path& path) {
  Integers labels;
  read_column(path, [&](const CsvReader& csv) { labels.push_back(csv.integer(0)); });
  return labels;
}

/// The attributes and labels of all nodes, or of all edges.
class Features {
 public:
  /// `kind` is "node" or "edge".
  Features(const TuFiles& files, const std::string& kind, std::size_t rows) {
    const auto check_rows = [&](const fs::path& path, std::size_t found) {
      if (found == rows) return;
      fail("{}: the file has {} rows, but the set has {} {}s.", path.string(), found, rows, kind);
    };
    if (const auto path = files.find(kind + "_attributes"))
      check_rows(*path, read_attributes(*path));
    if (const auto path = files.find(kind + "_labels")) {
      check_rows(*path, read_label_columns(*path));
      for (Integers& column : labels_) number_labels(column, *path);
    }
  }

  /// Adds up each of `rows` in its place among `count`. Undefined if there are no features.
  Tensor of(const Integers& rows, const Integers& places, std::size_t count) const {
    const std::size_t width = attribute_count_ + label_count_;
    if (width == 0) return {};
    std::vector<float> values(count * width);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      float* row = values.data() + places[i] * width;
      const float* attributes = attributes_.data() + rows[i] * attribute_count_;
      std::transform(attributes, attributes + attribute_count_, row, row, std::plus());
      for (const Integers& column : labels_) row[attribute_count_ + column[rows[i]]] += 1;
    }
    return tensor(values, {count, width});
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(attribute_count_ + label_names_.size());
    for (std::size_t i = 1; i <= attribute_count_; ++i)
      all.push_back(fmt::format("attribute {}", i));
    all.insert(all.end(), label_names_.begin(), label_names_.end());
    return all;
  }

 private:
  std::size_t read_attributes(const fs::path& path) {
    std::size_t rows = 0;
    for (CsvReader csv(path, {.header = false}); csv.next(); ++rows) {
      attribute_count_ = csv.columns();
      for (std::size_t i = 0; i < csv.columns(); ++i) {
        attributes_.push_back(detail::read_float(csv, i));
      }
    }
    return rows;
  }

  std::size_t read_label_columns(const fs::path& path) {
    std::size_t rows = 0;
    for (CsvReader csv(path, {.header = false}); csv.next(); ++rows) {
      const std::size_t found = detail::filled_fields(csv);
      if (rows == 0) labels_.resize(found);
      if (found != labels_.size()) {
        csv.fail(fmt::format("found {} labels, and {} in the first row.", found, labels_.size()));
      }
      for (std::size_t i = 0; i < found; ++i) labels_[i].push_back(csv.integer(i));
    }
    return rows;
  }

  /// Turns a column's labels into one-hot positions: from its smallest label on, and after those of
  /// the columns before it, as PyTorch Geometric does.
  void number_labels(Integers& column, const fs::path& path) {
    const auto [least, most] = std::ranges::minmax(column);
    const std::uint64_t range =
        static_cast<std::uint64_t>(most) - static_cast<std::uint64_t>(least);
    if (range >= kMostLabels || (label_count_ + range + 1) * column.size() > kMostFeatures) {
      fail(
          "{}: labels from {} to {} are too many to make one-hot: the limits are {} values, and {} "
          "numbers in all. Number them without gaps.",
          path.string(), least, most, kMostLabels, kMostFeatures);
    }
    for (std::int64_t& label : column)
      label = label - least + static_cast<std::int64_t>(label_count_);
    label_count_ += range + 1;
    for (std::int64_t offset = 0; std::cmp_less_equal(offset, range); ++offset) {
      label_names_.push_back(
          fmt::format("label {} = {}", &column - labels_.data() + 1, least + offset));
    }
  }

  std::size_t attribute_count_ = 0, label_count_ = 0;
  std::vector<float> attributes_;
  std::vector<Integers> labels_;  // By column.
  std::vector<std::string> label_names_;
};

struct Place {
  std::int64_t graph, node;
};

std::vector<Place> read_nodes(const fs::path& path, std::vector<TuMembers>& graphs) {
  std::vector<Place> places;
  read_column(path, [&](const CsvReader& csv) {
    const std::int64_t id = csv.integer(0);
    if (id < 1 || id > std::ssize(graphs)) {
      csv.fail(fmt::format("there is no graph {}: the graph labels number them from 1 to {}.", id,
                           graphs.size()));
    }
    Integers& nodes = graphs[id - 1].nodes;
    nodes.push_back(std::ssize(places));
    places.push_back({id - 1, std::ssize(nodes) - 1});
  });
  if (graphs.back().nodes.empty()) {
    fail("{}: no node belongs to the last graph, {}. Is the file cut short?", path.string(),
         graphs.size());
  }
  return places;
}

/// Adds each edge to its graph, and returns the number of edges.
std::size_t read_edges(const fs::path& path, const std::vector<Place>& places,
                       std::vector<TuMembers>& graphs) {
  CsvReader csv = detail::open_table(path, {.header = false});
  const auto place_in = [&](std::size_t column) {
    const std::int64_t id = csv.integer(column);
    if (id < 1 || id > std::ssize(places)) {
      csv.fail(fmt::format("there is no node {}: the graph indicator numbers them from 1 to {}.",
                           id, places.size()));
    }
    return places[id - 1];
  };
  std::int64_t count = 0;
  for (; csv.next(); ++count) {
    if (const std::size_t found = detail::filled_fields(csv); found != 2) {
      csv.fail(fmt::format("expected two node numbers, found {}.", found));
    }
    const Place source = place_in(0);
    const Place target = place_in(1);
    if (source.graph != target.graph) {
      csv.fail(fmt::format("the edge joins graphs {} and {}, but must lie within one.",
                           source.graph + 1, target.graph + 1));
    }
    TuMembers& graph = graphs[source.graph];
    graph.edges.push_back(count);
    graph.sources.push_back(source.node);
    graph.targets.push_back(target.node);
  }
  if (count == 0) fail("{}: the file has no edges.", path.string());
  return count;
}

}  // namespace

GraphDataset read_tu_dataset(const fs::path& path) {
  const TuFiles files(path);
  const Integers labels = read_labels(files.require("graph_labels"));
  if (labels.empty()) fail("{}: the file has no graphs.", files.require("graph_labels").string());
  std::vector<TuMembers> graphs(labels.size());
  const std::vector<Place> places = read_nodes(files.require("graph_indicator"), graphs);
  const Features of_edges(files, "edge", read_edges(files.require("A"), places, graphs));
  const Features of_nodes(files, "node", places.size());

  Integers classes = labels;
  std::ranges::sort(classes);
  classes.erase(std::ranges::unique(classes).begin(), classes.end());
  GraphDataset dataset{.name = files.name(), .feature_names = of_nodes.names()};
  for (const std::int64_t label : classes) dataset.class_names.push_back(std::to_string(label));
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    const TuMembers graph = std::move(graphs[i]);
    const TuEdges edges(graph);
    Integers in_order(graph.nodes.size());
    std::iota(in_order.begin(), in_order.end(), 0);
    const Tensor x = of_nodes.of(graph.nodes, in_order, in_order.size());
    dataset.graphs.push_back(
        {.x = x.defined() ? x : ones({graph.nodes.size(), 1}),
         .edge_index = tensor(edges.ends, {2, edges.size()}),
         .edge_attr = of_edges.of(edges.rows, edges.places, edges.size()),
         .label = std::ranges::lower_bound(classes, labels[i]) - classes.begin()});
  }
  return dataset;
}

}  // namespace reprise::data
