// The graph convolution, by hand and against PyTorch Geometric.
#include "reprise/graph/gcn_conv.h"

#include <cmath>

#include "reprise/nn/nn.h"
#include "support/pytorch_fixture.h"
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using graph::GcnConv;
using graph::GcnConvOptions;
using graph::Graph;

struct Gcn {
  GcnConv conv1, conv2;
  REPRISE_FIELDS(conv1, conv2)

  explicit Gcn(GcnConvOptions options) : conv2(8, 3, options) {
    options.activation = Activation::relu;
    conv1 = GcnConv(6, 8, options);
  }
};

class GcnByEitherAlgorithm : public testing::TestWithParam<SparseAlgorithm> {
 protected:
  static GcnConv unit_layer() {
    GcnConv conv(1, 1, {.algorithm = GetParam()});
    nn::move_to(conv, test_device());
    assign(conv.lin.weight, 1);
    return conv;
  }

  /// Checks one run of the fixture with dense and sparse features, eager and compiled.
  static void expect_pytorch_geometrics(const std::string& run, GcnConvOptions options) {
    options.algorithm = GetParam();
    const PyTorchFixture fixture("gcn");
    const Tensor weights = run == "unweighted" ? Tensor() : fixture["edge_weight"];
    const Tensor x = fixture["x"];
    const SparseMatrix sparse_x = SparseMatrix::from_dense(x);
    const Graph g(fixture["edge_index"], x.size(0), weights);

    for (const bool sparse : {false, true}) {
      SCOPED_TRACE(sparse ? "sparse features" : "dense features");
      Gcn model(options);
      const auto loss_on = [&](const Graph& graph) {
        const Tensor hidden = sparse ? model.conv1(graph, sparse_x) : model.conv1(graph, x);
        return cross_entropy(model.conv2(graph, hidden), fixture["labels"], {fixture["rows"]});
      };

      if (weights.defined()) {
        fixture.initialize(model);
        const Tensor learned = track(weights);
        for (const Graph& graph :
             {g.with_edge_weight(learned), Graph(g.edge_index(), g.num_nodes(), learned)}) {
          EXPECT_TRUE(
              is_close(backward(loss_on(graph))[learned], fixture[run + ".edge_weight_gradient"]));
        }
      }

      for (const Mode mode : {Mode::eager, Mode::compiled}) {
        fixture.initialize(model);
        nn::Adam adam(model, {.lr = 0.01,
                              .groups = {{.parameters = model.conv1, .weight_decay = 0.05},
                                         {.parameters = model.conv2, .lr = 0.02}}});
        fixture.expect_training(run, model, mode, [&](Gradients& gradients) {
          Tensor loss = loss_on(g);
          gradients = backward(loss);
          adam.update(gradients);
          return loss;
        });
      }
    }
  }
};

TEST_P(GcnByEitherAlgorithm, MatchesPyTorchGeometricOnAWeightedGraph) {
  expect_pytorch_geometrics("weighted", {});
}

TEST_P(GcnByEitherAlgorithm, MatchesPyTorchGeometricOnAnUnweightedGraph) {
  expect_pytorch_geometrics("unweighted", {});
}

TEST_P(GcnByEitherAlgorithm, MatchesPyTorchGeometricWithoutAddedSelfLoops) {
  expect_pytorch_geometrics("no_self_loops", {.add_self_loops = false});
}

TEST_P(GcnByEitherAlgorithm, MatchesPyTorchGeometricWithoutNormalisation) {
  expect_pytorch_geometrics("not_normalized", {.normalize = false});
}

TEST_P(GcnByEitherAlgorithm, PassesALoneNodeThrough) {
  const GcnConv conv = unit_layer();
  const Graph g(int64s({}, {2, 0}), 1);
  const Tensor x = floats({5}, {1, 1});
  for (const Tensor& y : eager_and_replayed([&] { return conv(g, x); })) EXPECT_TRUE(holds(y, {5}));
}

TEST_P(GcnByEitherAlgorithm, FollowsTheDirectionOfTheEdges) {
  const GcnConv conv = unit_layer();
  const Graph g(int64s({0, 1, 1, 2}, {2, 2}), 3);
  const Tensor x = track(floats({1, 2, 4}, {3, 1}));
  for (const auto& [y, dx] : values_and_gradients(x, [&] { return conv(g, x); })) {
    EXPECT_TRUE(is_close(y, {1, 1.70711, 3}));
    EXPECT_TRUE(is_close(dx, {1.70711, 1, 0.5}));
  }
}

TEST_P(GcnByEitherAlgorithm, TakesAGraphWithNoNodes) {
  const GcnConv conv = unit_layer();
  const Tensor y = conv(Graph(int64s({}, {2, 0}), 0), counting({0, 1}));
  EXPECT_EQ(y.shape(), Shape(0, 1));
  EXPECT_TRUE(holds(backward(sum(y)) [conv.lin.weight], { 0 }));
}

INSTANTIATE_TEST_SUITE_P(, GcnByEitherAlgorithm,
                         testing::Values(SparseAlgorithm::csr, SparseAlgorithm::scatter),
                         [](const testing::TestParamInfo<SparseAlgorithm>& algorithm) {
                           return algorithm.param == SparseAlgorithm::csr ? "csr" : "scatter";
                         });

TEST(GcnConv, StartsWithGlorotWeightsAndAZeroBias) {
  const GcnConv conv(1433, 16);
  EXPECT_EQ(conv.lin.weight.shape(), Shape(16, 1433));
  EXPECT_NEAR(max(abs(conv.lin.weight)).item(), std::sqrt(6. / (1433 + 16)), 1e-4);
  EXPECT_TRUE(same_bits(conv.bias, zeros({16})));
  EXPECT_EQ(nn::parameter_count(conv), 16 * 1433 + 16);
  EXPECT_EQ(nn::parameter_count(GcnConv(3, 2, {.bias = false})), 6);
}

TEST(GcnConv, RefusesFeaturesOfTheWrongShape) {
  GcnConv conv(2, 4);
  nn::move_to(conv, test_device());
  const Graph g(int64s({0, 1}, {2, 1}), 3);
  EXPECT_TRUE(throws([&] { conv(g, counting({5, 2})); }, {"GcnConv", "[5, 2]", "3 nodes"}));
  EXPECT_TRUE(throws([&] { conv(g, SparseMatrix::from_dense(counting({3, 7}))); },
                     {"GcnConv", "[3, 7]", "2 channels"}));
}

TEST(GcnConv, SumsHubsInPiecesInBothDirections) {
  // Nodes 1 and 3 receive just enough to be cut up on the CPU, and node 2 just too little.
  const Tensor edge = arange(10 + 8'193 + 8'192 + 9'000);
  const auto from = [&](std::int64_t first) { return (edge >= first).to(DType::int64); };
  const Tensor targets = from(10) + from(10 + 8'193) + from(10 + 8'193 + 8'192);
  const graph::Graph g(on_device(stack({from(5), targets})), 4);
  graph::GcnConv conv(1, 1, {.normalize = false, .activation = Activation::relu});
  assign(conv.lin.weight, 1);
  assign(conv.bias, -20);
  nn::move_to(conv, test_device());
  const Tensor x = track(floats({1, 2, 0, 0}, {4, 1}));
  const Tensor y = conv(g, x);
  EXPECT_TRUE(holds(y, {0, 16'366, 16'364, 17'980}));
  EXPECT_TRUE(holds(backward(sum(y)) [x], { 0, 25'385, 0, 0 }));
}

}  // namespace
}  // namespace reprise::test
