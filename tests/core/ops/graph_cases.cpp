// Message passing, pooling and the gated sum of CgConv.
#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "core/ops/op_case.h"
#include "reprise/core/core.h"
#include "reprise/graph/graphs.h"
#include "reprise/nn/parameters.h"
#include "support/device.h"

namespace reprise::test {
namespace {

using graph::Graph;
using Numbers = std::vector<std::int64_t>;

/// Node 1 sends a third of the edges and node 2 receives half. The last has none.
struct Edges {
  Edges(std::int64_t node_count, std::int64_t edge_count) : nodes(node_count), count(edge_count) {
    for (std::int64_t edge = 0; edge < count; ++edge) {
      sources.push_back(edge % 3 == 0 ? 1 : edge * 7 % (nodes - 1));
      targets.push_back(edge % 2 == 0 ? 2 : edge / 2 * 5 % (nodes - 1));
    }
  }

  Graph graph() const { return {on_device(stack({tensor(sources), tensor(targets)})), nodes}; }

  std::int64_t nodes, count;
  Numbers sources, targets;
};

Array rows_at(const Array& x, const Numbers& rows) {
  Shape shape = x.shape;
  shape[0] = std::ssize(rows);
  return reference::tabulate(shape, [&](Dims at) {
    at[0] = rows[at[0]];
    return x[at];
  });
}

double combine(const Lane& lane, Aggregate how) {
  if (lane.empty()) return 0;
  if (how == Aggregate::min) return std::ranges::min(lane);
  if (how == Aggregate::max) return std::ranges::max(lane);
  return reference::sum(lane) / (how == Aggregate::mean ? static_cast<double>(lane.size()) : 1);
}

/// Rows of x beyond the groups given belong to none.
Array by_group(const Array& x, const Numbers& groups, std::int64_t count,
               const std::function<double(const Lane&)>& reduce) {
  std::vector<Numbers> members(count);
  for (std::int64_t row = 0; row < std::ssize(groups); ++row) members[groups[row]].push_back(row);
  Shape shape = x.shape;
  shape[0] = count;
  return reference::tabulate(shape, [&](Dims at) {
    Lane lane;
    for (const std::int64_t row : members[at[0]]) {
      at[0] = row;
      lane.push_back(x[at]);
    }
    return reduce(lane);
  });
}

Array by_target(const Edges& edges, const Array& messages, Aggregate how) {
  return by_group(messages, edges.targets, edges.nodes,
                  [=](const Lane& lane) { return combine(lane, how); });
}

void add(OpTable& table, const Edges& edges, OpCase op_case,
         const std::function<Tensor(const Graph&, const Tensors&)>& op) {
  op_case.make_op = [edges, op]() -> Op {
    return [graph = edges.graph(), op](const Tensors& x) { return op(graph, x); };
  };
  table.push_back(std::move(op_case));
}

void add_aggregates(OpTable& table, const std::string& suffix, const Edges& edges,
                    std::int64_t width, Aggregate how) {
  add(table, edges,
      {.name = "aggregate_" + suffix,
       .inputs = {reals({edges.count, width})},
       .reference = [=](const Arrays& x) { return by_target(edges, x[0], how); }},
      [=](const Graph& g, const Tensors& x) { return graph::aggregate(g, x[0], how); });
  add(table, edges,
      {.name = "aggregate_neighbors_" + suffix,
       .inputs = {reals({edges.nodes, width})},
       .reference =
           [=](const Arrays& x) { return by_target(edges, rows_at(x[0], edges.sources), how); }},
      [=](const Graph& g, const Tensors& x) { return graph::aggregate_neighbors(g, x[0], how); });
}

void add_pool(OpTable& table, const std::string& suffix, Aggregate how) {
  constexpr std::int64_t kPaddedNodes = 16;
  table.push_back({.name = "pool_" + suffix,
                   .inputs = {reals({kPaddedNodes, 3})},
                   .reference =
                       [=](const Arrays& x) {
                         return by_group(x[0], {0, 0, 0, 2, 3, 3, 3, 3}, 4,
                                         [=](const Lane& lane) { return combine(lane, how); });
                       },
                   .make_op = [=]() -> Op {
                     std::vector<graph::GraphSample> samples;
                     for (const int nodes : {3, 0, 1, 4}) {
                       samples.push_back({zeros(nodes), zeros({2, 0}, {.dtype = DType::int64})});
                     }
                     graph::GraphBatch batch = graph::Collate{}(samples);
                     nn::move_to(batch, test_device());
                     return [=](const Tensors& x) { return graph::pool(batch, x[0], how); };
                   }});
}

void add_attention_parts(OpTable& table, const std::string& suffix, const Edges& edges,
                         std::int64_t heads, std::int64_t channels) {
  add(table, edges,
      {.name = "edge_softmax" + suffix,
       .inputs = {reals({edges.count, heads})},
       .reference =
           [=](const Arrays& x) {
             const Array totals = by_group(x[0], edges.targets, edges.nodes, [](const Lane& lane) {
               return lane.empty() ? 0 : reference::log_sum_exp(lane);
             });
             return reference::map({x[0], rows_at(totals, edges.targets)},
                                   [](const Lane& v) { return std::exp(v[0] - v[1]); });
           }},
      [](const Graph& g, const Tensors& x) { return graph::edge_softmax(g, x[0]); });
  add(table, edges,
      {.name = "weigh_neighbors" + suffix,
       .inputs = {reals({edges.nodes, heads, channels}), reals({edges.count, heads})},
       .reference =
           [=](const Arrays& x) {
             const Array weights{{edges.count, heads, 1}, x[1].values};
             const Array messages = reference::map({rows_at(x[0], edges.sources), weights},
                                                   [](const Lane& v) { return v[0] * v[1]; });
             return by_target(edges, messages, Aggregate::sum);
           }},
      [](const Graph& g, const Tensors& x) { return graph::weigh_neighbors(g, x[0], x[1]); });
}

/// The layer's weights are fixed here. Its own tests check their gradients.
void add_cg_conv(OpTable& table, const std::string& suffix, const Edges& edges,
                 std::int64_t channels) {
  constexpr std::int64_t kDepth = 2;
  const std::int64_t terms = 2 * channels + kDepth;
  const Array weights = reference::tabulate({2 * channels, terms}, [](const Dims& at) {
    return static_cast<double>((at[0] * 5 + at[1] * 3) % 11 - 5) / 16;
  });
  const auto expected = [=](const Arrays& x) {
    const Array z = reference::tabulate({edges.count, terms}, [&](const Dims& at) {
      if (at[1] >= 2 * channels) return x[1][{at[0], at[1] - 2 * channels}];
      return x[0][{(at[1] < channels ? edges.targets : edges.sources)[at[0]], at[1] % channels}];
    });
    const Array both = reference::matmul(z, reference::permute(weights, {1, 0}));
    const Array messages = reference::map(
        {reference::slice(both, 1, 0, channels), reference::slice(both, 1, channels, channels)},
        [](const Lane& v) { return std::log1p(std::exp(v[1])) / (1 + std::exp(-v[0])); });
    return reference::map({x[0], by_target(edges, messages, Aggregate::sum)}, reference::sum);
  };
  const auto make_op = [=]() -> Op {
    const auto conv = std::make_shared<graph::CgConv>(
        channels, graph::CgConvOptions{.edge_dim = kDepth, .bias = false});
    const Tensors halves = split(tensor(weights.values, weights.shape), channels);
    assign(conv->lin_f.weight, halves[0]);
    assign(conv->lin_s.weight, halves[1]);
    nn::move_to(*conv, test_device());
    return [conv, g = edges.graph()](const Tensors& x) { return (*conv)(g, x[0], x[1]); };
  };
  table.push_back({.name = "cg_conv" + suffix,
                   .inputs = {reals({edges.nodes, channels}), reals({edges.count, kDepth})},
                   .reference = expected,
                   .make_op = make_op});
}

}  // namespace

void add_graph_cases(OpTable& table) {
  const Edges small(7, 13);
  const Edges hubs(23, large(4'100, 1'100));
  const Edges none(4, 0);
  for (const auto& [how, name] : {std::pair{Aggregate::sum, "sum"},
                                  {Aggregate::mean, "mean"},
                                  {Aggregate::min, "min"},
                                  {Aggregate::max, "max"}}) {
    add_aggregates(table, name, small, 3, how);
    add_pool(table, name, how);
  }
  add_aggregates(table, "sum_wide", small, 117, Aggregate::sum);
  add_aggregates(table, "max_wide", small, 64, Aggregate::max);
  add_aggregates(table, "mean_hubs", hubs, 2, Aggregate::mean);
  add_aggregates(table, "max_hubs", hubs, 2, Aggregate::max);
  add_aggregates(table, "max_no_edges", none, 2, Aggregate::max);
  add_aggregates(table, "sum_no_columns", small, 0, Aggregate::sum);

  add_attention_parts(table, "", small, 3, 19);
  add_attention_parts(table, "_hubs", hubs, 2, 1);
  add_attention_parts(table, "_no_edges", none, 2, 3);
  add_cg_conv(table, "", small, 19);
  add_cg_conv(table, "_hubs", hubs, 2);
  add_cg_conv(table, "_no_edges", none, 3);

  add(table, small,
      {.name = "gather_sources",
       .inputs = {reals({small.nodes, 2, 3})},
       .reference = [=](const Arrays& x) { return rows_at(x[0], small.sources); }},
      [](const Graph& g, const Tensors& x) { return graph::gather_sources(g, x[0]); });
  add(table, small,
      {.name = "gather_targets",
       .inputs = {reals({small.nodes})},
       .reference = [=](const Arrays& x) { return rows_at(x[0], small.targets); }},
      [](const Graph& g, const Tensors& x) { return graph::gather_targets(g, x[0]); });
}

}  // namespace reprise::test
