#include <map>
#include <string>

#include "reprise/data/graph_dataset.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

class TuDataset : public testing::Test {
 protected:
  data::GraphDataset read() const {
    for (const auto& [part, text] : files) folder.write("Toy_" + part + ".txt", text);
    return data::read_tu_dataset(folder.path());
  }

  testing::AssertionResult refuses(const std::string& part, const std::string& text,
                                   std::initializer_list<std::string_view> message) {
    const auto whole = files;
    files[part] = text;
    const testing::AssertionResult result = throws([&] { read(); }, message);
    files = whole;
    return result;
  }

  TemporaryFolder folder;
  // The nodes of graphs 1 and 3 are interleaved, and graph 2 has none.
  std::map<std::string, std::string> files = {{"A", "1, 3\n4, 2\n3, 1\n5, 5\n"},
                                              {"graph_indicator", "1\n3\n1\n3\n3\n"},
                                              {"graph_labels", "1\n-1\n10\n"},
                                              {"node_labels", "2\n4\n2\n3\n2\n"}};
};

TEST_F(TuDataset, NumbersNodesWithinEachGraphAndClassesByValue) {
  const data::GraphDataset dataset = read();
  EXPECT_EQ(dataset.name, "Toy");
  EXPECT_EQ(dataset.class_names, std::vector<std::string>({"-1", "1", "10"}));
  ASSERT_EQ(dataset.graphs.size(), 3);
  EXPECT_EQ(dataset.graphs[0].label, 1);
  EXPECT_TRUE(holds(dataset.graphs[0].edge_index, {0, 1, 1, 0}));
  EXPECT_EQ(dataset.graphs[1].x.shape(), Shape({0, 3}));
  EXPECT_TRUE(holds(dataset.graphs[2].x, {0, 0, 1, 0, 1, 0, 1, 0, 0}));
  EXPECT_TRUE(holds(dataset.graphs[2].edge_index, {1, 0}));
  EXPECT_FALSE(dataset.graphs[2].edge_attr.defined());
}

TEST_F(TuDataset, PutsAttributesBeforeLabelsAndGivesBareNodesAOne) {
  files.erase("node_labels");
  files["edge_attributes"] = "0.5, 1.0\r\n1.5, 2.0\r\n2.5, 3.0\r\n3.5, 4.0";
  files["edge_labels"] = "0\n1\n1\n0\n";
  const data::LabeledGraph first = read().graphs[0];
  EXPECT_TRUE(holds(first.x, {1, 1}));
  EXPECT_TRUE(holds(first.edge_attr, {0.5, 1, 1, 0, 2.5, 3, 0, 1}));
}

TEST_F(TuDataset, KeepsARepeatedEdgeOnceWithTheSumOfItsFeatures) {
  files["A"] = "1, 3\n3, 1\n1, 1\n1, 3\n";
  files["edge_attributes"] = "1\n2\n4\n8\n";
  const data::LabeledGraph first = read().graphs[0];
  EXPECT_TRUE(holds(first.edge_index, {0, 1, 1, 0}));
  EXPECT_TRUE(holds(first.edge_attr, {9, 2}));
}

TEST_F(TuDataset, MakesEachColumnOfLabelsOneHot) {
  files["node_labels"] = "0, 6\n0, 5\n1, 5\n0, 5\n0, 7\n";
  EXPECT_TRUE(holds(read().graphs[0].x, {1, 0, 0, 1, 0, 0, 1, 1, 0, 0}));
}

TEST_F(TuDataset, NamesTheFileTheLineAndTheCause) {
  EXPECT_TRUE(refuses("A", "1, 3\n1, 2\n", {"Toy_A.txt:2", "joins graphs 1 and 3"}));
  EXPECT_TRUE(refuses("A", "1, 3\n0, 2\n", {"Toy_A.txt:2", "no node 0", "1 to 5"}));
  EXPECT_TRUE(refuses("A", "1, 3\n1, x\n", {"Toy_A.txt:2", "whole number"}));
  EXPECT_TRUE(refuses("A", "", {"Toy_A.txt", "no edges"}));
  EXPECT_TRUE(refuses("graph_indicator", "1\n4\n", {"indicator.txt:2", "no graph 4"}));
  EXPECT_TRUE(refuses("graph_indicator", "1\n1\n", {"indicator.txt", "cut short"}));
  EXPECT_TRUE(refuses("graph_labels", "0.5\n1\n1\n", {"graph_labels.txt:1", "whole number"}));
  EXPECT_TRUE(refuses("node_labels", "1\n2\n", {"node_labels.txt", "2 rows", "5 nodes"}));
  EXPECT_TRUE(refuses("node_labels", "0\n0\n0\n0\n999999999999\n", {"one-hot", "65536"}));
}

TEST_F(TuDataset, SaysWhatTheFolderLacksOrHasTwice) {
  EXPECT_TRUE(throws([&] { data::read_tu_dataset(folder.path()); }, {"NAME_A.txt"}));
  read();
  folder.write("Other_A.txt", "1, 1\n");
  EXPECT_TRUE(throws([&] { read(); }, {"several sets", "Other_A.txt", "Toy_A.txt"}));
  EXPECT_EQ(data::read_tu_dataset(folder / "Toy_A.txt").name, "Toy");
  EXPECT_TRUE(throws([&] { data::read_tu_dataset(folder / "Other_A.txt"); },
                     {"Other_graph_labels.txt", "not there"}));
}

TEST_F(TuDataset, ReadsMutag) {
  REPRISE_SKIP_WITHOUT_DATA("mutag");
  const data::GraphDataset dataset = data::read_tu_dataset(data_path("mutag"));
  std::int64_t nodes = 0, edges = 0;
  for (const data::LabeledGraph& graph : dataset.graphs) {
    nodes += graph.x.size(0);
    edges += graph.edge_index.size(1);
  }
  EXPECT_EQ(dataset.graphs.size(), 188);
  EXPECT_EQ(dataset.graphs[0].x.size(1), 7);
  EXPECT_EQ(nodes, 3371);
  EXPECT_EQ(edges, 7442);
}

}  // namespace
}  // namespace reprise::test
