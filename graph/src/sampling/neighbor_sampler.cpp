// Turns a sampled neighbourhood into padded layers.
#include "reprise/graph/neighbor_sampler.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <numeric>

#include "edge_lists.h"
#include "layer_support.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "sampling/neighborhood.h"

namespace reprise::graph {
namespace {

using detail::fail;
using detail::Neighborhood;
using Reach = Neighborhood::Reach;

constexpr const char* kSampler = "NeighborSampler";

/// The entries of a layer's matrix.
struct Entries {
  explicit Entries(std::int64_t most) {
    rows.reserve(most);
    columns.reserve(most);
    weights.reserve(most);
  }

  void add(std::int32_t row, std::int32_t column, float weight) {
    rows.push_back(row);
    columns.push_back(column);
    weights.push_back(weight);
  }

  /// Padding joins the last row and the last column, which are padding too, with the weight 0.
  SparseMatrix padded(const Shape& shape, std::int64_t count) && {
    rows.resize(count, static_cast<std::int32_t>(shape[0] - 1));
    columns.resize(count, static_cast<std::int32_t>(shape[1] - 1));
    weights.resize(count);
    detail::SortedEntries sorted = detail::sort_entries(shape, rows, columns);
    sorted.pattern.may_repeat = true;  // Were it to differ between batches, so would their plans.
    return detail::TensorAccess::make(std::move(sorted.pattern),
                                      index_select(tensor(weights), 0, sorted.order));
  }

  std::vector<std::int32_t> rows, columns;
  std::vector<float> weights;
};

Tensor checked_rows(const Tensor& x, std::int64_t nodes, const char* role) {
  if (!x.defined()) return x;
  if (x.rank() == 0 || x.size(0) != nodes || !x.device().is_cpu()) {
    fail("{}: {} is {} on {}, but needs a row for each of the {} nodes, on the CPU.", kSampler,
         role, x.shape(), x.device(), nodes);
  }
  return contiguous(x.detach());
}

}  // namespace

struct NeighborSampler::Edges : detail::IncomingEdges {
  Edges(const Tensor& edge_index, std::int64_t nodes, std::vector<std::int64_t> fanouts,
        const NeighborSamplerOptions& options)
      : neighbors(std::move(fanouts)),
        x(checked_rows(options.x, nodes, "x")),
        y(checked_rows(options.y, nodes, "y")) {
    detail::check_edge_index(kSampler, edge_index);
    if (neighbors.empty() || std::ranges::min(neighbors) < -1 || nodes < 0 || nodes >= INT32_MAX) {
      fail(
          "{}: it needs fewer than 2^31 nodes, and for each of one or more layers a number of "
          "neighbours, or -1 for all.",
          kSampler);
    }
    std::vector<float> given;
    if (options.edge_weight.defined()) {
      detail::require_shape(kSampler, options.edge_weight, edge_index.size(1), "edge_weight");
      given = options.edge_weight.to_vector();
    }
    const Tensor ends = contiguous(edge_index.to(Device::cpu()));
    detail::with_index_type(ends.dtype(), [&]<class Index>(Index) {
      sort_by_target(ends[0].span<const Index>(), ends[1].span<const Index>(), given, nodes);
    });
    normalize(nodes);
  }

  template <class Index>
  void sort_by_target(std::span<const Index> from, std::span<const Index> to,
                      const std::vector<float>& given, std::int64_t nodes) {
    offsets.resize(nodes + 2);
    for (std::size_t edge = 0; edge < to.size(); ++edge) {
      if (std::min(from[edge], to[edge]) < 0 || std::max(from[edge], to[edge]) >= nodes) {
        fail("{}: edge {} joins {} and {}, but the nodes are from 0 to below {}.", kSampler, edge,
             from[edge], to[edge], nodes);
      }
      ++offsets[to[edge] + 2];
    }
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    sources.resize(to.size());
    weights.resize(given.size());
    for (std::size_t edge = 0; edge < to.size(); ++edge) {
      const std::int64_t place = offsets[to[edge] + 1]++;
      sources[place] = static_cast<std::int32_t>(from[edge]);
      if (!given.empty()) weights[place] = given[edge];
    }
    offsets.pop_back();
  }

