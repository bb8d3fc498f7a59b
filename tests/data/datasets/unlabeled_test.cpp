// The readers of inputs that have no labels.
#include "reprise/data/graph_dataset.h"
#include "reprise/data/labeled_text.h"
#include "reprise/data/text_file.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(TextReader, KeepsIdsAndEmptyRows) {
  const TemporaryFolder folder;
  const auto rows_of = [&](const char* name, const char* text) {
    std::string all;
    data::TextReader reader(folder.write(name, text));
    while (const auto row = reader.next()) all += row->id + ":" + row->text + "|";
    return all;
  };
  EXPECT_EQ(rows_of("a.csv", "id,title,text\n007,Oil,\"up, again\"\n8,,\n"),
            "007:Oil up, again|8:|");
  EXPECT_EQ(rows_of("a.txt", "one, \"two\r\n\r\nthree"), "1:one, \"two|2:|3:three|");
}

TEST(ReadText, GivesUtf8WithPlainLineEnds) {
  const TemporaryFolder folder;
  const auto file = folder.write("a.txt", "caf\xE9\r\nb");
  EXPECT_EQ(data::read_text(file, {.encoding = "windows-1252"}), "caf\u00E9\nb");
  EXPECT_TRUE(throws([&] { data::read_text(file); }, {"a.txt", "encoding"}));
}

TEST(TuReader, GivesTheGraphsOfTheWholeSet) {
  REPRISE_SKIP_WITHOUT_DATA("mutag");
  const data::GraphDataset all = data::read_tu_dataset(data_path("mutag"));
  data::TuReader reader(data_path("mutag"), all.feature_names);
  for (const data::LabeledGraph& expected : all.graphs) {
    const data::UnlabeledGraph graph = reader.next().value_or(data::UnlabeledGraph());
    ASSERT_TRUE(same_bits(graph.x, expected.x));
    ASSERT_TRUE(same_bits(graph.edge_index, expected.edge_index));
  }
  EXPECT_FALSE(reader.next());
}

}  // namespace
}  // namespace reprise::test
