// Node classification datasets (Planetoid, LINQS, OGB, CSV): one graph, with a class for each node.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "reprise/core/sparse_matrix.h"
#include "reprise/core/tensor.h"
#include "reprise/data/csv.h"
#include "reprise/data/table.h"

namespace reprise::data {

/// The label of a node whose class is not known. `cross_entropy` ignores it.
inline constexpr std::int64_t kUnlabeled = -100;

/// Plain data on the CPU. Nodes are numbered from 0, in the order of the files.
struct NodeDataset {
  std::string name;
  /// float32 [nodes, width], as the files have it unless `encoding` says more. Sparse if under 10 %
  /// of it is not zero.
  std::variant<Tensor, SparseMatrix> features;
  Tensor edge_index;   ///< int64 [2, edges]: sources, then targets.
  Tensor edge_weight;  ///< float32 [edges]; undefined if the files have none.
  Tensor labels;       ///< int64 [nodes]: a position in `class_names`, or kUnlabeled.
  std::vector<std::string> class_names;
  std::vector<std::string> node_ids;  ///< What the files call each node.
  /// int64 node numbers, ascending. Undefined if the files carry no split.
  Tensor train, validation, test;
  std::vector<std::string> feature_names = {};  ///< Empty unless the nodes come from a CSV file.
  std::string id_column = "id";
  /// How the columns of a CSV file became the features, if the options asked for an encoding.
  std::optional<TableEncoding> encoding = std::nullopt;
  /// Under `for_prediction`: what is wrong with a node's row. That field counts as missing.
  std::map<std::int64_t, std::string> problems = {};
};

struct NodeDatasetOptions {
  // Columns of CSV files. One that is left empty is looked for under its usual names.
  std::string id_column = {};
  std::string label_column = {};
  std::string split_column = {};
  /// Left empty, every other column of the node file.
  std::vector<std::string> feature_columns = {};
  std::string source_column = {};
  std::string target_column = {};
  std::string weight_column = {};
  /// Columns of either file that are not to be read.
  std::vector<std::string> ignored_columns = {};

  /// Gives each edge of a CSV file both directions, once. Citation files are always read as
  /// undirected.
  bool undirected = false;
  /// Leaves out an edge that names an unknown node, which is otherwise an error.
  bool skip_unknown_nodes = false;

  /// Fits an encoding to the columns of a CSV file, which must otherwise hold numbers. A column of
  /// categories becomes a feature for each. Numbers are standardised, unless they are all 0 or 1,
  /// or the whole table is sparse as word counts are.
  bool encode = false;
  bool standardize = true;  ///< False leaves all numbers of `encode` as they are.
  std::vector<std::string> categorical =
      {};  ///< For `encode`: columns of numbers that are categories.
  /// Applies this one, which was fitted before. It names the feature columns.
  std::optional<TableEncoding> encoding = std::nullopt;
  /// Reads no labels or split from a CSV file, and notes a field that it cannot read in `problems`.
  bool for_prediction = false;

  CsvOptions node_csv = {};
  CsvOptions edge_csv = {};
};

/// Reads a folder in any of the formats below, or the set to which one file belongs.
NodeDataset read_node_dataset(const std::filesystem::path& path,
                              const NodeDatasetOptions& options = {});

/// Reads the eight files `folder/ind.NAME.*` with their standard split. The pickles among them are
/// parsed as data: nothing is executed. Edges get both directions, once, without self-loops.
NodeDataset read_planetoid(const std::filesystem::path& folder, const std::string& name);

/// Reads a LINQS pair such as cora.content and cora.cites. Edges get both directions, once, without
/// self-loops.
NodeDataset read_linqs(const std::filesystem::path& content, const std::filesystem::path& cites,
                       const NodeDatasetOptions& options = {});

/// Reads a folder of the Open Graph Benchmark with one class a node, such as ogbn_arxiv: the CSV
/// files in its `raw`, and the split in `split`. As in OGB's own reader, edges are kept as given,
/// and those of ogbn_products get both directions.
NodeDataset read_ogb(const std::filesystem::path& folder, const NodeDatasetOptions& options = {});

/// Reads a table of nodes (id, features, label, optional split) and one of edges (source, target,
/// optional weight). Edges are kept as given.
NodeDataset read_graph_csv(const std::filesystem::path& nodes, const std::filesystem::path& edges,
                           const NodeDatasetOptions& options = {});

}  // namespace reprise::data
