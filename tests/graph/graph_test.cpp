// Graphs, their normalisation, and aggregation along their edges.
#include "reprise/graph/graph.h"

#include <functional>

#include "reprise/graph/message_passing.h"
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using graph::Graph;

/// Sources, and then targets.
Tensor edges(std::initializer_list<std::int64_t> ends) {
  return int64s(ends, {2, ends.size() / 2});
}

Tensor aggregate(const Tensor& x, const Tensor& edge_index, Aggregate how) {
  return scatter(index_select(x, 0, edge_index[0]), 0, edge_index[1], x.size(0), how);
}

/// Checks it from the list of edges and from a Graph.
void expect_aggregate(const Tensor& x, const Tensor& edge_index, Aggregate how,
                      std::initializer_list<double> expected) {
  const Graph g(edge_index, x.size(0));
  const auto both = [&] {
    return std::pair(aggregate(x, edge_index, how), graph::aggregate_neighbors(g, x, how));
  };
  for (const auto& [by_list, by_graph] : eager_and_replayed(both)) {
    EXPECT_TRUE(holds(by_list, expected));
    EXPECT_TRUE(holds(by_graph, expected));
  }
}

TEST(Aggregation, GivesZeroToANodeThatReceivesNothing) {
  const Tensor x = floats({1, 2, 3});
  expect_aggregate(x, edges({1, 2, 2, 2}), Aggregate::max, {0, 0, 3});
  expect_aggregate(x, edges({1, 2, 2, 2}), Aggregate::mean, {0, 0, 2.5});
  expect_aggregate(floats({5}), edges({}), Aggregate::sum, {0});
}

TEST(Aggregation, CountsARepeatedEdgeEachTime) {
  const Tensor x = track(floats({1, 1}, {2, 1}));
  const Tensor five_times = edges({0, 0, 0, 0, 0, 1, 1, 1, 1, 1});
  const Graph g(five_times, 2);
  const SparseMatrix& a = g.adjacency();
  const std::function<Tensor()> sums[] = {
      [&] { return aggregate(x, five_times, Aggregate::sum); },
      [&] { return graph::aggregate_neighbors(g, x); }, [&] { return matmul(a, x); },
      [&] { return matmul(a, x, {.algorithm = SparseAlgorithm::scatter}); }};
  for (const auto& way : sums) {
    for (const auto& [y, dx] : values_and_gradients(x, way)) {
      EXPECT_TRUE(holds(y, {0, 5}));
      EXPECT_TRUE(holds(dx, {5, 0}));
    }
  }
  expect_aggregate(x, five_times, Aggregate::mean, {0, 1});
}

TEST(Graph, KeepsItsEdgesAsGivenWithTargetsAsRows) {
  const Graph g(edges({2, 0, 1, 0, 1, 1}), 3, floats({5, 6, 7}));
  EXPECT_EQ(g.num_nodes(), 3);
  EXPECT_EQ(g.num_edges(), 3);
  EXPECT_EQ(g.device(), test_device());
  EXPECT_TRUE(same_bits(g.edge_index(), edges({2, 0, 1, 0, 1, 1}).to(DType::int32)));
  EXPECT_TRUE(holds(g.adjacency().to_dense(), {0, 0, 5, 6, 7, 0, 0, 0, 0}));
}

TEST(Graph, NormalisesWithANodesLastSelfLoopOrElseOneOfWeightOne) {
  // With the loops, the in-degrees are 1 and 3 + 6.
  const Graph g(edges({1, 0, 1, 1, 1, 1}), 2, floats({100, 3, 6}));
  EXPECT_TRUE(is_close(g.gcn_adjacency().to_dense(), {1, 0, 3. / 3, 6. / 9}));
}

TEST(Graph, WithOtherWeightsEqualsOneBuiltWithThem) {
  const Tensor ends = edges({2, 0, 1, 0, 0, 1, 1, 1});
  const Graph unweighted(ends, 3);
  auto reweigh = compile([&](const Tensor& weights) {
    const Graph g = unweighted.with_edge_weight(weights);
    return std::pair(g.adjacency().to_dense(), g.gcn_adjacency().to_dense());
  });
  for (int call = 0; call < 4; ++call) {
    const Tensor weights = abs(noise({4}));
    const Graph expected(ends, 3, weights);
    const auto [adjacency, normalised] = reweigh(weights);
    EXPECT_TRUE(is_close(adjacency, expected.adjacency().to_dense()));
    EXPECT_TRUE(is_close(normalised, expected.gcn_adjacency().to_dense()));
  }
  EXPECT_EQ(reweigh.stats().replays, 2);
}

TEST(Graph, MovesToAnotherDevice) {
  REPRISE_SKIP_WITHOUT_GPU();
  const Graph here(tensor({{0, 1}, {1, 2}}), 3);
  const Graph there = here.to(test_device());
  EXPECT_EQ(there.edge_index().device(), test_device());
  EXPECT_TRUE(is_close(there.with_edge_weight(floats({1, 1})).gcn_adjacency().to_dense(),
                       here.gcn_adjacency().to_dense()));
}

TEST(Graph, RefusesEdgesThatLeadNowhere) {
  EXPECT_TRUE(throws([] { Graph(edges({0, 1, 1, 7}), 3); },
                     {"Graph: the target node at position 1 is 7", "less than 3"}));
  EXPECT_TRUE(throws([] { Graph(edges({-1, 0}), 3); }, {"Graph", "-1"}));
  EXPECT_TRUE(throws([] { Graph(edges({1LL << 32, 0}), 3); }, {"Graph", "4294967296"}));
}

TEST(Graph, RefusesEdgesOrWeightsOfTheWrongShapeOrType) {
  EXPECT_TRUE(throws([] { Graph(transpose(edges({0, 0, 0, 1, 1, 1})), 2); }, {"Graph", "[3, 2]"}));
  EXPECT_TRUE(throws([] { Graph(counting({2, 1}), 2); }, {"Graph", "float32"}));
  EXPECT_TRUE(throws([] { Graph(edges({0, 1}), 2, floats({1, 2})); },
                     {"edge_weight must have shape [1], not [2]"}));
}

TEST(ToUndirected, GivesEachEdgeOnceInEachDirection) {
  EXPECT_TRUE(
      same_bits(graph::to_undirected(edges({2, 0, 1, 2, 0, 2, 1, 0})), edges({0, 1, 2, 2, 1, 0})));
  EXPECT_EQ(graph::to_undirected(edges({})).shape(), Shape(2, 0));
}

TEST(NormalizeSymmetrically, GivesNoNanForARowThatSumsToZero) {
  const Tensor weights = track(floats({3, 1, 0}));
  const SparseMatrix a = graph::normalize_symmetrically(
      SparseMatrix::from_coo(int64s({0, 0, 1}), int64s({0, 1, 0}), weights, {2, 2}));
  EXPECT_TRUE(is_close(a.values(), {0.75, 0, 0}));
  EXPECT_TRUE(is_close(backward(sum(a.values())) [weights], { 1. / 16, -3. / 16, 0 }));
}

}  // namespace
}  // namespace reprise::test
