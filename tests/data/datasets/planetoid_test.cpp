#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "data/datasets/pickle_writer.h"
#include "data/datasets/python3_pickles.h"
#include "reprise/data/node_dataset.h"
#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {
namespace {

using data::kUnlabeled;
using data::NodeDataset;
using pickle::array;
using pickle::csr;
using pickle::file;

/// Nodes 0 to 2 are in allx, and 5 and 3 in tx. Node 4 has no row, like 15 of CiteSeer's.
class Planetoid : public testing::Test {
 protected:
  Planetoid() {
    write("x", file(csr(1, 2, {0, 1}, {0}, {1})));
    write("y", file(array<int>({1, 2}, {0, 1})));
    write("allx", file(csr(3, 2, {0, 1, 2, 4}, {0, 1, 0, 1}, {1, 2, 3, 4})));
    write("ally", file(array<int>({3, 2}, {0, 1, 1, 0, 0, 0})));
    write("tx", file(csr(2, 2, {0, 1, 2}, {0, 1}, {5, 6})));
    write("ty", file(array<int>({2, 2}, {1, 0, 0, 1})));
    write("test.index", "5\n3\n");
    write("graph", file(pickle::graph({{0, {5, 1, 1}}, {1, {0}}, {4, {4}}})));
  }

  std::filesystem::path write(const std::string& part, std::string_view bytes) const {
    return folder.write("ind.toy." + part, bytes);
  }

  NodeDataset read() const { return data::read_planetoid(folder.path(), "toy"); }

  /// Whether the set is refused with these bytes in place of one file, and the error names it.
  testing::AssertionResult refuses(const std::string& part, std::string_view bytes,
                                   std::string_view cause) const {
    const std::string intact = read_file(folder / ("ind.toy." + part));
    write(part, bytes);
    const auto result = throws([&] { read(); }, {"ind.toy." + part, cause});
    write(part, intact);
    return result;
  }

  static testing::AssertionResult has_the_features(const NodeDataset& graph) {
    return holds(std::get<Tensor>(graph.features), {1, 0, 0, 2, 3, 4, 0, 6, 0, 0, 5, 0});
  }

  TemporaryFolder folder;
};

TEST_F(Planetoid, TestRowsGoToTheNodesThatTheIndexNames) {
  const NodeDataset graph = read();
  EXPECT_EQ(graph.name, "toy");
  EXPECT_TRUE(has_the_features(graph));
  EXPECT_TRUE(holds(graph.labels, {1, 0, kUnlabeled, 1, kUnlabeled, 0}));
  EXPECT_EQ(graph.class_names, (std::vector<std::string>{"0", "1"}));
  EXPECT_EQ(graph.node_ids.back(), "5");
}

TEST_F(Planetoid, ANodeWithoutARowIsInNoSplit) {
  const NodeDataset graph = read();
  EXPECT_TRUE(holds(graph.train, {0}));
  EXPECT_TRUE(holds(graph.validation, {1, 2}));
  EXPECT_TRUE(holds(graph.test, {3, 5}));
}

TEST_F(Planetoid, EdgesGetBothDirectionsOnceWithoutSelfLoops) {
  EXPECT_TRUE(holds(read().edge_index, {0, 0, 1, 5, 1, 5, 0, 0}));
}

TEST_F(Planetoid, IsRecognisedByItsFolderOrAFile) {
  EXPECT_TRUE(has_the_features(data::read_node_dataset(folder.path())));
  EXPECT_TRUE(has_the_features(data::read_node_dataset(folder / "ind.toy.test.index")));
}

TEST_F(Planetoid, ReadsFilesSavedAgainByPython3) {
  for (const std::string_view bytes :
       {python3::kProtocol2, python3::kColumnMajor, python3::kSparse, python3::kProtocol5}) {
    write("allx", bytes);
    EXPECT_TRUE(has_the_features(read()));
  }
  write("graph", python3::kGraph);
  EXPECT_TRUE(holds(read().edge_index, {0, 0, 1, 5, 1, 5, 0, 0}));
}

TEST_F(Planetoid, ExecutesNothing) {
  const std::filesystem::path made = folder / "made";
  const std::string mkdir = pickle::call("os", "mkdir", pickle::text(made.string()));
  EXPECT_TRUE(refuses("x", file(mkdir), "found an object made by \"mkdir\""));
  EXPECT_FALSE(std::filesystem::exists(made));
}

TEST_F(Planetoid, NamesAMissingFile) {
  std::filesystem::remove(folder / "ind.toy.ty");
  EXPECT_TRUE(throws([&] { read(); }, {"ind.toy.ty", "No such file"}));
}

TEST_F(Planetoid, RefusesWhatIsNotAPickle) {
  EXPECT_TRUE(refuses("x", "<!DOCTYPE html>", "a pickle of protocol 2 to 5, found \"<!DOCTYPE"));
  EXPECT_TRUE(refuses("x", "", "an empty file"));
  EXPECT_TRUE(refuses("x", "\x80\x06N.", "protocol 6"));
  EXPECT_TRUE(refuses("x", file("\xFF"), "byte 2: opcode 0xff"));
  EXPECT_TRUE(refuses("x", file("h\x07"), "never stored"));
  EXPECT_TRUE(refuses("x", file("N(\x85"), "a value is missing"));
}

TEST_F(Planetoid, RefusesAPickleCutAtAnyByte) {
  for (std::size_t size = 1; size < python3::kSparse.size(); ++size) {
    ASSERT_TRUE(refuses("allx", python3::kSparse.substr(0, size), "cut short")) << size;
  }
}

TEST_F(Planetoid, AChangedByteGivesAResultOrAnError) {
  std::size_t errors = 0;
  for (std::size_t i = 0; i < python3::kSparse.size(); ++i) {
    std::string bytes(python3::kSparse);
    bytes[i] = static_cast<char>(bytes[i] ^ 1 << i % 8);
    write("allx", bytes);
    try {
      EXPECT_EQ(read().labels.numel(), 6);
    } catch (const Error&) {
      ++errors;
    }
  }
  EXPECT_GT(errors, 0);
}

TEST_F(Planetoid, DeepNestingAndCyclesAreHarmless) {
  EXPECT_TRUE(refuses("x", file("N" + std::string(300000, '\x85')), "expected a NumPy array"));
  EXPECT_TRUE(refuses("graph", file("}q\x01K\x01h\x01s"), "list of neighbours"));
}

TEST_F(Planetoid, ChecksClaimedSizesBeforeTakingMemory) {
  constexpr int kHuge = std::numeric_limits<int>::max();
  EXPECT_TRUE(refuses("x", file("T\xFF\xFF\xFF\x7F"), "cut short"));
  EXPECT_TRUE(refuses("x", file(csr(kHuge, 2, {0, 1}, {0}, {1})), "claims 2147483647 rows"));
  EXPECT_TRUE(refuses("x", file(csr(1, kHuge, {0, 1}, {0}, {1})), "1 to 16777216 columns"));
  EXPECT_TRUE(refuses("y", file(array<int>({kHuge, 2}, {0, 1})), "holds 2 elements"));
  EXPECT_TRUE(refuses("test.index", "3\n99999999999\n", ":2: expected a test node from 3"));
}

TEST_F(Planetoid, OneListCannotStandForManyEdges) {
  std::string items = pickle::integer(0) + "]q\x01(";
  for (int i = 0; i < 100; ++i) items += pickle::integer(1);
  items += "e";
  for (int i = 0; i < 100; ++i) items += pickle::integer(0) + "h\x01";
  EXPECT_TRUE(refuses("graph", file("}(" + items + "u"), "more edges than the file has bytes"));
}

TEST_F(Planetoid, RefusesADamagedMatrix) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(refuses("x", file(csr(1, 2, {0, 1}, {2}, {1})), "entry in column 2"));
  EXPECT_TRUE(refuses("tx", file(csr(2, 2, {0, 9, 1}, {0}, {1})), "out of order at row 0"));
  EXPECT_TRUE(refuses("x", file(csr(1, 2, {0, 1}, {1}, {kNan})), "element [0, 1] is nan"));
  EXPECT_TRUE(refuses("y", file(array<int>({1, 2}, {1, 1})), "row 0 is not one-hot"));
  EXPECT_TRUE(refuses("y", file(array<int>({2}, {0, 1})), "rank 1"));
}

