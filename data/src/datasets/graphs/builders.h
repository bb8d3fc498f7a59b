// What the graph readers collect, and how it becomes tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "reprise/core/sparse_matrix.h"
#include "reprise/core/tensor.h"

namespace reprise::detail {

/// Collects features row by row. It keeps no zeros, so sparse features are never held densely.
class FeatureBuilder {
 public:
  explicit FeatureBuilder(std::size_t width) : width_(static_cast<std::int64_t>(width)) {}

  void add(std::size_t column, float value) {
    if (value == 0) return;
    columns_.push_back(static_cast<std::int32_t>(column));
    values_.push_back(value);
  }
  void end_row() { offsets_.push_back(std::ssize(values_)); }

  /// Sparse if under a tenth of the elements are not zero.
  std::variant<Tensor, SparseMatrix> build() const;

 private:
  std::int64_t width_;
  std::vector<std::int64_t> offsets_ = {0};
  std::vector<std::int32_t> columns_;
  std::vector<float> values_;
};

struct Edge {
  std::int64_t source = 0;
  std::int64_t target = 0;
  float weight = 1;
};

/// Gives each edge both directions, once, sorted by source and then target. If an edge was given
/// with two weights it returns that edge, and `edges` is of no further use.
std::optional<Edge> make_undirected(std::vector<Edge>& edges);

/// int64 [2, edges]: undirected and without self-loops, as the citation benchmarks are used.
Tensor citation_edge_index(std::vector<Edge> edges);

/// int64 [2, edges].
Tensor edge_index(const std::vector<Edge>& edges);
Tensor edge_weights(const std::vector<Edge>& edges);

}  // namespace reprise::detail