  /// As `Graph::gcn_adjacency` does.
  void normalize(std::int64_t nodes) {
    for (std::int64_t node = 0; node < nodes; ++node) {
      float loop = 1, others = 0;
      for (std::int64_t place = offsets[node]; place < offsets[node + 1]; ++place) {
        sources[place] == node ? loop = weight_at(place) : others += weight_at(place);
      }
      const float scale = loop + others == 0 ? 0 : 1 / std::sqrt(loop + others);
      gcn.push_back({scale, loop * scale * scale});
    }
  }

  float weight_at(std::int64_t place) const { return weights.empty() ? 1 : weights[place]; }

  /// The layer whose targets lie within `hop` hops.
  Graph layer(const Neighborhood& found, std::span<const Reach> sizes, std::size_t hop) const {
    Entries plain(sizes[hop + 1].edges), normalized(sizes[hop + 1].edges + sizes[hop].nodes);
    // In a loop of their own, these cache misses overlap.
    std::vector<GcnWeights> own(found.reach[hop + 1].nodes);
    for (std::size_t i = 0; i < own.size(); ++i) own[i] = gcn[found.nodes[i]];
    std::int64_t edge = 0;
    for (std::int32_t row = 0; row < found.reach[hop].nodes; ++row) {
      const std::int32_t node = found.nodes[row];
      const std::int64_t first = edge;
      while (edge < std::ssize(found.rows) && found.rows[edge] == row) ++edge;
      const float share = static_cast<float>(offsets[node + 1] - offsets[node]) /
                          static_cast<float>(std::max<std::int64_t>(edge - first, 1));
      normalized.add(row, row, own[row].loop);
      for (std::int64_t i = first; i < edge; ++i) {
        const std::int32_t source = found.nodes[found.columns[i]];
        const float weight = weight_at(found.places[i]);
        plain.add(row, found.columns[i], weight);
        if (source != node)
          normalized.add(row, found.columns[i],
                         weight * share * own[row].scale * own[found.columns[i]].scale);
      }
    }
    const Shape shape{sizes[hop].nodes, sizes[hop + 1].nodes};
    return detail::GraphAccess::padded_layer(
        std::move(plain).padded(shape, sizes[hop + 1].edges),
        std::move(normalized).padded(shape, sizes[hop + 1].edges + shape[0]),
        static_cast<std::int32_t>(found.reach[hop].nodes), static_cast<std::int32_t>(edge));
  }

  struct GcnWeights {
    float scale, loop;
  };

  std::vector<std::int64_t> neighbors;
  Tensor x, y;
  std::vector<GcnWeights> gcn;  // By node.
};

class NeighborSampler::Targets {
 public:
  Targets(const Tensor& targets, const Edges& edges)
      : nodes(detail::checked_indices(kSampler, targets, std::ssize(edges.gcn), "the target")) {
    detail::require_shape(kSampler, targets, targets.numel(), "the targets");
  }

  /// What a neighbourhood is padded to. It depends on nothing else, so no worker can change it.
  std::vector<Reach> sizes_for(const Neighborhood& found, const Edges& edges) {
    std::vector<Reach> sizes = usual_sizes(found.reach[0].nodes, edges);
    const auto holds = [](const Reach& size, const Reach& reach) {
      return size.nodes > reach.nodes && size.edges >= reach.edges;
    };
    while (!std::ranges::equal(sizes, found.reach, holds)) {
      for (Reach& size : std::span(sizes).subspan(1))
        size = {size.nodes * 5 / 4 + 1, size.edges * 5 / 4 + 1};
    }
    if (sizes.back().nodes + sizes.back().edges >= INT32_MAX) {
      fail("{}: a batch has 2^31 nodes and edges or more. Use fewer targets or neighbours.",
           kSampler);
    }
    return sizes;
  }

