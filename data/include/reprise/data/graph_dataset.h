// Graph classification datasets in the TU Dortmund format: many small graphs, each with a class.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise::data {

/// Plain data on the CPU. Nodes are numbered from 0 in each graph, in the order of the files.
struct LabeledGraph {
  /// float32 [nodes, width]: a node's attributes and then its label, one-hot. If the files have
  /// neither, each row is a single 1.
  Tensor x;
  /// int64 [2, edges]: sources, then targets. Each edge is there once, and self-loops are not.
  Tensor edge_index;
  /// An edge's attributes and then its label, one-hot. Undefined if the files have neither. The
  /// rows of a repeated edge add up.
  Tensor edge_attr;
  std::int64_t label = 0;  ///< A position in `class_names`.
};

struct GraphDataset {
  std::string name;
  std::vector<LabeledGraph> graphs;
  std::vector<std::string> class_names;  ///< The labels of the files, in numerical order.
  /// The columns of x, such as "attribute 2" and "label 1 = 6". Empty if the files have none.
  std::vector<std::string> feature_names = {};
};

/// Reads a set in the format of the TU Dortmund collection: NAME_A.txt, NAME_graph_indicator.txt
/// and NAME_graph_labels.txt, with NAME_node_labels.txt, NAME_node_attributes.txt and their like
/// for edges if they are there. `path` is their folder, one that holds them in raw/, or the first
/// file.
GraphDataset read_tu_dataset(const std::filesystem::path& path);

struct UnlabeledGraph {
  Tensor x, edge_index;  ///< As in `LabeledGraph`.
  std::string problem;   ///< Names a node's label that is not among the features, if there is one.
};

/// Reads such a set a graph at a time, in memory that does not grow with it. It needs no graph
/// labels, and the nodes and edges must be listed graph by graph.
class TuReader {
 public:
  /// `feature_names` are those of the `GraphDataset` that a model was trained on.
  TuReader(const std::filesystem::path& path, const std::vector<std::string>& feature_names);
  TuReader(TuReader&&) noexcept;
  TuReader& operator=(TuReader&&) noexcept;
  ~TuReader();

  /// Nothing after the last graph.
  std::optional<UnlabeledGraph> next();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::data
