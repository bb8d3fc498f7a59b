// What the op table does not cover: ties, NaN, very large hubs, errors, and a user's own layer.
#include "reprise/graph/message_passing.h"

#include "reprise/graph/receptive_field.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using namespace graph;

Graph graph_of(std::initializer_list<std::int64_t> ends, std::int64_t nodes) {
  return {int64s(ends, {2, ends.size() / 2}), nodes};
}

TEST(MessagePassing, GivesZeroToANodeThatReceivesNothing) {
  const Graph g = graph_of({1, 2, 2, 2}, 3);
  const Tensor x = floats({1, 2, 3});
  EXPECT_TRUE(holds(aggregate_neighbors(g, x, Aggregate::max), {0, 0, 3}));
  EXPECT_TRUE(holds(aggregate_neighbors(g, x, Aggregate::mean), {0, 0, 2.5}));
  EXPECT_TRUE(holds(aggregate_neighbors(graph_of({}, 1), floats({5})), {0}));
  EXPECT_EQ(aggregate_neighbors(graph_of({}, 0), filled({0, 3}, 1)).shape(), Shape({0, 3}));
}

TEST(MessagePassing, CountsARepeatedEdgeEachTime) {
  const Graph g = graph_of({0, 0, 0, 0, 0, 1, 1, 1, 1, 1}, 2);
  const Tensor x = track(floats({1, 1}));
  const Tensor y = aggregate_neighbors(g, x);
  EXPECT_TRUE(holds(y, {0, 5}));
  EXPECT_TRUE(holds(backward(sum(y)) [x], { 5, 0 }));
  EXPECT_TRUE(holds(aggregate_neighbors(g, x, Aggregate::mean), {0, 1}));
}

TEST(MessagePassing, SharesTheGradientAmongTies) {
  const Graph g = graph_of({0, 1, 2, 3, 3, 3}, 4);
  const Tensor x = track(floats({2, 1, 2, 9}));
  EXPECT_TRUE(
      holds(backward(sum(aggregate_neighbors(g, x, Aggregate::max))) [x], { 0.5, 0, 0.5, 0 }));
  EXPECT_TRUE(holds(backward(sum(aggregate(g, gather_sources(g, x), Aggregate::max))) [x],
                    { 0.5, 0, 0.5, 0 }));
}

TEST(MessagePassing, KeepsANanAndAnInfinityInAnExtreme) {
  const Graph g = graph_of({0, 1, 2, 3, 0, 0, 0, 1}, 4);
  const Tensor x = floats({1, kNan, 3, -kInf});
  for (const Aggregate how : {Aggregate::min, Aggregate::max}) {
    EXPECT_TRUE(holds(aggregate_neighbors(g, x, how), {kNan, -kInf, 0, 0}));
  }
}

TEST(MessagePassing, TakesASoftmaxOfHugeScores) {
  const Graph g = graph_of({0, 1, 2, 1, 1, 0}, 3);
  EXPECT_TRUE(is_close(edge_softmax(g, floats({1e4, 1e4, -1e4})), {0.5, 0.5, 1}));
}

TEST(MessagePassing, SumsAHubThatSpansPiecesOfEverySize) {
  constexpr std::int64_t kEdges = 66'000;  // A GPU has two sizes of piece from 65,536 on.
  const Tensor edge = arange(kEdges);
  const Tensor targets = (edge >= 100).to(DType::int64) + (edge >= 9'000).to(DType::int64) * 2;
  const Graph g(on_device(stack({zeros_like(edge), targets})), 4);
  EXPECT_TRUE(holds(aggregate_neighbors(g, floats({1, 0, 0, 0})), {100, 8'900, 0, 57'000}));
  EXPECT_TRUE(holds(aggregate(g, counting({kEdges}), Aggregate::min), {0, 100, 0, 9'000}));
}

/// The layer of docs/guide/graphs.md.
struct EdgeConv {
  nn::Linear lin;
  REPRISE_FIELDS(lin)

  Tensor operator()(const Graph& g, const Tensor& x) const {
    const Tensor here = gather_targets(g, x);
    const Tensor there = gather_sources(g, x);
    return aggregate(g, relu(lin(cat({here, there - here}, 1))), Aggregate::max);
  }
};

TEST(MessagePassing, RunsAUsersLayerOnAReceptiveField) {
  const Graph g = graph_of({4, 3, 1, 0, 2, 5, 3, 1, 1, 0, 3, 3, 4, 5}, 6);
  EdgeConv conv{{6, 4}};
  nn::move_to(conv, test_device());
  const Tensor x = track(noise({6, 3}));
  const Tensor wanted = int64s({3, 1});
  const ReceptiveField field(g, wanted, 1);
  const Tensor whole = index_select(conv(g, x), 0, wanted);
  const Tensor part = conv(field.layers[0], index_select(x, 0, field.nodes));
  EXPECT_TRUE(is_close(part, whole));
  EXPECT_TRUE(is_close(backward(sum(part))[x], backward(sum(whole))[x]));
}

TEST(MessagePassing, RefusesOperandsThatDoNotFitTheGraph) {
  const Graph g = graph_of({0, 1, 1, 2}, 3);
  EXPECT_TRUE(throws([&] { aggregate(g, noise({3, 4})); }, {"aggregate", "[3, 4]", "2 edges"}));
  EXPECT_TRUE(throws([&] { gather_sources(g, noise({2})); }, {"gather_sources", "[2]", "3 nodes"}));
  EXPECT_TRUE(throws([&] { edge_softmax(g, int64s({1, 2})); }, {"edge_softmax", "int64"}));
  EXPECT_TRUE(throws([&] { weigh_neighbors(g, noise({3, 4}), noise({2, 3})); },
                     {"weigh_neighbors", "[2, 3]", "[3, 4]"}));
  EXPECT_TRUE(throws([&] { aggregate(Graph(), noise({0})); }, {"aggregate", "the graph"}));
}

}  // namespace
}  // namespace reprise::test
