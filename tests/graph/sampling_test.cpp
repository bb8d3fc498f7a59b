// Neighbour sampling, edges for link prediction, and graphs of near points.
#include <set>

#include "reprise/data/loader.h"
#include "reprise/graph/graphs.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using Pairs = std::multiset<std::pair<std::int64_t, std::int64_t>>;

Pairs pairs_in(const Tensor& edges) {
  const auto ends = edges.to_vector<std::int64_t>();
  Pairs pairs;
  for (std::int64_t i = 0; i < edges.size(1); ++i) pairs.emplace(ends[i], ends[edges.size(1) + i]);
  return pairs;
}

graph::SampledBatch first_batch(const graph::NeighborSampler& sampler) {
  data::Loader loader(sampler, {.batch_size = sampler.size(), .device = test_device()});
  return *loader.begin();
}

template <class Layer>
void expect_the_whole_graphs_results(Layer first, Layer second) {
  const Tensor edges = randint({2, 90}, 0, 40), weights = rand({90}) + 0.5, x = randn({40, 4});
  const Tensor targets = tensor({7, 31, 7, 2});
  const graph::Graph whole = graph::Graph(edges, 40, weights).to(test_device());
  const graph::SampledBatch batch =
      first_batch({edges, 40, targets, {-1, 90}, {.x = x, .edge_weight = weights}});
  nn::move_to(first, test_device());
  nn::move_to(second, test_device());
  const Tensor expected =
      index_select(second(whole, tanh(first(whole, on_device(x)))), 0, on_device(targets));
  const Tensor actual =
      batch.of_targets(second(batch.layers[1], tanh(first(batch.layers[0], batch.x))));
  EXPECT_TRUE(is_close(actual, expected, {1e-4, 1e-5}));
  const Gradients of_whole = backward(sum(square(expected))),
                  of_batch = backward(sum(square(actual)));
  for (const auto& [name, parameter] : nn::parameters(first)) {
    EXPECT_TRUE(is_close(of_batch[parameter], of_whole[parameter], {1e-4, 1e-4})) << name;
  }
}

TEST(NeighborSampler, WithAllNeighboursGivesTheWholeGraphsResultsAndGradients) {
  expect_the_whole_graphs_results(graph::GcnConv(4, 5), graph::GcnConv(5, 3));
  expect_the_whole_graphs_results(graph::SageConv(4, 5),
                                  graph::SageConv(5, 3, {.aggregate = Aggregate::max}));
  expect_the_whole_graphs_results(graph::GatConv(4, 3, {.heads = 2}), graph::GatConv(6, 3));
}

TEST(NeighborSampler, DrawsDistinctNeighboursEvenly) {
  const Tensor star = stack({arange(1, 101), zeros({100}, {.dtype = DType::int64})});
  for (const std::int64_t count : {40, 70}) {
    const graph::NeighborSampler sampler(star, 101, tensor({0}), {count});
    Tensor drawn = zeros({101});
    for (int turn = 0; turn < 400; ++turn) {
      const Tensor nodes =
          slice(sampler.batch(std::vector<std::int64_t>{0}).nodes, 0, 1, count + 1);
      ASSERT_EQ(unique(masked_select(nodes, nodes > 0)).numel(), count);
      drawn += sum(one_hot(nodes, 101), 0);
    }
    EXPECT_TRUE(is_close(slice(drawn, 0, 1), full({100}, 4 * count), {0, 45}));
  }
}

TEST(NeighborSampler, MakesBatchesThatOnePlanServesWithAnyNumberOfWorkers) {
  // Drawn first, since compilers take arguments in different orders, and the edges decide the
  // sizes.
  const Tensor x = randn({500, 2});
  const graph::NeighborSampler sampler(randint({2, 4000}, 0, 500), 500, arange(320), {3, 2},
                                       {.x = x, .y = arange(500)});
  graph::SageConv conv(2, 2);
  nn::move_to(conv, test_device());
  auto step = compile([&](const graph::SampledBatch& batch) {
    const NoGrad no_grad;
    EXPECT_EQ(batch.y.size(0), batch.size());
    return batch.of_targets(conv(batch.layers[1], conv(batch.layers[0], batch.x)));
  });
  std::vector<Tensor> results[2];
  for (const int workers : {0, 1}) {
    for (const auto& batch : data::Loader(sampler, {.batch_size = 32,
                                                    .shuffle = true,
                                                    .device = test_device(),
                                                    .workers = 2 * workers})) {
      results[workers].push_back(step(batch));
    }
  }
  EXPECT_TRUE(is_close(cat(results[0]), cat(results[1])));
  EXPECT_EQ(step.stats().replays, 18) << step.stats().why_eager;
}

