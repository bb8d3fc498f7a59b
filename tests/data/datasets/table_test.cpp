// Tables to tensors, and the files of the Open Graph Benchmark.
#include <zlib.h>

#include "reprise/data/data.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

class TableFiles : public testing::Test {
 protected:
  std::filesystem::path file(std::string_view text) const { return folder.write("t.csv", text); }

  void write_packed(const std::filesystem::path& name, const char* text) const {
    std::filesystem::create_directories((folder / name).parent_path());
    gzFile packed = gzopen((folder / name).c_str(), "wb");
    gzputs(packed, text);
    gzclose(packed);
  }

  const TemporaryFolder folder;
};

constexpr const char* kPeople =
    "id,age,city,zone,same,buys\n1,20,Oslo,10,0.1,yes\n2,,Bern,9.0,0.1,no\n3,40,,9,0.1,\n";

TEST_F(TableFiles, BecomeStandardisedNumbersAndColumnsOfCategories) {
  const data::Table table = data::read_table(
      file(kPeople), {.target = "buys", .ignored = {"id"}, .categorical = {"zone"}});
  EXPECT_EQ(
      table.encoding.feature_names(),
      (std::vector<std::string>{"age", "city=Bern", "city=Oslo", "zone=9", "zone=10", "same"}));
  EXPECT_TRUE(is_close(table.x, {-1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0}));
  EXPECT_TRUE(holds(table.y, {1, 0, data::kUnlabeled}));
  EXPECT_TRUE(holds(
      data::read_table(file(kPeople), {.target = "id", .features = {"age"}, .standardize = false})
          .x,
      {20, 30, 40}));
}

TEST_F(TableFiles, HaveOneSpellingOfACategoryUnlessTheColumnIsListed) {
  const auto path = file("city,grade\nOslo,A\nOSLO,a\n");
  EXPECT_TRUE(throws([&] { data::read_table(path); }, {"t.csv:3", "OSLO", "categorical"}));
  EXPECT_TRUE(holds(data::read_table(path, {.categorical = {"city"}}).x, {0, 1, 1, 0, 1, 0, 0, 1}));
}

TEST_F(TableFiles, AreEncodedAsTheModelsTrainingFileWas) {
  const data::Table train =
      data::read_table(file(kPeople), {.target = "buys", .features = {"age", "city"}});
  save_tensors({{"w", train.x}}, folder / "model.pt", train.encoding.metadata());
  const auto encoding = data::TableEncoding::load(folder / "model.pt");
  const data::Table test = data::read_table(file("City;Age\r\nOslo;52,5\r\n"), encoding);
  EXPECT_TRUE(holds(test.x, {2.25, 0, 1}));
  EXPECT_FALSE(test.y.defined());
  EXPECT_TRUE(throws([&] { data::read_table(file("age,city\n1,Rome\n"), encoding); },
                     {"t.csv:2", "Rome", "ignore_unknown"}));
  EXPECT_TRUE(
      holds(data::read_table(file("age,city\n30,Rome\n"), encoding, {.ignore_unknown = true}).x,
            {0, 0, 0}));
}

TEST_F(TableFiles, NameAColumnThatCouldBeReadInTwoWays) {
  EXPECT_TRUE(
      throws([&] { data::read_table(file("a,b\n1,2\n3,x\n")); }, {"t.csv:3", "categorical"}));
  EXPECT_TRUE(throws([&] { data::read_table(file("a,b\n1,none yet\n3,4\n5,6\n")); },
                     {"mostly numbers", "none yet"}));
  EXPECT_TRUE(throws([&] { data::read_table(file("a,b\n1,2\n3,\n"), {.target = "b"}); },
                     {"t.csv:3", "missing"}));
  std::string names = "name,b\n";
  for (int i = 0; i < 1001; ++i) names += "n" + std::to_string(i) + ",1\n";
  EXPECT_TRUE(throws([&] { data::read_table(file(names)); }, {"over 1000", "ignored"}));
}

TEST_F(TableFiles, OfTheOpenGraphBenchmarkAreReadPacked) {
  write_packed("ogbn_tiny/raw/num-node-list.csv.gz", "3\n");
  write_packed("ogbn_tiny/raw/node-feat.csv.gz", "0.5,1\n2,3\n4,-5e-1\n");
  write_packed("ogbn_tiny/raw/node-label.csv.gz", "2\nnan\n0\n");
  write_packed("ogbn_tiny/raw/edge.csv.gz", "0,1\n2,1\n");
  write_packed("ogbn_tiny/split/time/train.csv.gz", "2\n0\n");
  write_packed("ogbn_tiny/split/time/valid.csv.gz", "1\n");
  write_packed("ogbn_tiny/split/time/test.csv.gz", "");
  for (const char* path : {"ogbn_tiny", "ogbn_tiny/raw"}) {
    const data::NodeDataset graph = data::read_node_dataset(folder / path);
    EXPECT_EQ(graph.name, "ogbn_tiny");
    EXPECT_TRUE(holds(std::get<Tensor>(graph.features), {0.5, 1, 2, 3, 4, -0.5}));
    EXPECT_TRUE(holds(graph.labels, {2, data::kUnlabeled, 0}));
    EXPECT_TRUE(holds(graph.edge_index, {0, 2, 1, 1}));
    EXPECT_TRUE(holds(graph.train, {0, 2}));
    EXPECT_EQ(graph.class_names.size(), 3U);
  }
  EXPECT_EQ(data::read_ogb(folder / "ogbn_tiny", {.undirected = true}).edge_index.size(1), 4);
  write_packed("ogbn_tiny/raw/edge.csv.gz", "0,1\n2,3\n");
  EXPECT_TRUE(throws([&] { data::read_ogb(folder / "ogbn_tiny"); }, {"edge.csv.gz:2", "below 3"}));
}

}  // namespace
}  // namespace reprise::test