  const std::vector<std::int32_t> nodes;

 private:
  /// Four standard deviations above the mean of a few batches.
  std::vector<Reach> usual_sizes(std::int64_t count, const Edges& edges) {
    constexpr int kProbes = 8;
    const std::scoped_lock lock(mutex_);
    if (usual_.contains(count)) return usual_[count];
    std::mt19937_64 random(count);
    std::vector<std::vector<Reach>> probes;
    for (int probe = 0; probe < kProbes; ++probe) {
      std::vector<std::int32_t> targets(count);
      for (std::int32_t& node : targets)
        node = nodes[detail::draw_below(std::ssize(nodes), random)];
      probes.push_back(Neighborhood(edges, std::move(targets), edges.neighbors, random).reach);
    }
    std::vector<Reach> sizes{{count + 1, 0}};
    for (std::size_t hop = 1; hop <= edges.neighbors.size(); ++hop) {
      const auto bound = [&](std::int64_t Reach::* what) {
        double total = 0, squares = 0;
        for (const std::vector<Reach>& probe : probes) {
          const auto value = static_cast<double>(probe[hop].*what);
          total += value / kProbes;
          squares += value * value / kProbes;
        }
        const double deviation = std::sqrt(std::max(squares - total * total, 0.));
        return std::max<std::int64_t>(std::llround(total + 4 * deviation) + 1, sizes.back().*what);
      };
      sizes.push_back({bound(&Reach::nodes), bound(&Reach::edges)});
    }
    return usual_[count] = sizes;
  }

  std::mutex mutex_;
  std::map<std::int64_t, std::vector<Reach>> usual_;  // By the number of targets.
};

Tensor SampledBatch::of_targets(const Tensor& result) const {
  detail::check_rows("of_targets", result, size() + 1, "last layer's targets");
  return slice(result, 0, 0, size());
}

NeighborSampler::NeighborSampler(const Tensor& edge_index, std::int64_t num_nodes,
                                 const Tensor& targets, std::vector<std::int64_t> neighbors,
                                 const NeighborSamplerOptions& options)
    : edges_(std::make_shared<Edges>(edge_index, num_nodes, std::move(neighbors), options)),
      targets_(std::make_shared<Targets>(targets, *edges_)) {}

NeighborSampler NeighborSampler::with_targets(const Tensor& targets) const {
  NeighborSampler other = *this;
  other.targets_ = std::make_shared<Targets>(targets, *edges_);
  return other;
}

std::int64_t NeighborSampler::size() const { return std::ssize(targets_->nodes); }

SampledBatch NeighborSampler::batch(std::span<const std::int64_t> indices) const {
  detail::refuse_in_compiled_step(kSampler);
  std::vector<std::int32_t> targets;
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= size())
      fail("{}: there is no target {}; it has {}.", kSampler, index, size());
    targets.push_back(targets_->nodes[index]);
  }
  std::mt19937_64 random = detail::seeded_engine();
  const Neighborhood found(*edges_, std::move(targets), edges_->neighbors, random);
  const std::vector<Reach> sizes = targets_->sizes_for(found, *edges_);

  std::vector<std::int64_t> nodes(found.nodes.begin(), found.nodes.end());
  nodes.resize(sizes.back().nodes);
  SampledBatch sampled{.nodes = tensor(nodes)};
  for (std::size_t hop = edges_->neighbors.size(); hop-- > 0;)
    sampled.layers.push_back(edges_->layer(found, sizes, hop));
  if (edges_->x.defined()) sampled.x = index_select(edges_->x, 0, sampled.nodes);
  if (edges_->y.defined())
    sampled.y = index_select(edges_->y, 0, slice(sampled.nodes, 0, 0, sampled.size()));
  return sampled;
}

}  // namespace reprise::graph