TEST(NeighborSampler, RefusesNodesOutOfRange) {
  EXPECT_TRUE(throws([] { graph::NeighborSampler(tensor({{0}, {3}}), 3, tensor({0}), {1}); },
                     {"edge 0", "below 3"}));
  EXPECT_TRUE(throws([] { graph::NeighborSampler(tensor({{0}, {1}}), 3, tensor({5}), {1}); },
                     {"target", "5"}));
}

TEST(SplitEdges, KeepsAHeldOutEdgeAndItsReverseFromTheMessages) {
  const Tensor ring = stack({arange(50), remainder(arange(1, 51), 50)});
  const Tensor edges = on_device(cat({graph::to_undirected(ring), ring}, 1));
  const graph::EdgeSplit split = graph::split_edges(edges);
  EXPECT_EQ(split.train.size(1), 35);
  EXPECT_EQ(split.validation.size(1), 5);
  EXPECT_EQ(split.messages.size(1), 3 * 35);
  EXPECT_EQ(pairs_in(graph::to_undirected(split.messages)),
            pairs_in(graph::to_undirected(split.train)));
  EXPECT_EQ(graph::to_undirected(cat({split.train, split.validation, split.test}, 1)).size(1), 100);
}

TEST(NegativeSampling, DrawsEveryPairThatIsNoEdgeAndNoOther) {
  const Tensor edges = int64s({0, 0, 1, 2, 0, 1, 1, 2, 1, 1}, {2, 5});
  const Pairs drawn = pairs_in(graph::negative_sampling(edges, 3, 300));
  for (const auto& pair : Pairs{{0, 2}, {1, 0}, {2, 0}}) EXPECT_NEAR(drawn.count(pair), 100, 35);
  EXPECT_EQ(drawn.count({0, 2}) + drawn.count({1, 0}) + drawn.count({2, 0}), 300U);
  EXPECT_TRUE(
      throws([] { graph::negative_sampling(tensor({{0, 1}, {1, 0}}), 2, 1); }, {"the 0 pairs"}));
}

TEST(Proximity, JoinsNearPointsOfOneGraph) {
  for (const std::int64_t width : {1, 6}) {
    const Tensor x = pad(floats({0, 1, 3, 7, 1, 2}, {6, 1}), {0, width - 1}, 100);
    const Tensor batch = int64s({0, 0, 0, 0, 2, 2});
    EXPECT_TRUE(holds(graph::knn_graph(x, 2, {.batch = batch}),
                      {1, 2, 0, 2, 1, 0, 2, 1, 5, 4, 0, 0, 1, 1, 2, 2, 3, 3, 4, 5}));
    EXPECT_EQ(pairs_in(graph::radius_graph(x, 2.5, {.batch = batch})),
              (Pairs{{0, 1}, {1, 0}, {1, 2}, {2, 1}, {4, 5}, {5, 4}}));
    EXPECT_TRUE(holds(graph::knn_graph(slice(x, 0, 1), 1, {.loop = true})[0], {0, 1, 2, 3, 4}));
  }
}

TEST(Proximity, FindsTheSameNeighboursInEveryBlock) {
  if (is_emulated()) GTEST_SKIP() << "A block is too large for the emulator.";
  const Tensor x = noise({500, 3});
  const Tensor squares = sum(square(unsqueeze(x, 1) - x), 2);
  EXPECT_TRUE(same_bits(graph::knn_graph(x, 3)[0],
                        flatten(slice(topk(squares, 4, {.largest = false}).indices, 1, 1))));
}

}  // namespace
}  // namespace reprise::test
