// Collates graphs into their padded disjoint union, and pools node features by graph (readout).
#include "reprise/graph/batch.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "edge_lists.h"
#include "layer_support.h"
#include "padding.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/view.h"

namespace reprise::graph {
namespace {

using detail::fail;
using Samples = std::span<const GraphSample>;
using Indices = std::vector<std::int32_t>;

constexpr const char* kCollate = "graph::Collate";

std::int64_t nodes_of(const GraphSample& sample) { return sample.x.size(0); }
std::int64_t edges_of(const GraphSample& sample) { return sample.edge_index.size(1); }

void check(const GraphSample& sample, std::size_t position) {
  if (!sample.x.defined() || sample.x.rank() == 0) {
    fail("{}: graph {} of the batch needs an x with a row for each node, even an empty row.",
         kCollate, position);
  }
  detail::require_indices(kCollate, sample.edge_index, "edge_index");
  if (sample.edge_index.rank() != 2 || sample.edge_index.size(0) != 2) {
    fail("{}: edge_index must have shape [2, edges], but in graph {} of the batch it has {}.",
         kCollate, position, sample.edge_index.shape());
  }
}

std::int64_t bucket_for(std::int64_t total, int buckets) {
  constexpr std::int64_t kSmallestStep = 16;
  const auto octave = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(total)));
  return detail::round_up(total, std::max(octave / buckets, kSmallestStep));
}

/// A member of the samples, and how many rows it has in each.
struct Field {
  const char* name;
  Tensor GraphSample::* member;
  std::int64_t (*rows)(const GraphSample&) = nullptr;  ///< Null adds a first axis.

  /// The member's rows in all samples, and then zeros up to `total`.
  Tensor join(Samples samples, std::int64_t total) const {
    std::vector<Tensor> parts;
    Shape shape;
    for (const GraphSample& sample : samples) {
      const Tensor& given = sample.*member;
      if (given.defined() != (samples[0].*member).defined()) {
        fail("{}: only some graphs of the batch have {}. Give it to all or to none.", kCollate,
             name);
      }
      if (!given.defined()) continue;
      parts.push_back(rows == nullptr ? unsqueeze(given, 0) : given);
      shape = parts[0].rank() > 0 ? parts[0].shape() : Shape{0};
      shape[0] = rows == nullptr ? 1 : rows(sample);
      if (parts.back().shape() != shape || given.dtype() != parts[0].dtype()) {
        fail("{}: {} of graph {} of the batch is {} {}, but to join the others it must be {} {}.",
             kCollate, name, parts.size() - 1, given.dtype(), parts.back().shape(),
             parts[0].dtype(), shape);
      }
      total -= shape[0];
    }
    if (parts.empty()) return {};
    shape[0] = total;
    parts.push_back(zeros(shape, {.dtype = parts[0].dtype()}));
    return cat(parts);
  }
};

/// Appends the sources (row 0) or the targets (row 1) of all edges, numbered as in the union.
void append_ends(Indices& ends, Samples samples, const Indices& offsets, int row) {
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const std::int64_t nodes = nodes_of(samples[i]);
    for (const auto node : samples[i].edge_index[row].to_vector<std::int64_t>()) {
      if (node < 0 || node >= nodes) {
        fail(
            "{}: an edge of graph {} of the batch names node {}, which is out of range: that graph "
            "has {} nodes.",
            kCollate, i, node, nodes);
      }
      ends.push_back(offsets[i] + static_cast<std::int32_t>(node));
    }
  }
}

}  // namespace

Tensor GraphBatch::node_mask() const { return batch < size(); }

GraphBatch Collate::operator()(Samples samples) const {
  detail::refuse_in_compiled_step(kCollate);
  if (samples.empty()) fail("{}: there are no graphs to join.", kCollate);
  if (node_buckets < 1 || edge_buckets < 1) {
    fail("{}: node_buckets is {} and edge_buckets {}, but each must be at least 1.", kCollate,
         node_buckets, edge_buckets);
  }
  std::int64_t nodes = 0;
  std::int64_t edges = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    check(samples[i], i);
    nodes += nodes_of(samples[i]);
    edges += edges_of(samples[i]);
  }
  // There is always a padding node, for the padding edges to loop on.
  const std::int64_t all_nodes = pad ? bucket_for(nodes + 1, node_buckets) : nodes;
  const std::int64_t all_edges = pad ? bucket_for(edges, edge_buckets) : edges;
  if (all_nodes + all_edges >= std::numeric_limits<std::int32_t>::max()) {
    fail("{}: {} nodes and {} edges are together over 2^31. Use a smaller batch.", kCollate,
         all_nodes, all_edges);
  }

  Indices offsets{0};
  Indices graph_of;
  for (const GraphSample& sample : samples) {
    graph_of.insert(graph_of.end(), nodes_of(sample),
                    static_cast<std::int32_t>(offsets.size() - 1));
    offsets.push_back(static_cast<std::int32_t>(graph_of.size()));
  }
  graph_of.resize(all_nodes, static_cast<std::int32_t>(samples.size()));

  Indices ends;
  ends.reserve(2 * all_edges);
  for (const int row : {0, 1}) {
    append_ends(ends, samples, offsets, row);
    detail::append_padding_loops(ends, all_edges - edges, offsets.back(),
                                 static_cast<std::int32_t>(all_nodes));
  }
  const Tensor edge_index = tensor(ends, {2, all_edges});
  Tensor weight =
      Field{"edge_weight", &GraphSample::edge_weight, edges_of}.join(samples, all_edges);
  if (!weight.defined()) weight = reprise::pad(ones(edges), {0, all_edges - edges});

  return {
      .graph = pad ? detail::GraphAccess::padded(edge_index, all_nodes, weight, offsets.back(),
                                                 static_cast<std::int32_t>(edges))
                   : Graph(edge_index, nodes, weight),
      .x = Field{"x", &GraphSample::x, nodes_of}.join(samples, all_nodes),
      .edge_attr = Field{"edge_attr", &GraphSample::edge_attr, edges_of}.join(samples, all_edges),
      .pos = Field{"pos", &GraphSample::pos, nodes_of}.join(samples, all_nodes),
      .y = Field{"y", &GraphSample::y}.join(samples, std::ssize(samples)),
      .offsets = tensor(offsets),
      .batch = tensor(graph_of)};
}

Tensor pool(const GraphBatch& batch, const Tensor& x, Aggregate how) {
  detail::require_defined("pool", batch.offsets, "the batch");
  detail::check_rows("pool", x, batch.graph.num_nodes(), "nodes");
  const detail::Grouping nodes{.op = "pool",
                               .members = {.offsets = batch.offsets, .entries = x.size(0)},
                               .group_of = batch.batch,
                               .has_spare_group = batch.graph.valid_nodes().defined()};
  return detail::with_row_shape(nodes.reduce(detail::as_matrix(x), how), x);
}

}  // namespace reprise::graph
