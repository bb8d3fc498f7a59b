// Edge splits and negative sampling.
#include "reprise/graph/links.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "layer_support.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/select.h"
#include "reprise/core/ops/view.h"
#include "sampling/neighborhood.h"

namespace reprise::graph {
namespace {

/// int64 [2, edges] on the CPU, with every node in range.
Tensor checked_edges(const char* op, const Tensor& edge_index, std::int64_t num_nodes) {
  detail::check_edge_index(op, edge_index);
  return tensor(detail::checked_indices(op, edge_index, num_nodes, "the node"), edge_index.shape())
      .to(DType::int64);
}

}  // namespace

EdgeSplit split_edges(const Tensor& edge_index, const EdgeSplitOptions& options) {
  const auto [validation, test] = options;
  const bool are_shares = validation >= 0 && test >= 0 && validation + test <= 1;
  if (!are_shares) {
    detail::fail("split_edges: the shares {} and {} must be at least 0, and together at most 1.",
                 validation, test);
  }
  const Tensor edges = checked_edges("split_edges", edge_index, INT32_MAX);
  const Unique pairs =
      unique_all(minimum(edges[0], edges[1]) * INT32_MAX + maximum(edges[0], edges[1]));
  const std::int64_t count = pairs.values.numel();
  const Tensor firsts = scatter(arange(edges.size(1)), 0, pairs.inverse, count, Aggregate::min);
  const auto held = [count](double share) {
    return static_cast<std::int64_t>(share * static_cast<double>(count));
  };
  const std::vector<Tensor> parts = split_with_sizes(
      randperm(count), {count - held(validation) - held(test), held(validation), held(test)});
  const auto edges_at = [&](const Tensor& places) {
    return index_select(edges, 1, places).to(edge_index.device());
  };
  const auto edges_of = [&](const Tensor& part) { return edges_at(index_select(firsts, 0, part)); };
  const Tensor trains = scatter(ones_like(parts[0]), 0, parts[0], count);
  return {edges_of(parts[0]), edges_of(parts[1]), edges_of(parts[2]),
          edges_at(flatten(nonzero(index_select(trains, 0, pairs.inverse))))};
}

Tensor negative_sampling(const Tensor& edge_index, std::int64_t num_nodes, std::int64_t count) {
  constexpr const char* kOp = "negative_sampling";
  const Tensor edges = checked_edges(kOp, edge_index, num_nodes);
  // Pairs of different nodes are numbered, and a draw counts among those that are not taken.
  const Tensor numbers = edges[0] * (num_nodes - 1) + edges[1] - (edges[1] > edges[0]);
  const Tensor taken = unique(masked_select(numbers, edges[0] != edges[1]));
  const std::int64_t left = num_nodes * (num_nodes - 1) - taken.numel();
  if (count < 0 || (count > 0 && left <= 0)) {
    detail::fail("{}: cannot draw {} of the {} pairs that no edge joins.", kOp, count, left);
  }
  const Tensor free_before = taken - arange(taken.numel());
  const std::span<const std::int64_t> sorted = free_before.span<const std::int64_t>();
  std::mt19937_64 random = detail::seeded_engine();
  std::vector<std::int64_t> ends(2 * count);
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t number = detail::draw_below(left, random);
    // A binary search without branches, which would be mispredicted half the time.
    std::size_t passed = 0;
    for (std::size_t step = std::bit_floor(sorted.size()); step > 0; step /= 2) {
      const std::size_t further = std::min(passed + step, sorted.size());
      passed = sorted[further - 1] <= number ? further : passed;
    }
    number += static_cast<std::int64_t>(passed);
    ends[i] = number / (num_nodes - 1);
    const std::int64_t other = number % (num_nodes - 1);
    ends[count + i] = other + (other >= ends[i] ? 1 : 0);
  }
  return tensor(ends, {2, count}, edge_index.device());
}

}  // namespace reprise::graph
