#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "reprise/data/node_dataset.h"
#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {
namespace {

using data::NodeDataset;
using Names = std::vector<std::string>;

constexpr std::string_view kContent = "35\t1\t0\tTheory\n7\t0\t1\tRules\n1033\t1\t1\tTheory\n";

NodeDataset read(std::string_view content, std::string_view cites,
                 const data::NodeDatasetOptions& options = {}) {
  const TemporaryFolder folder;
  return read_linqs(folder.write("toy.content", content), folder.write("toy.cites", cites),
                    options);
}

TEST(Linqs, ReadsPapersInTheOrderOfTheFile) {
  const NodeDataset graph = read(kContent, "35\t7\n");
  EXPECT_EQ(graph.name, "toy");
  EXPECT_EQ(graph.node_ids, (Names{"35", "7", "1033"}));
  EXPECT_TRUE(holds(std::get<Tensor>(graph.features), {1, 0, 0, 1, 1, 1}));
  EXPECT_EQ(graph.class_names, (Names{"Rules", "Theory"}));
  EXPECT_TRUE(holds(graph.labels, {1, 0, 1}));
  EXPECT_FALSE(graph.train.defined());
}

TEST(Linqs, CitationsGetBothDirectionsOnceWithoutSelfLoops) {
  const NodeDataset graph = read(kContent, "1033\t35\n35\t7\n7\t35\n7\t7\n");
  EXPECT_TRUE(holds(graph.edge_index, {0, 0, 1, 2, 1, 2, 0, 0}));
}

TEST(Linqs, TakesSpacesAndTrailingTabs) {
  const NodeDataset spaced = read("a  1 0 x\r\nb  0 1 y\r\n", "a b\r\n");
  EXPECT_TRUE(holds(spaced.edge_index, {0, 1, 1, 0}));
  const NodeDataset trailing = read("a\t1\tBig x\t\nb\t0\ty\t\n", "a\tb\t\n");
  EXPECT_EQ(trailing.class_names, (Names{"Big x", "y"}));
}

TEST(Linqs, AnUnknownPaperIsAnErrorUnlessSkipped) {
  constexpr std::string_view kCites = "35\t7\n35\t8\n";
  EXPECT_TRUE(throws([&] { read(kContent, kCites); }, {"toy.cites:2:", "\"8\"", "toy.content"}));
  EXPECT_TRUE(holds(read(kContent, kCites, {.skip_unknown_nodes = true}).edge_index, {0, 1, 1, 0}));
}

TEST(Linqs, NamesTheLineOfADamagedRow) {
  EXPECT_TRUE(throws([] { read(kContent, "35 7\n35 1033 x\n"); }, {"toy.cites:2:", "35 1033 x"}));
  EXPECT_TRUE(throws([] { read(kContent, "35\n"); }, {"toy.cites:1: expected two paper ids"}));
  EXPECT_TRUE(throws([] { read("1\t0\t1\ta\n2\t0", "1\t2"); }, {"toy.content:2:", "found 2"}));
  EXPECT_TRUE(
      throws([] { read("1\t0\t1\t\n", "1\t1"); }, {"toy.content:1:", "last field is empty"}));
  EXPECT_TRUE(throws([] { read("1\t0\ta\t\n2\t0\t1\ta\n", "1\t2"); }, {"toy.content:2:"}));
  EXPECT_TRUE(throws([] { read("1\tx\ta\n", "1\t1"); }, {"toy.content:1:", "a number", "\"x\""}));
  EXPECT_TRUE(throws([] { read("1\ta\n", "1\t1"); }, {"toy.content:1:", "features and a class"}));
}

TEST(Linqs, RefusesEmptyFiles) {
  EXPECT_TRUE(throws([] { read("", "1\t2"); }, {"toy.content", "no papers"}));
  EXPECT_TRUE(throws([] { read(kContent, ""); }, {"toy.cites", "no citations"}));
}

TEST(Linqs, ReadsTheRealCora) {
  REPRISE_SKIP_WITHOUT_DATA("cora/linqs");
  const NodeDataset cora = data::read_node_dataset(data_path("cora/linqs"));
  const auto& features = std::get<SparseMatrix>(cora.features);
  EXPECT_EQ(features.shape(), Shape(2708, 1433));
  EXPECT_EQ(features.nnz(), 49216);
  EXPECT_EQ(cora.edge_index.shape(), Shape(2, 10556));
  EXPECT_EQ(cora.class_names.size(), 7);
}

}  // namespace
}  // namespace reprise::test
