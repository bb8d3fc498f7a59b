#include <set>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/data/loader.h"
#include "reprise/graph/graphs.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using namespace graph;
using Samples = std::vector<GraphSample>;

/// With repeated edges and self-loops, as chance gives them.
GraphSample random_graph(std::int64_t nodes, std::int64_t edges) {
  return {.x = randn({nodes, 3}),
          .edge_index = randint({2, edges}, 0, std::max<std::int64_t>(nodes, 1)),
          .edge_attr = randn({edges, 2}),
          .y = randint({}, 0, 2)};
}

GraphBatch placed(GraphBatch batch) {
  nn::move_to(batch, test_device());
  return batch;
}

/// One of every layer.
struct Network {
  GcnConv gcn{3, 4};
  SageConv sage{4, 4, {.aggregate = Aggregate::max}};
  GatConv gat{4, 2, {.heads = 2, .edge_dim = 2}};
  CgConv cg{4, {.edge_dim = 2, .batch_norm = true}};
  GinConv<> gin{Mlp({4, 4, 2})};
  REPRISE_FIELDS(gcn, sage, gat, cg, gin)

  Tensor loss(const GraphBatch& batch) const {
    const Graph& g = batch.graph;
    Tensor h = cg(g, gat(g, sage(g, gcn(g, batch.x)), batch.edge_attr), batch.edge_attr);
    h = h + aggregate(g, edge_softmax(g, gather_sources(g, h)) * gather_targets(g, h));
    return cross_entropy(pool(batch, gin(g, h), Aggregate::mean), batch.y);
  }
};

TEST(Collate, MarksEveryPaddedBatchAsRepeatingAnEntry) {
  const Samples samples = {{.x = tensor({1.f, 2.f}), .edge_index = tensor({{0}, {1}})}};
  const auto may_repeat = [](const SparseMatrix& matrix) {
    return detail::TensorAccess::pattern(matrix).may_repeat;
  };
  EXPECT_FALSE(may_repeat(Collate{.pad = false}(samples).graph.gcn_adjacency()));
  EXPECT_TRUE(may_repeat(Collate{}(samples).graph.gcn_adjacency()));
  EXPECT_TRUE(may_repeat(Collate{}(samples).graph.adjacency()));
  EXPECT_TRUE(may_repeat(Graph(tensor({{0, 0}, {1, 1}}), 2).adjacency()));
}

TEST(Collate, JoinsGraphsAndRenumbersTheirNodes) {
  const Samples samples = {{.x = tensor({1.f, 2.f}),
                            .edge_index = tensor({{0}, {1}}),
                            .edge_weight = tensor({0.5f}),
                            .y = tensor(7)},
                           {.x = tensor({3.f, 4.f, 5.f}),
                            .edge_index = tensor({{2, 0}, {1, 0}}),
                            .edge_weight = tensor({2.f, 3.f}),
                            .y = tensor(8)}};
  const GraphBatch batch = Collate{.pad = false}(samples);
  EXPECT_EQ(batch.size(), 2);
  EXPECT_TRUE(holds(batch.x, {1, 2, 3, 4, 5}));
  EXPECT_TRUE(holds(batch.graph.edge_index(), {0, 4, 2, 1, 3, 2}));
  EXPECT_TRUE(holds(batch.graph.adjacency().values(), {0.5, 3, 2}));
  EXPECT_TRUE(holds(batch.y, {7, 8}));
  EXPECT_TRUE(holds(batch.offsets, {0, 2, 5}));
  EXPECT_TRUE(holds(batch.batch, {0, 0, 1, 1, 1}));
  EXPECT_FALSE(batch.graph.valid_nodes().defined());

  const GraphBatch padded = Collate{}(samples);
  EXPECT_EQ(padded.x.shape(), Shape{16});
  EXPECT_EQ(padded.graph.num_edges(), 16);
  EXPECT_EQ(padded.graph.valid_nodes().item<int>(), 5);
  EXPECT_EQ(sum(padded.node_mask()).item<int>(), 5);
  EXPECT_TRUE(holds(pool(padded, padded.x + 1), {5, 15}));
}

