// Nearest neighbours by brute force: squared distances for a block of points, and then `topk`.
#include "reprise/graph/proximity.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "reprise/core/core.h"
#include "reprise/core/detail/op_support.h"

namespace reprise::graph {
namespace {

/// Up to this width it takes differences, which are exact on a grid, as a product is not.
constexpr std::int64_t kMostDirectWidth = 4;

/// `all` is [width, points].
Tensor squared_distances(const Tensor& all, std::int64_t first, std::int64_t end) {
  const Tensor block = transpose(slice(all, 1, first, end));
  if (all.size(0) > kMostDirectWidth) {
    const PrecisionScope exact(Precision::fp32);
    return linear(-2 * block, transpose(all), sum(square(all), 0)) +
           sum(square(block), 1, {.keepdim = true});
  }
  Tensor squares = square(slice(block, 1, 0, 1) - all[0]);
  for (std::int64_t axis = 1; axis < all.size(0); ++axis) {
    squares = squares + square(slice(block, 1, axis, axis + 1) - all[axis]);
  }
  return squares;
}

void append_edges(std::vector<Tensor>& edges, Tensor points, std::int64_t start, std::int64_t k,
                  double radius, bool loop) {
  constexpr std::int64_t kBlockElements = 1 << 17;
  constexpr std::int64_t kLeastRows = 32;
  const std::int64_t count = points.size(0);
  k = std::min(k, loop ? count : count - 1);
  if (points.size(1) > kMostDirectWidth)
    points = points - mean(points, 0);  // Less cancels in the product.
  const Tensor all = contiguous(transpose(points));
  const std::int64_t rows =
      std::max(kBlockElements * (points.device().is_cpu() ? 1 : 128) / count, kLeastRows);
  for (std::int64_t first = 0; first < count; first += rows) {
    const Tensor squares = contiguous(squared_distances(all, first, first + rows));
    assign(slice(flatten(squares), 0, first, kEnd, count + 1), loop ? -1 : INFINITY);
    const auto [nearest, sources] = topk(squares, k, {.largest = false});
    const Tensor targets = arange(first, first + squares.size(0), 1, {.device = points.device()});
    const Tensor found =
        flatten(stack({sources, expand(unsqueeze(targets, 1), sources.shape())}), 1) + start;
    edges.push_back(
        std::isinf(radius)
            ? found
            : index_select(found, 1, flatten(nonzero(flatten(nearest < radius * radius)))));
  }
}

Tensor nearest_edges(const char* op, const Tensor& x, std::int64_t k, double radius,
                     const Tensor& batch, bool loop) {
  detail::refuse_in_compiled_step(op);
  detail::require_floating(op, x, "the points");
  if (x.rank() != 2 || x.size(1) == 0 || k < 0 || !(radius >= 0) ||
      !all(isfinite(x)).item<bool>()) {
    detail::fail(
        "{}: the points {} must be finite and [points, width], and neither the radius nor the "
        "number of neighbours negative.",
        op, x.shape());
  }
  std::vector<std::int64_t> graphs(x.size(0));
  if (batch.defined()) {
    detail::require_indices(op, batch, "batch");
    detail::require_shape(op, batch, x.size(0), "batch");
    graphs = batch.to_vector<std::int64_t>();
    if (!std::ranges::is_sorted(graphs))
      detail::fail("{}: batch must be ascending. Sort the points by it.", op);
  }
  const Tensor points = detail::plain(x);
  std::vector<Tensor> edges{empty({2, 0}, {.dtype = DType::int64, .device = x.device()})};
  for (std::int64_t start = 0, end = 0; start < x.size(0); start = end) {
    end = std::ranges::upper_bound(graphs, graphs[start]) - graphs.begin();
    append_edges(edges, slice(points, 0, start, end), start, k, radius, loop);
  }
  return cat(edges, 1);
}

}  // namespace

Tensor knn_graph(const Tensor& x, std::int64_t k, const KnnOptions& options) {
  return nearest_edges("knn_graph", x, k, INFINITY, options.batch, options.loop);
}

Tensor radius_graph(const Tensor& x, double radius, const RadiusOptions& options) {
  return nearest_edges("radius_graph", x, options.max_num_neighbors, radius, options.batch,
                       options.loop);
}

}  // namespace reprise::graph
