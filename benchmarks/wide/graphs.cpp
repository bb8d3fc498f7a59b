// Graph layers and message passing. Each has a twin of the same name in peer/wide/graphs.py.
//
// The first operand is the edges, and the first number counts the nodes. As in the peer, the graph
// is built before the timing.
#include "wide/subject.h"

namespace bench::wide {
namespace {

using C = const Call&;
using G = const graph::Graph&;

Factory on_graph(Tensor (*pass)(G, C)) {
  return [pass](C first) {
    return Subject{[pass, g = graph::Graph(first[0], first.n(0))](C c) { return pass(g, c); }};
  };
}

template <class Layer>
Subject graph_layer(Layer layer, C first) {
  return subject_of(std::move(layer), [g = graph::Graph(first[0], first.n(0))](
                                          const Layer& held, C c) { return held(g, c[1]); });
}

/// The nodes of many graphs of one size, which the first number gives.
Subject pooling(C first) {
  std::vector<graph::GraphSample> samples;
  for (const Tensor& x : split(first[0].detach(), first.n(0))) {
    samples.push_back({.x = x, .edge_index = zeros({2, 0}, {.dtype = DType::int64})});
  }
  return {[batch = graph::Collate{.pad = false}(samples)](C c) {
    return graph::pool(batch, c[0], Aggregate::mean);
  }};
}

}  // namespace

Subjects graph_subjects() {
  return {
      {"GcnConv", [](C c) { return graph_layer(graph::GcnConv(c[1].size(1), c.n(1)), c); }},
      {"SageConv", [](C c) { return graph_layer(graph::SageConv(c[1].size(1), c.n(1)), c); }},
      {"GatConv",
       [](C c) { return graph_layer(graph::GatConv(c[1].size(1), c.n(1) / 4, {.heads = 4}), c); }},
      {"GinConv",
       [](C c) {
         return graph_layer(graph::GinConv(graph::Mlp({c[1].size(1), c.n(1), c.n(1)})), c);
       }},
      {"CgConv", [](C c) { return graph_layer(graph::CgConv(c[1].size(1)), c); }},
      {"gather_sources", on_graph([](G g, C c) { return graph::gather_sources(g, c[1]); })},
      {"gather_targets", on_graph([](G g, C c) { return graph::gather_targets(g, c[1]); })},
      {"aggregate", on_graph([](G g, C c) { return graph::aggregate(g, c[1], Aggregate::max); })},
      {"edge_softmax", on_graph([](G g, C c) { return graph::edge_softmax(g, c[1]); })},
      {"aggregate_neighbors",
       on_graph([](G g, C c) { return graph::aggregate_neighbors(g, c[1]); })},
      {"weigh_neighbors", on_graph([](G g, C c) { return graph::weigh_neighbors(g, c[1], c[2]); })},
      {"to_undirected", op([](C c) { return graph::to_undirected(c[0]); })},
      {"negative_sampling",
       op([](C c) { return graph::negative_sampling(c[0], c.n(0), c[0].size(1)); })},
      {"knn_graph", op([](C c) { return graph::knn_graph(c[0], c.n(0)); })},
      {"radius_graph", op([](C c) { return graph::radius_graph(c[0], 0.5); })},
      {"split_edges", op([](C c) { return graph::split_edges(c[0]).train; })},
      {"pool", pooling},
  };
}

}  // namespace bench::wide
