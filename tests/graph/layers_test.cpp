// SageConv, GinConv, GatConv and CgConv.
#include <string>

#include "reprise/graph/graphs.h"
#include "reprise/nn/nn.h"
#include "support/pytorch_fixture.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using namespace graph;

constexpr Tolerance kSums{.relative = 1e-4, .absolute = 2e-5};

class GraphLayers : public testing::Test {
 protected:
  /// `apply` takes the features of the nodes and of the edges.
  void expect_pytorch(const std::string& name, ModelRef layer,
                      const std::function<Tensor(const Tensor&, const Tensor&)>& apply) const {
    SCOPED_TRACE(name);
    nn::move_to(layer, test_device());
    nn::load_state_dict(layer, fixture.under(name + ".initial"));
    TensorMap leaves{{"x", track(x)}, {"edge_attr", track(edge_attr)}};
    for (const auto& [key, parameter] : nn::parameters(layer)) leaves[key] = parameter;

    const Tensor y = apply(leaves["x"], leaves["edge_attr"]);
    EXPECT_TRUE(is_close(y, fixture[name + ".y"], kSums));
    const Gradients gradients = backward(y, {.gradient = fixture[name + ".dy"]});
    const TensorMap expected = fixture.under(name + ".gradients");
    EXPECT_EQ(gradients.size(), expected.size());
    for (const auto& [key, gradient] : expected) {
      EXPECT_TRUE(is_close(gradients[leaves.at(key)], gradient, kSums)) << key;
    }
    const TensorMap state = nn::state_dict(layer);
    for (const auto& [key, buffer] : fixture.under(name + ".buffers")) {
      EXPECT_TRUE(is_close(state.at(key), buffer, kSums)) << key;
    }
  }

  template <class Layer>
  void expect_pytorch(const std::string& name, Layer layer) const {
    expect_pytorch(name, layer,
                   [&](const Tensor& nodes, const Tensor&) { return layer(g, nodes); });
  }

  template <class Layer>
  void expect_pytorch_with_edges(const std::string& name, Layer layer) const {
    expect_pytorch(name, layer, [&](const Tensor& nodes, const Tensor& edges) {
      return layer(g, nodes, edges);
    });
  }

  template <class Layer>
  static Layer placed(Layer layer) {
    nn::move_to(layer, test_device());
    return layer;
  }

  const PyTorchFixture fixture{"graph_layers"};
  const Graph g{fixture["edge_index"], 9};
  const Tensor x = fixture["x"], edge_attr = fixture["edge_attr"];
};

void expect_alike(const Tensor& actual, const Tensor& expected, const std::vector<Tensor>& leaves,
                  const Tolerance& tolerance = kSums) {
  EXPECT_TRUE(is_close(actual, expected, tolerance));
  const Tensor dy = noise(expected.shape());
  const Gradients ours = backward(actual, {.gradient = dy});
  const Gradients theirs = backward(expected, {.gradient = dy});
  for (const Tensor& leaf : leaves) {
    EXPECT_TRUE(is_close(ours[leaf], theirs[leaf], tolerance)) << to_string(leaf.shape());
  }
}

TEST_F(GraphLayers, SageConvIsPyTorchGeometrics) {
  expect_pytorch("sage", SageConv(6, 4));
  expect_pytorch(
      "sage_wide",
      SageConv(6, 7, {.aggregate = Aggregate::sum, .normalize = true, .root_weight = false}));
  expect_pytorch("sage_max", SageConv(6, 4, {.aggregate = Aggregate::max, .bias = false}));
}

TEST_F(GraphLayers, GinConvIsPyTorchGeometrics) {
  expect_pytorch("gin", GinConv(Mlp({6, 5, 4})));
  expect_pytorch("gin_eps", GinConv(nn::Linear(6, 4), {.train_eps = true}));
}

TEST_F(GraphLayers, GatConvIsPyTorchGeometrics) {
  expect_pytorch("gat", GatConv(6, 3, {.heads = 2}));
  expect_pytorch_with_edges("gat_edges",
                            GatConv(6, 3, {.heads = 2, .concat = false, .edge_dim = 3}));
  expect_pytorch_with_edges("gat_no_loops",
                            GatConv(6, 5, {.add_self_loops = false, .edge_dim = 3}));
}

TEST_F(GraphLayers, CgConvIsPyTorchGeometrics) {
  expect_pytorch("cg", CgConv(6, {.bias = false}));
  expect_pytorch_with_edges("cg_edges", CgConv(6, {.edge_dim = 3, .batch_norm = true}));
}

TEST_F(GraphLayers, DisplacementsAreTheEdgeFeaturesThatTheyStandFor) {
  const CgConv conv = placed(CgConv(6, {.edge_dim = 2}));
  const Tensor pos = track(noise({9, 2}));
  expect_alike(conv(g, x, Displacements{pos}),
               conv(g, x, gather_targets(g, pos) - gather_sources(g, pos)),
               {pos, conv.lin_f.weight, conv.lin_s.weight});
}

