#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "reprise/data/node_dataset.h"
#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {
namespace {

using data::kUnlabeled;
using data::NodeDataset;
using data::NodeDatasetOptions;
using Names = std::vector<std::string>;

constexpr std::string_view kNodes = "id,f1,f2,label\nann,1,0.5,red\nbob,0,2,blue\ncy,3,0,\n";
constexpr std::string_view kEdges = "source,target\nann,bob\ncy,ann\n";

class GraphCsv : public testing::Test {
 protected:
  NodeDataset read(std::string_view nodes, std::string_view edges,
                   const NodeDatasetOptions& options = {}) const {
    return read_graph_csv(folder_.write("n.csv", nodes), folder_.write("e.csv", edges), options);
  }

  NodeDataset read_nodes(std::string_view nodes, const NodeDatasetOptions& options = {}) const {
    return read(nodes, "source,target\n", options);
  }

  testing::AssertionResult refuses_nodes(std::string_view nodes,
                                         std::initializer_list<std::string_view> parts) const {
    return throws([&] { read_nodes(nodes); }, parts);
  }

  testing::AssertionResult refuses_edges(std::string_view edges,
                                         std::initializer_list<std::string_view> parts) const {
    return throws([&] { read(kNodes, edges); }, parts);
  }

 private:
  TemporaryFolder folder_;
};

Tensor dense(const NodeDataset& dataset) { return std::get<Tensor>(dataset.features); }

TEST_F(GraphCsv, ReadsNodesInTheOrderOfTheFile) {
  const NodeDataset graph = read(kNodes, kEdges);
  EXPECT_EQ(graph.node_ids, (Names{"ann", "bob", "cy"}));
  EXPECT_EQ(dense(graph).shape(), Shape(3, 2));
  EXPECT_TRUE(holds(dense(graph), {1, 0.5, 0, 2, 3, 0}));
  EXPECT_EQ(graph.class_names, (Names{"blue", "red"}));
  EXPECT_TRUE(holds(graph.labels, {1, 0, kUnlabeled}));
  EXPECT_EQ(graph.edge_index.dtype(), DType::int64);
  EXPECT_TRUE(holds(graph.edge_index, {0, 2, 1, 0}));
  EXPECT_FALSE(graph.edge_weight.defined());
  EXPECT_FALSE(graph.train.defined());
}

TEST_F(GraphCsv, FindsColumnsByTheirUsualNamesInAnyOrder) {
  const NodeDataset graph =
      read("Class;y;Node ID\nred;1,5;a\nblue;2;b\n", "Weight\tDST\tSRC\n0.25\ta\tb\n");
  EXPECT_TRUE(holds(dense(graph), {1.5, 2}));
  EXPECT_TRUE(holds(graph.edge_index, {1, 0}));
  EXPECT_TRUE(holds(graph.edge_weight, {0.25}));
}

TEST_F(GraphCsv, OptionsNameOtherColumns) {
  const NodeDataset graph =
      read("who,a,b,c,kind,part\nu,1,2,3,x,train\nv,4,5,6,y,test\n", "payer,payee,sum\nv,u,9\n",
           {.id_column = "who",
            .label_column = "kind",
            .split_column = "part",
            .feature_columns = {"c", "a"},
            .source_column = "payer",
            .target_column = "payee",
            .weight_column = "sum"});
  EXPECT_TRUE(holds(dense(graph), {3, 1, 6, 4}));
  EXPECT_TRUE(holds(graph.test, {1}));
  EXPECT_TRUE(holds(graph.edge_index, {1, 0}));
  EXPECT_TRUE(holds(graph.edge_weight, {9}));
}

TEST_F(GraphCsv, ThePandasIndexIsNeverAFeature) {
  EXPECT_EQ(read_nodes(",f,label\n7,1,a\n9,2,b\n").node_ids, (Names{"7", "9"}));
  const NodeDataset graph = read(",id,f,label\n0,a,1,x\n1,b,2,y\n", ",source,target\n0,b,a\n");
  EXPECT_TRUE(holds(dense(graph), {1, 2}));
  EXPECT_TRUE(holds(graph.edge_index, {1, 0}));
}

TEST_F(GraphCsv, ClassesThatAreNumbersSortAsNumbers) {
  const NodeDataset graph = read_nodes("id,f,label\na,1,10\nb,1,2.0\nc,1,2\nd,1,-100\ne,1,NaN\n");
  EXPECT_EQ(graph.class_names, (Names{"2", "10"}));
  EXPECT_TRUE(holds(graph.labels, {1, 0, 0, kUnlabeled, kUnlabeled}));
}

TEST_F(GraphCsv, FeaturesAreSparseBelowATenth) {
  const std::string header = "id,a,b,c,d,e,f,g,h,i,j,label\nu,0,0,0,7,0,0,0,0,0,0,x\n";
  EXPECT_TRUE(std::holds_alternative<Tensor>(read_nodes(header).features));
  const auto sparse =
      std::get<SparseMatrix>(read_nodes(header + "v,0,0,0,0,0,0,0,0,0,0,x\n").features);
  EXPECT_EQ(sparse.shape(), Shape(2, 10));
  EXPECT_TRUE(holds(sparse.column_indices(), {3}));
  EXPECT_TRUE(holds(sparse.values(), {7}));
}

TEST_F(GraphCsv, ReadsASplitFromNamesOrFromMasks) {
  for (const char* nodes : {"id,f,label,split\na,1,x,Test\nb,1,x,train\nc,1,x,\nd,1,x,val\n",
                            "id,f,label,train_mask,val_mask,test_mask\na,1,x,0,0,True\n"
                            "b,1,x,1,0,False\nc,1,x,0,0,False\nd,1,x,0,1,False\n"}) {
    const NodeDataset graph = read_nodes(nodes);
    EXPECT_EQ(dense(graph).shape(), Shape(4, 1));
    EXPECT_TRUE(holds(graph.train, {1}));
    EXPECT_TRUE(holds(graph.validation, {3}));
    EXPECT_TRUE(holds(graph.test, {0}));
  }
}

TEST_F(GraphCsv, RefusesASplitThatMakesNoSense) {
  EXPECT_TRUE(refuses_nodes("id,f,label,split\na,1,x,tset\n", {"n.csv:2:", "\"tset\""}));
  EXPECT_TRUE(refuses_nodes("id,f,label,is_train,is_test\na,1,x,1,1\n", {"two parts"}));
  EXPECT_TRUE(refuses_nodes("id,f,label,is_train\na,1,x,2\n", {"true, false, 1 or 0"}));
}

TEST_F(GraphCsv, KeepsEdgesAsGivenUnlessTheyAreUndirected) {
  constexpr std::string_view kRepeats = "from,to,weight\ncy,cy,1\nbob,ann,2\nbob,ann,2\n";
  EXPECT_TRUE(holds(read(kNodes, kRepeats).edge_index, {2, 1, 1, 2, 0, 0}));
  const NodeDataset undirected = read(kNodes, kRepeats, {.undirected = true});
  EXPECT_TRUE(holds(undirected.edge_index, {0, 1, 2, 1, 0, 2}));
  EXPECT_TRUE(holds(undirected.edge_weight, {2, 2, 1}));
}

TEST_F(GraphCsv, AnUndirectedEdgeCannotHaveTwoWeights) {
  EXPECT_TRUE(
      throws([&] { read(kNodes, "from,to,weight\nann,bob,1\nbob,ann,2\n", {.undirected = true}); },
             {"e.csv", "between \"ann\" and \"bob\" has two weights"}));
}

TEST_F(GraphCsv, EdgesNeedNoHeader) {
  EXPECT_TRUE(holds(read(kNodes, "ann,bob\ncy,ann\n").edge_index, {0, 2, 1, 0}));
  EXPECT_TRUE(holds(read(kNodes, "ann bob 0.5\ncy ann 2\n").edge_weight, {0.5, 2}));
  EXPECT_TRUE(refuses_edges("ann,bob,1,2\n", {"e.csv:1:", "found 4 fields"}));
}

TEST_F(GraphCsv, AHeaderThatCouldBeAnEdgeNeedsTheOption) {
  constexpr std::string_view kWords = "id,f,label\nfrom,1,x\nto,2,y\n";
  EXPECT_TRUE(throws([&] { read(kWords, "from,to\n"); }, {"e.csv:1:", "a header or an edge"}));
  EXPECT_TRUE(holds(read(kWords, "from,to\n", {.edge_csv = {.header = false}}).edge_index, {0, 1}));
}

TEST_F(GraphCsv, AnEdgeMayWriteAWholeIdAsPandasDoes) {
  EXPECT_TRUE(holds(read("id,f,label\n7,1,x\n007,1,x\n", "src,dst\n007,7.0\n").edge_index, {1, 0}));
}

TEST_F(GraphCsv, AGraphMayHaveNoEdges) {
  EXPECT_EQ(read_nodes(kNodes).edge_index.shape(), Shape(2, 0));
}

TEST_F(GraphCsv, AnUnknownNodeIsAnErrorUnlessSkipped) {
  constexpr std::string_view kStray = "source,target\nann,bob\nann,dee\n";
  EXPECT_TRUE(refuses_edges(kStray, {"e.csv:3:", "\"dee\" is not in", "skip_unknown_nodes"}));
  EXPECT_TRUE(holds(read(kNodes, kStray, {.skip_unknown_nodes = true}).edge_index, {0, 1}));
}

TEST_F(GraphCsv, NoColumnThatMayMatterIsDroppedUnasked) {
  constexpr std::string_view kTitled = "id,title,f,label\nann,Hi,1,x\n";
  constexpr std::string_view kScored = "source,target,score\nann,ann,3\n";
  EXPECT_TRUE(refuses_nodes(kTitled, {"n.csv:2:", "\"title\"", "ignored_columns"}));
  EXPECT_TRUE(refuses_edges(kScored, {"e.csv:2:", "\"score\" may hold weights"}));
  const NodeDataset graph = read(kTitled, kScored, {.ignored_columns = {"title", "score"}});
  EXPECT_TRUE(holds(dense(graph), {1}));
  EXPECT_FALSE(graph.edge_weight.defined());
}

TEST_F(GraphCsv, SaysWhichColumnItCannotPlace) {
  EXPECT_TRUE(refuses_nodes("id,f,kind\na,1,2\n", {"n.csv:1:", "label_column", "\"kind\""}));
  EXPECT_TRUE(refuses_nodes("paper,f,label\n1,1,2\n", {"id_column", "\"paper\""}));
  EXPECT_TRUE(refuses_nodes("id,f,label,class\na,1,2,3\n", {"\"label\" and \"class\""}));
  EXPECT_TRUE(refuses_nodes("id,label\na,1\n", {"no column of features"}));
  EXPECT_TRUE(refuses_nodes("a,1,x\nb,2,y\n", {"expected a header"}));
  EXPECT_TRUE(refuses_edges("payer,payee\nann,bob\n", {"e.csv:1:", "source_column"}));
  EXPECT_TRUE(throws([&] { read_nodes(kNodes, {.label_column = "id"}); }, {"two uses"}));
}

TEST_F(GraphCsv, NamesTheLineOfABadNode) {
  const std::string start = "id,f,label\na,1,Red\n";
  EXPECT_TRUE(refuses_nodes(start + "a,2,Red\n", {"n.csv:3:", "\"a\" is already on line 2"}));
  EXPECT_TRUE(refuses_nodes(start + ",2,Red\n", {"n.csv:3:", "no id"}));
  EXPECT_TRUE(refuses_nodes(start + "b,,Red\n", {"n.csv:3:", "\"f\", found an empty field"}));
  EXPECT_TRUE(refuses_nodes(start + "b,1e39,Red\n", {"n.csv:3:", "too large for float32"}));
  EXPECT_TRUE(refuses_nodes(start + "b,2,red\n", {"n.csv:3:", "spelled \"Red\" on line 2"}));
  EXPECT_TRUE(refuses_nodes(start + "b,2,0.37\n", {"n.csv:3:", "a whole number"}));
  EXPECT_TRUE(refuses_nodes(start + "Total,1,\n", {"n.csv:3:", "row of totals"}));
}

TEST_F(GraphCsv, RefusesEmptyFiles) {
  EXPECT_TRUE(refuses_nodes("", {"n.csv", "empty"}));
  EXPECT_TRUE(refuses_nodes("id,f,label\n", {"n.csv", "no nodes"}));
  EXPECT_TRUE(refuses_edges("", {"e.csv", "empty"}));
}

}  // namespace
}  // namespace reprise::test
