// Reads a graph from CSV files of nodes and of edges, finding the columns by their usual names.
#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "datasets/graphs/builders.h"
#include "datasets/graphs/node_features.h"
#include "datasets/graphs/tables.h"
#include "reprise/core/creation.h"
#include "reprise/data/node_dataset.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/numbers.h"
#include "tables/strings.h"

namespace reprise::data {
namespace {

using detail::excerpt;
using detail::fail;
using Names = std::vector<std::string>;

/// What a column is for, and how to find it.
struct Role {
  std::string_view option;
  std::string given;  // The value of that option.
  Names usual;
  Names fallbacks = {};  // These could mean something else, so they count only on their own.
};

/// One part of the split: the training, validation or test nodes.
struct SplitPart {
  Names values;  // In a split column.
  Names masks;   // The names of a column of booleans.
  std::optional<std::size_t> mask_column = std::nullopt;
  std::vector<std::int64_t> nodes = {};
};

bool contains(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

/// A CSV file whose columns are handed out one by one, so that none is used twice or overlooked.
class Table {
 public:
  Table(const std::filesystem::path& path, const CsvOptions& options, std::span<const Role> roles,
        const Names& ignored)
      : csv_(detail::open_table(path, with_known_columns(options, roles))),
        options_(with_known_columns(options, roles)),
        is_taken_(csv_.columns()) {
    if (csv_.columns() == 0) fail("{}: the file is empty.", path.string());
    for (const std::string& name : ignored) {
      if (const auto column = csv_.find_column(name)) is_taken_[*column] = true;
    }
  }

  CsvReader& csv() { return csv_; }
  const CsvOptions& options() const { return options_; }

  std::size_t take(const std::string& name) { return take(csv_.column(name)); }

  std::optional<std::size_t> take_if_present(const Role& role) {
    if (!role.given.empty()) return take(role.given);
    const std::optional<std::size_t> column = take_one_of(role.usual, role.option);
    return column ? column : take_one_of(role.fallbacks, role.option);
  }

  std::size_t take(const Role& role) {
    if (const auto column = take_if_present(role)) return *column;
    csv_.fail(fmt::format("no column is called any of {}. Set the option {} to one of {}.",
                          detail::excerpts(role.usual), role.option,
                          detail::excerpts(csv_.header())));
  }

  std::optional<std::size_t> take_one_of(const Names& names, std::string_view option) {
    std::optional<std::size_t> found;
    for (const std::string& name : names) {
      const std::optional<std::size_t> column = csv_.find_column(name);
      if (!column || is_taken_[*column]) continue;
      if (found) {
        csv_.fail(fmt::format("the columns {} and {} could serve alike. Set the option {}.",
                              excerpt(csv_.header()[*found]), excerpt(csv_.header()[*column]),
                              option));
      }
      found = column;
    }
    if (found) take(*found);
    return found;
  }

  /// The unnamed first column in which pandas and R write their row names.
  std::optional<std::size_t> take_row_names() {
    const std::string& name = csv_.header()[0];
    if (is_taken_[0] || !(name.empty() || name == "Unnamed: 0")) return std::nullopt;
    return take(0);
  }

  std::vector<std::size_t> remaining() const {
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < is_taken_.size(); ++column) {
      if (!is_taken_[column]) columns.push_back(column);
    }
    return columns;
  }

 private:
  static CsvOptions with_known_columns(CsvOptions options, std::span<const Role> roles) {
    Names& known = options.known_columns;
    for (const Role& role : roles) {
      if (!role.given.empty()) known.push_back(role.given);
      known.insert(known.end(), role.usual.begin(), role.usual.end());
    }
    return options;
  }

  std::size_t take(std::size_t column) {
    if (is_taken_[column]) {
      csv_.fail(fmt::format("the column {} has two uses. Give it one in the options.",
                            excerpt(csv_.header()[column])));
    }
    is_taken_[column] = true;
    return column;
  }

  CsvReader csv_;
  CsvOptions options_;
  std::vector<bool> is_taken_;
};

/// The split, from one column of names or from a column of booleans for each part.
class Split {
 public:
  Split(Table& table, const Role& role) : column_(table.take_if_present(role)) {
    if (column_) return;
    for (SplitPart& part : parts_) {
      part.mask_column = table.take_one_of(part.masks, "ignored_columns");
    }
  }

  void add(const CsvReader& csv, std::int64_t node) {
    if (column_ && !csv.is_missing(*column_)) add_by_name(csv, csv.text(*column_), node);
    int parts = 0;
    for (SplitPart& part : parts_) {
      if (!part.mask_column || !read_boolean(csv, *part.mask_column)) continue;
      if (++parts > 1) csv.fail("the node is in two parts of the split.");
      part.nodes.push_back(node);
    }
  }

  void store_in(NodeDataset& dataset) const {
    if (std::ranges::all_of(parts_, [](const SplitPart& part) { return part.nodes.empty(); })) {
      return;
    }
    dataset.train = tensor(parts_[0].nodes);
    dataset.validation = tensor(parts_[1].nodes);
    dataset.test = tensor(parts_[2].nodes);
  }

