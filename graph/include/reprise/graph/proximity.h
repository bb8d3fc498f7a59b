// Graphs of points that lie near each other. All pairs within a graph are compared, a block at a
// time, on the points' device and outside a compiled step.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise::graph {

struct KnnOptions {
  /// Ascending integers [points]: the graph of each. Edges stay within a graph.
  Tensor batch = {};
  bool loop = false;  ///< Whether a point counts as its own neighbour.
};

/// int64 [2, edges]: to each row of x [points, width] from its k nearest, nearest first.
Tensor knn_graph(const Tensor& x, std::int64_t k, const KnnOptions& options = {});

struct RadiusOptions {
  Tensor batch = {};
  bool loop = false;
  std::int64_t max_num_neighbors = 32;  ///< Where more are in reach, the nearest count.
};

/// To each point from those that are less than `radius` away.
Tensor radius_graph(const Tensor& x, double radius, const RadiusOptions& options = {});

}  // namespace reprise::graph
