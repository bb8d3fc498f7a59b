// Nodes and edges from tables of text, once it is known which column is which.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "datasets/graphs/builders.h"
#include "datasets/tabular/column_reader.h"
#include "reprise/data/csv.h"
#include "reprise/data/node_dataset.h"

namespace reprise::detail {

/// Opens a table of two columns or more, which may also be separated by spaces.
data::CsvReader open_table(const std::filesystem::path& path, data::CsvOptions options);

/// Throws unless the field is a number that float32 can hold.
float read_float(const data::CsvReader& csv, std::size_t column);

struct NodeColumns {
  std::size_t id = 0;
  std::optional<std::size_t> label = std::nullopt;
  std::vector<std::size_t> features = {};
  std::vector<ColumnReader> encoders =
      {};                       ///< One for each feature column, or none for plain numbers.
  bool notes_problems = false;  ///< And does not throw for a feature that it cannot read.
};

class NodeTable {
 public:
  NodeTable(const std::filesystem::path& path, NodeColumns columns);

  /// Adds the current row as the next node, and returns its number.
  std::int64_t add(const data::CsvReader& csv);

  bool contains(std::string_view id) const { return nodes_.contains(std::string(id)); }

  /// The node that a field of an edge file names. An unknown node throws, or with `may_be_unknown`
  /// gives nothing.
  std::optional<std::int64_t> find(const data::CsvReader& csv, std::size_t column,
                                   bool may_be_unknown) const;

  /// The features, labels, class names and node ids.
  data::NodeDataset build() &&;

 private:
  struct Node {
    std::int64_t number;
    std::int64_t line;
  };
  struct Class {
    std::string name;
    std::int64_t number;  // In order of appearance, until `build` sorts the classes.
    std::int64_t line;
  };

  std::int64_t read_label(const data::CsvReader& csv, std::size_t column);
  void read_features(const data::CsvReader& csv, std::int64_t node);

  std::string file_;
  NodeColumns columns_;
  FeatureBuilder features_;
  std::vector<std::string> ids_;
  std::vector<std::int64_t> labels_;
  std::unordered_map<std::string, Node> nodes_;
  std::map<std::string, Class> classes_;
  std::map<std::int64_t, std::string> problems_;
};

struct EdgeColumns {
  std::size_t source = 0;
  std::size_t target = 1;
  std::optional<std::size_t> weight = std::nullopt;
};

/// The edge in the current row; nothing if it is to be skipped.
std::optional<Edge> read_edge(const data::CsvReader& csv, const EdgeColumns& columns,
                              const NodeTable& nodes, bool skip_unknown_nodes);

/// The fields in the current row, not counting empty ones at the end.
std::size_t filled_fields(const data::CsvReader& csv);

}  // namespace reprise::detail