TEST_F(Planetoid, RefusesFilesThatDisagree) {
  EXPECT_TRUE(refuses("tx", file(csr(2, 3, {0, 0, 0}, {}, {})), "3 columns, but 2"));
  EXPECT_TRUE(refuses("ty", file(array<int>({1, 2}, {0, 1})), "1 rows, but 2"));
  EXPECT_TRUE(refuses("y", file(array<int>({1, 1}, {1})), "1 classes, but 2"));
  EXPECT_TRUE(refuses("test.index", "3\n", "1 nodes, but 2 rows"));
  EXPECT_TRUE(refuses("test.index", "3\n3\n", ":2: node 3 is listed twice"));
  EXPECT_TRUE(refuses("test.index", "2\n3\n", ":1: expected a test node from 3"));
  EXPECT_TRUE(refuses("graph", file(pickle::graph({{0, {6}}})), "node 6 is out of range"));
}

TEST_F(Planetoid, ReadsTheRealCora) {
  REPRISE_SKIP_WITHOUT_DATA("cora/planetoid");
  const NodeDataset cora = data::read_node_dataset(data_path("cora/planetoid"));
  const auto& features = std::get<SparseMatrix>(cora.features);
  EXPECT_EQ(features.shape(), Shape(2708, 1433));
  EXPECT_EQ(features.nnz(), 49216);
  EXPECT_EQ(cora.edge_index.shape(), Shape(2, 10556));
  EXPECT_EQ(cora.train.numel(), 140);
  EXPECT_EQ(cora.validation.numel(), 500);
  EXPECT_EQ(cora.test.numel(), 1000);

  // Any slip in the order of the test rows would part papers from their neighbours' classes.
  const auto labels = cora.labels.to_vector<std::int64_t>();
  const auto ends = cora.edge_index.to_vector<std::int64_t>();
  const std::size_t edges = ends.size() / 2;
  int within_a_class = 0;
  for (std::size_t i = 0; i < edges; ++i) {
    within_a_class += labels[ends[i]] == labels[ends[edges + i]] ? 1 : 0;
  }
  EXPECT_EQ(within_a_class, 8550);
}

}  // namespace
}  // namespace reprise::test