TEST_F(GraphLayers, CgConvIsItsFormulaOverManyEdgesManyChannelsAndHugeValues) {
  const auto check = [](std::int64_t edges, std::int64_t channels, double scale) {
    const Graph dense(on_device(randint({2, edges}, 0, 3)), 3);
    const CgConv conv = placed(CgConv(channels, {.edge_dim = 1}));
    const Tensor nodes = track(noise({3, channels}));
    const Tensor features = track(scale * noise({edges, 1}));
    const Tensor z = cat({gather_targets(dense, nodes), gather_sources(dense, nodes), features}, 1);
    expect_alike(conv(dense, nodes, features),
                 nodes + aggregate(dense, sigmoid(conv.lin_f(z)) * softplus(conv.lin_s(z))),
                 {nodes, features, conv.lin_f.weight, conv.lin_s.bias}, {1e-3, 1e-3});
  };
  check(4'200, 1, 1);
  check(12, 4, 500);
  if (test_device().is_cpu()) check(5, 270, 1);  // Beyond one strip, which a GPU does not have.
}

TEST_F(GraphLayers, SparseFeaturesGiveWhatDenseOnesDo) {
  const Tensor thin = where(x > 0.5, x, 0);
  const SparseMatrix sparse = SparseMatrix::from_dense(thin);
  const SageConv sage = placed(SageConv(6, 8));
  const GatConv gat = placed(GatConv(6, 2, {.heads = 3}));
  expect_alike(sage(g, sparse), sage(g, thin), {sage.lin_l.weight, sage.lin_r.weight});
  expect_alike(gat(g, sparse), gat(g, thin), {gat.lin.weight, gat.att_dst});
  EXPECT_TRUE(throws([&] { SageConv(6, 2, {.aggregate = Aggregate::max})(g, sparse); },
                     {"SageConv", "to_dense"}));
}

TEST_F(GraphLayers, AReceptiveFieldGivesTheWholeGraphsRows) {
  const Tensor wanted = int64s({5, 0, 8});
  const ReceptiveField field(g, wanted, 1);
  const Tensor nodes = track(x);
  const auto check = [&](const auto& layer) {
    expect_alike(layer(field.layers[0], index_select(nodes, 0, field.nodes)),
                 index_select(layer(g, nodes), 0, wanted), {nodes});
  };
  check(placed(SageConv(6, 4, {.aggregate = Aggregate::max})));
  check(placed(GinConv(nn::Linear(6, 4))));
  check(placed(GatConv(6, 2, {.heads = 2})));
  check(placed(CgConv(6)));
}

TEST_F(GraphLayers, GatConvDropsAttentionWeightsInTrainingOnly) {
  const GatConv gat = placed(GatConv(6, 2, {.dropout = 1}));
  EXPECT_FALSE(any(gat(g, x) != 0).item<bool>());
  const EvalMode eval;
  EXPECT_TRUE(all(gat(g, x) != 0).item<bool>());
}

TEST_F(GraphLayers, NoneKeepsARowOfChannelsForEachEdge) {
  if (is_emulated()) GTEST_SKIP() << "The graph is too large for the emulator.";
  constexpr std::int64_t kNodes = 200, kEdges = 60'000, kChannels = 128;
  const Graph dense(on_device(randint({2, kEdges}, 0, kNodes)), kNodes);
  const Tensor nodes = noise({kNodes, kChannels});
  const auto check = [&](const auto& layer, const auto&... edges) {
    auto step = compile([&] {
      const Tensor tracked = track(nodes);
      return backward(sum(layer(dense, tracked, edges...))).values();
    });
    for (int call = 0; call < 3; ++call) step();
    EXPECT_EQ(step.stats().replays, 1);
    EXPECT_LT(step.stats().arena_bytes, kEdges * kChannels * sizeof(float) / 4);
  };
  check(placed(SageConv(kChannels, kChannels, {.aggregate = Aggregate::max})));
  check(placed(GinConv(Mlp({kChannels, kChannels}))));
  check(placed(GatConv(kChannels, kChannels / 2, {.heads = 2, .edge_dim = 2})), noise({kEdges, 2}));
  check(placed(CgConv(kChannels, {.edge_dim = 2})), noise({kEdges, 2}));
}

TEST_F(GraphLayers, ErrorsNameTheLayerAndTheShapes) {
  EXPECT_TRUE(throws([&] { SageConv(5, 2)(g, x); }, {"SageConv", "[9, 6]", "5 channels"}));
  EXPECT_TRUE(
      throws([&] { placed(CgConv(6, {.edge_dim = 2}))(g, x); }, {"CgConv", "2 edge features"}));
  EXPECT_TRUE(throws([&] { placed(GatConv(6, 2))(g, x, edge_attr); },
                     {"GatConv", "[15, 3]", "edge_dim is 0"}));
  EXPECT_TRUE(throws([] { GatConv(6, 2, {.heads = 0}); }, {"GatConv", "heads is 0"}));
  EXPECT_TRUE(throws([] { Mlp({6}); }, {"Mlp", "widths"}));
}

}  // namespace
}  // namespace reprise::test