TEST(Collate, PaddingChangesNoLossGradientOrStatistic) {
  // 15 nodes leave a single one for all the padding edges.
  const Samples samples = {random_graph(5, 9), random_graph(0, 0), random_graph(1, 0),
                           random_graph(9, 24)};
  Network plain, padded;
  nn::load_state_dict(padded, nn::state_dict(plain));
  for (Network* network : {&plain, &padded}) nn::move_to(*network, test_device());
  const auto outcome = [&](const Network& network, const Collate& collate) {
    const Tensor loss = network.loss(placed(collate(samples)));
    const Gradients gradients = backward(loss);
    TensorMap all = nn::state_dict(network);
    for (const auto& [name, parameter] : nn::parameters(network)) all[name] = gradients[parameter];
    all["loss"] = loss;
    return all;
  };
  const TensorMap actual = outcome(padded, {});
  for (const auto& [name, expected] : outcome(plain, {.pad = false})) {
    EXPECT_TRUE(is_close(actual.at(name), expected, {1e-4, 1e-5})) << name;
  }
}

TEST(Collate, LetsAFewPlansServeBatchesFromALoader) {
  Samples samples;
  for (int i = 0; i < 24; ++i) samples.push_back(random_graph(3 + i % 4, 4 + i % 3));
  data::Loader loader(samples, Collate{},
                      {.batch_size = 3, .shuffle = true, .device = test_device(), .workers = 1});
  Network network;
  nn::move_to(network, test_device());
  auto step = compile([&](const GraphBatch& batch) { return network.loss(batch); });
  std::set<std::pair<int, int>> totals;
  for (const GraphBatch& batch : loader) {
    EXPECT_TRUE(is_close(step(batch), network.loss(batch).detach()));
    totals.emplace(batch.graph.valid_nodes().item<int>(),
                   sum(batch.graph.adjacency().values()).item<int>());
  }
  EXPECT_GE(totals.size(), 5);
  EXPECT_GE(step.stats().replays, 3) << step.stats().why_eager;
}

TEST(Collate, PadsByNoMoreThanABucket) {
  const GraphBatch batch = Collate{}(Samples{random_graph(512, 1025)});
  EXPECT_EQ(batch.graph.num_nodes(), 512 + 512 / 8);
  EXPECT_EQ(batch.graph.num_edges(), 1024 + 1024 / 4);
}

TEST(Collate, RefusesAnEdgeThatLeavesItsOwnGraph) {
  Samples samples = {random_graph(2, 1), random_graph(3, 1), random_graph(4, 1)};
  samples[1].edge_index = tensor({{0}, {3}});
  EXPECT_TRUE(throws([&] { Collate{}(samples); }, {"graph 1", "node 3", "3 nodes"}));
}

TEST(Collate, RefusesSamplesThatDoNotFitTogether) {
  const auto fails = [](const GraphSample& second, std::initializer_list<std::string_view> parts) {
    return throws([&] { Collate{}(Samples{random_graph(2, 1), second}); }, parts);
  };
  GraphSample sample = random_graph(3, 2);
  sample.edge_attr = randn({3, 2});
  EXPECT_TRUE(fails(sample, {"edge_attr of graph 1", "[3, 2]", "[2, 2]"}));
  sample.edge_attr = {};
  EXPECT_TRUE(fails(sample, {"only some", "edge_attr"}));
  EXPECT_TRUE(fails({}, {"graph 1", "needs an x"}));
  EXPECT_TRUE(throws([] { Collate{}({}); }, {"no graphs"}));
}

TEST(Collate, ABatchNormThatCannotBeToldOfThePaddingIsRefused) {
  const GinConv conv(nn::Sequential{nn::Linear(3, 2), nn::BatchNorm1d(2)});
  const GraphBatch batch = Collate{}(Samples{random_graph(4, 3)});
  EXPECT_TRUE(throws([&] { conv(batch.graph, batch.x); }, {"GinConv", "1.running_mean", "Mlp"}));
}

}  // namespace
}  // namespace reprise::test
