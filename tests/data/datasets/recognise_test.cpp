#include <gtest/gtest.h>

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

#include "reprise/data/node_dataset.h"
#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {
namespace {

using data::read_node_dataset;

class ReadNodeDataset : public testing::Test {
 protected:
  /// Each graph has one node, whose id tells the tests which was read.
  void write_csv(const std::string& nodes, const std::string& edges, const std::string& id) const {
    std::filesystem::create_directories((folder / nodes).parent_path());
    folder.write(nodes, "id,f,label\n" + id + ",1,x\n");
    folder.write(edges, "source,target\n");
  }

  void write_linqs(const std::string& name) const {
    folder.write(name + ".content", name + "\t1\tx\n");
    folder.write(name + ".cites", name + "\t" + name + "\n");
  }

  std::string id_in(const std::filesystem::path& path) const {
    return read_node_dataset(folder / path).node_ids.at(0);
  }

  testing::AssertionResult refuses(const std::filesystem::path& path,
                                   std::initializer_list<std::string_view> parts) const {
    return throws([&] { id_in(path); }, parts);
  }

  TemporaryFolder folder;
};

TEST_F(ReadNodeDataset, TakesAFolderOrOneOfItsFiles) {
  write_csv("données/Nodes.CSV", "données/Edges.CSV", "a");
  EXPECT_EQ(id_in("données"), "a");
  EXPECT_EQ(id_in("données/Edges.CSV"), "a");
  EXPECT_EQ(read_node_dataset(folder / "données/").name, "données");
}

TEST_F(ReadNodeDataset, LooksInTheRawFolder) {
  write_csv("raw/knowledge_nodes.tsv", "raw/knowledge_edges.tsv", "a");
  EXPECT_EQ(id_in("."), "a");
}

TEST_F(ReadNodeDataset, IgnoresStrayFiles) {
  write_linqs("toy");
  folder.write("node_notes.txt", "");
  folder.write("._toy.cites", "");
  EXPECT_EQ(id_in("."), "toy");
}

TEST_F(ReadNodeDataset, AFileChoosesAmongSeveralGraphs) {
  write_linqs("toy");
  write_csv("my_nodes.csv", "my_edges.csv", "a");
  EXPECT_TRUE(refuses(".", {"2 graphs", "\"toy.content\", \"my_nodes.csv\""}));
  EXPECT_EQ(id_in("toy.cites"), "toy");
  EXPECT_EQ(id_in("my_nodes.csv"), "a");
}

TEST_F(ReadNodeDataset, DoesNotChooseBetweenTwoNodeFiles) {
  write_csv("nodes.csv", "edges.csv", "a");
  write_csv("nodes.tsv", "edges.csv", "b");
  EXPECT_TRUE(refuses(".", {"\"nodes.csv\", \"nodes.tsv\""}));
  EXPECT_EQ(id_in("nodes.tsv"), "b");
}

TEST_F(ReadNodeDataset, SaysWhatItExpected) {
  EXPECT_TRUE(refuses("absent", {"absent", "No such file"}));
  EXPECT_TRUE(refuses(".", {"holds no graph", "ind.NAME.*", "NAME.cites", "nodes.csv"}));
  EXPECT_TRUE(refuses(folder.write("table.csv", ""), {"table.csv", "nodes.csv and edges.csv"}));
  folder.write("toy.content", "");
  EXPECT_TRUE(refuses(".", {"toy.content", "no file of edges"}));
}

}  // namespace
}  // namespace reprise::test