 private:
  static bool read_boolean(const CsvReader& csv, std::size_t column) {
    const std::string value = detail::lower_case(csv.text(column));
    const std::optional<double> number = detail::parse_plain_number(value);
    if (value == "true" || number == 1) return true;
    if (value == "false" || value.empty() || number == 0) return false;
    csv.fail(fmt::format("expected true, false, 1 or 0 in column {}, found {}.",
                         excerpt(csv.header()[column]), excerpt(csv.text(column))));
  }

  void add_by_name(const CsvReader& csv, std::string_view name, std::int64_t node) {
    const std::string folded = detail::fold_name(name);
    for (SplitPart& part : parts_) {
      if (contains(part.values, folded)) return part.nodes.push_back(node);
    }
    if (folded != "none" && !folded.empty()) {
      csv.fail(fmt::format("expected the split train, validation, test or none, found {}.",
                           excerpt(name)));
    }
  }

  std::optional<std::size_t> column_;
  std::array<SplitPart, 3> parts_ = {{
      {{"train", "training"}, {"train_mask", "is_train"}},
      {{"validation", "val", "valid", "dev"},
       {"val_mask", "valid_mask", "validation_mask", "is_val"}},
      {{"test", "testing"}, {"test_mask", "is_test"}},
  }};
};

/// Catches a column of text at once, where the remedy can be named.
void check_features_are_numbers(const CsvReader& csv, std::span<const std::size_t> features) {
  for (const std::size_t column : features) {
    if (csv.is_missing(column) || detail::is_number(csv.text(column))) continue;
    csv.fail(
        fmt::format("expected a number in column {}, found {}. If the column is not a feature, "
                    "add it to the option ignored_columns.",
                    excerpt(csv.header()[column]), excerpt(csv.text(column))));
  }
}

struct Nodes {
  detail::NodeTable table;
  Split split;
  Names feature_names;
  std::string id_column;
  std::optional<TableEncoding> encoding;
};

/// Empty for all that are left. Columns that share a name can be told apart only by their places.
Names feature_columns_of(const NodeDatasetOptions& options) {
  if (!options.encoding) return options.feature_columns;
  Names names;
  for (const TableColumn& column : options.encoding->features) names.push_back(column.name);
  return std::set(names.begin(), names.end()).size() == names.size() ? names : Names();
}

Nodes read_nodes(const std::filesystem::path& path, const NodeDatasetOptions& options) {
  const std::array<Role, 3> roles = {{
      {"id_column",
       options.id_column,
       {"id", "node_id", "node", "paper_id", "vertex_id", "vertex"},
       {"name"}},
      {"label_column",
       options.label_column,
       {"label", "labels", "class", "class_label", "category", "subject"},
       {"target", "y"}},
      {"split_column", options.split_column, {"split", "set", "subset", "partition"}},
  }};
  const auto& [id, label, split_role] = roles;
  Table table(path, options.node_csv, roles, options.ignored_columns);
  CsvReader& csv = table.csv();
  if (csv.header().empty()) {
    csv.fail("expected a header that names the columns, such as id,feature1,feature2,label.");
  }

  detail::NodeColumns columns;
  for (const std::string& name : feature_columns_of(options)) {
    columns.features.push_back(table.take(name));
  }
  const std::optional<std::size_t> named_id = table.take_if_present(id);
  const std::optional<std::size_t> row_names = table.take_row_names();
  columns.id = named_id ? *named_id : row_names ? *row_names : table.take(id);
  const bool lacks_labels =
      options.for_prediction && (label.given.empty() || !csv.find_column(label.given));
  columns.label = lacks_labels ? table.take_one_of(label.usual, label.option) : table.take(label);
  const bool lacks_split = options.for_prediction && !csv.find_column(split_role.given);
  Split split(table, lacks_split ? Role{split_role.option, "", split_role.usual} : split_role);
  if (options.for_prediction) columns.label.reset();
  if (columns.features.empty()) columns.features = table.remaining();
  if (columns.features.empty()) csv.fail("there is no column of features.");

  std::optional<TableEncoding> encoding = options.encoding;
  if (options.encode && !encoding) {
    encoding = detail::fit_node_encoding(detail::open_table(path, table.options()), path,
                                         columns.features, options);
  }
  Names names;
  for (const std::size_t column : columns.features) names.push_back(csv.header()[column]);
  if (encoding && encoding->features.size() != names.size()) {
    csv.fail(fmt::format("the encoding has {} columns of features, but the file has {}.",
                         encoding->features.size(), names.size()));
  }
  for (std::size_t i = 0; encoding && i < names.size(); ++i) {
    columns.encoders.emplace_back(columns.features[i], encoding->features[i],
                                  detail::ColumnReader::State::fitted);
  }
  columns.notes_problems = options.for_prediction;

  const std::string& id_column = csv.header()[columns.id];
  Nodes nodes{{path, columns},
              std::move(split),
              encoding ? encoding->feature_names() : names,
              id_column.empty() ? "id" : id_column,
              encoding};
  if (!csv.next()) fail("{}: the file has no nodes.", path.string());
  if (!encoding) check_features_are_numbers(csv, columns.features);
  do {
    const std::int64_t node = nodes.table.add(csv);
    if (!options.for_prediction) nodes.split.add(csv, node);
  } while (csv.next());
  return nodes;
}

struct Edges {
  std::vector<detail::Edge> list = {};
  bool has_weights = false;
};

/// Ids may be words, so it takes the nodes to tell a header from an edge.
bool edges_have_header(const std::filesystem::path& path, CsvOptions options,
                       const detail::NodeTable& nodes, const Role& source) {
  options.header = false;
  CsvReader csv = detail::open_table(path, options);
  if (csv.columns() < 2 || !csv.next()) return true;
  const std::string_view first = csv.text(0);
  const std::string_view second = csv.text(1);
  if (first == source.given || contains(source.usual, detail::lower_case(first))) {
    if (!nodes.contains(first) || !nodes.contains(second)) return true;
    csv.fail("this row could be a header or an edge. Set the option header.");
  }
  const auto is_id = [&](auto text) { return nodes.contains(text) || detail::is_number(text); };
  return !is_id(first) && !is_id(second);
}

Edges read_edges(const std::filesystem::path& path, const detail::NodeTable& nodes,
                 const NodeDatasetOptions& options) {
  const std::array<Role, 3> roles = {{
      {"source_column",
       options.source_column,
       {"source", "src", "from", "source_id", "src_id", "from_id", "node1", "id1"},
       {"u"}},
      {"target_column",
       options.target_column,
       {"target", "dst", "to", "target_id", "dst_id", "to_id", "node2", "id2", "dest",
        "destination"},
       {"v"}},
      {"weight_column", options.weight_column, {"weight", "weights", "edge_weight"}, {"w"}},
  }};
  const auto& [source, target, weight] = roles;
  CsvOptions csv_options = options.edge_csv;
  if (!csv_options.header) csv_options.header = edges_have_header(path, csv_options, nodes, source);
  Table table(path, csv_options, roles, options.ignored_columns);
  CsvReader& csv = table.csv();

  const bool by_name = !csv.header().empty() ||
                       std::ranges::any_of(roles, [](auto& role) { return !role.given.empty(); });
  detail::EdgeColumns columns;
  std::vector<std::size_t> possible_weights;
  if (by_name) {
    columns = {table.take(source), table.take(target), table.take_if_present(weight)};
    table.take_row_names();
    table.take_one_of({"id", "edge_id"}, "ignored_columns");
    if (!columns.weight) possible_weights = table.remaining();
  }

  Edges edges;
  for (bool is_first = true; csv.next(); is_first = false) {
    if (!by_name) {
      const std::size_t fields = detail::filled_fields(csv);
      if (is_first && fields == 3) columns.weight = 2;
      if (fields != (columns.weight ? 3U : 2U)) {
        csv.fail(fmt::format(
            "expected a source, a target and, in every row or in none, a weight; found {} field{}.",
            fields, fields == 1 ? "" : "s"));
      }
    }
    for (const std::size_t column : possible_weights) {
      if (!detail::is_number(csv.text(column))) continue;
      csv.fail(
          fmt::format("the column {} may hold weights. Name it in the option weight_column or in "
                      "the option ignored_columns.",
                      excerpt(csv.header()[column])));
    }
    possible_weights.clear();
    if (const auto edge = read_edge(csv, columns, nodes, options.skip_unknown_nodes)) {
      edges.list.push_back(*edge);
    }
  }
  edges.has_weights = columns.weight.has_value();
  return edges;
}

}  // namespace

NodeDataset read_graph_csv(const std::filesystem::path& nodes, const std::filesystem::path& edges,
                           const NodeDatasetOptions& options) {
  auto [table, split, feature_names, id_column, encoding] = read_nodes(nodes, options);
  auto [list, has_weights] = read_edges(edges, table, options);

  NodeDataset dataset = std::move(table).build();
  std::error_code ignored;
  dataset.name =
      std::filesystem::weakly_canonical(nodes, ignored).parent_path().filename().string();
  dataset.feature_names = std::move(feature_names);
  dataset.id_column = std::move(id_column);
  dataset.encoding = std::move(encoding);
  split.store_in(dataset);
  if (options.undirected) {
    if (const std::optional<detail::Edge> conflict = make_undirected(list)) {
      fail(
          "{}: the edge between {} and {} has two weights. Make them equal, or read the graph as "
          "directed.",
          edges.string(), excerpt(dataset.node_ids[conflict->source]),
          excerpt(dataset.node_ids[conflict->target]));
    }
  }
  dataset.edge_index = edge_index(list);
  if (has_weights) dataset.edge_weight = edge_weights(list);
  return dataset;
}

}  // namespace reprise::data
