#include <cstddef>
#include <cstdint>
#include <locale>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/tables/csv_fixture.h"

namespace reprise::test {
namespace {

using data::CsvReader;
using Csv = CsvFixture;

TEST_F(Csv, QuotesHoldSeparatorsQuotesAndLineBreaks) {
  EXPECT_EQ(read("1,\"a,b\"\n2,\"say \"\"hi\"\"\"\n3,\"x\r\ny\"\n4,\"\"\n"),
            "(1|a,b)(2|say \"hi\")(3|x\ny)(4|)");
}

TEST_F(Csv, AQuoteInsideAPlainFieldIsText) { EXPECT_EQ(read("1,5\" disk\n"), "(1|5\" disk)"); }

TEST_F(Csv, QuotesCanBeTurnedOff) {
  EXPECT_EQ(read("1\t\"Hi\", she said\n2\t\"\n", {.quotes = false}), "(1|\"Hi\", she said)(2|\")");
}

TEST_F(Csv, PaddingGoesUnlessItIsQuoted) {
  EXPECT_EQ(read(" 1 ,\ta b \n2, \" c \" \n"), "(1|a b)(2| c )");
}

TEST_F(Csv, SkipsBlankRowsButCountsTheirLines) {
  CsvReader csv = open("\nx,y\n\n1,\"a\nb\"\n  \n,\n2,c\n\n");
  std::vector<std::int64_t> lines;
  while (csv.next()) lines.push_back(csv.line());
  EXPECT_EQ(lines, (std::vector<std::int64_t>{4, 8}));
  EXPECT_FALSE(csv.next());
}

TEST_F(Csv, AnEmptyFileHasNoRows) {
  for (const char* text : {"", "\n\n", "\uFEFF"}) {
    CsvReader csv = open(text);
    EXPECT_EQ(csv.columns(), 0);
    EXPECT_FALSE(csv.next());
  }
}

TEST_F(Csv, ARowMayCrossABlockAtAnyByte) {
  const std::string row = "12,\"a\"\"\r\nb\"\r\n";
  constexpr int kRows = 6000;
  std::string rows;
  for (int i = 0; i < kRows; ++i) rows += row;
  for (std::size_t shift = 0; shift < row.size(); ++shift) {
    CsvReader csv = open(std::string(shift, ' ') + rows);
    int count = 0;
    while (csv.next() && csv.line() == 2 * count + 1 && csv.integer(0) == 12 &&
           csv.text(1) == "a\"\nb") {
      ++count;
    }
    EXPECT_EQ(count, kRows) << "shifted by " << shift;
  }
}

TEST_F(Csv, ARowMayBeLongerThanABlock) {
  const std::string text(300000, 'x');
  EXPECT_EQ(read("1,\"" + text + "\"\n2,y\n"), "(1|" + text + ")(2|y)");
}

TEST_F(Csv, AnOpenQuoteCannotSwallowALargeFile) {
  EXPECT_TRUE(refuses("x,y\n1,\"" + std::string(std::size_t{17} << 20, 'a'),
                      {"table.csv:2:", "limit of 16 MiB", "quote"}, {.header = true}));
}

TEST_F(Csv, StrayQuotesNeverJoinRows) {
  EXPECT_TRUE(refuses("1,a\n2,\"b\n3,c\n4,d\"\n", {"table.csv:2:", "join 3 lines", "quotes"}));
  EXPECT_TRUE(
      refuses("\"b c;pos\nd 5\";neg\n", {"join 2 lines"}, {.separator = ';', .header = false}));
  EXPECT_EQ(read("1,a\n2,\"b\n3,c\"\n", {.line_breaks = true}), "(1|a)(2|b\n3,c)");
  EXPECT_EQ(read("1,\"Main St\nErie,PA\"\n"), "(1|Main St\nErie,PA)");
  EXPECT_EQ(read("pos,\"Good\nBut, slow\"\n", {.header = false}), "(pos|Good\nBut, slow)");
}

TEST_F(Csv, RefusesBrokenQuotes) {
  EXPECT_TRUE(refuses("1,a\n2,\"b\n3,c\n", {"table.csv:2:", "never closes"}));
  EXPECT_TRUE(refuses("1,\"say \"hi\"\"\n", {"table.csv:1:", "text follows a closing quote"}));
}

TEST_F(Csv, RefusesARowWithOtherFields) {
  EXPECT_TRUE(refuses("x,y\n1,2\n3\n", {"table.csv:3: expected 2 fields as on line 1, found 1"}));
  EXPECT_TRUE(refuses("x,y\n1,2\n3,4,5\n", {"table.csv:3:", "found 3: \"3,4,5\"", "Quote"}));
}

TEST_F(Csv, FindsColumnsWhateverTheirCase) {
  const CsvReader csv = open("Node ID,x,X\n1,2,3\n");
  EXPECT_EQ(csv.column("node_id"), 0);
  EXPECT_EQ(csv.column("X"), 2);
  EXPECT_EQ(csv.find_column("y"), std::nullopt);
  EXPECT_TRUE(throws([&] { csv.column("y"); }, {"table.csv:1:", "no column \"y\"", "\"Node ID\""}));
  EXPECT_TRUE(throws([&] { open("a,a\n1,2\n").column("a"); }, {"columns 1 and 2 are both"}));
  EXPECT_TRUE(throws([&] { open("1,2\n").column("a"); }, {"has no header"}));
}

TEST_F(Csv, ReadsNumbersInTheirUsualSpellings) {
  EXPECT_EQ(numbers("x\n7\n-0.1\n+2\n.5\n3.\n1E3\n\u22124\n\" 6 \"\n\"1,234.5\"\n"),
            (std::vector<double>{7, -0.1, 2, 0.5, 3, 1000, -4, 6, 1234.5}));
}

TEST_F(Csv, RefusesWhatIsNotAFiniteNumber) {
  for (const std::string field : {"", "NaN", "inf", "1e999", "12 kg", "0x10", "1-", "--1", "1 2"}) {
    EXPECT_TRUE(throws([&] { numbers("x,y\n1,2\n3," + field + "\n"); },
                       {"table.csv:3: expected a number in column \"y\"", field}));
  }
}

TEST_F(Csv, IntegersAreExactOrRefused) {
  CsvReader csv = open("9007199254740993,12.0,1.5,9223372036854775808,x\n");
  ASSERT_TRUE(csv.next());
  EXPECT_EQ(csv.integer(0), 9007199254740993);
  EXPECT_EQ(csv.integer(1), 12);
  EXPECT_TRUE(throws([&] { csv.integer(2); }, {"a whole number in column 3, found \"1.5\""}));
  EXPECT_TRUE(throws([&] { csv.integer(3); }, {"too large"}));
  EXPECT_TRUE(throws([&] { csv.integer(4); }, {"a whole number", "\"x\""}));
}

TEST_F(Csv, KnowsTheMarksForAGap) {
  CsvReader csv = open("0,nano,,NA,nan,#N/A,NULL\n");
  ASSERT_TRUE(csv.next());
  for (std::size_t i = 0; i < csv.columns(); ++i) EXPECT_EQ(csv.is_missing(i), i >= 2) << i;
}

TEST_F(Csv, TheLocaleChangesNoNumber) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale previous = std::locale::global({std::locale::classic(), new DecimalComma});
  EXPECT_EQ(numbers("0.1,2\n"), (std::vector<double>{0.1, 2}));
  std::locale::global(previous);
}

TEST_F(Csv, ACallersOwnErrorNamesTheLine) {
  CsvReader opened = open("x\n\n5\n");
  ASSERT_TRUE(opened.next());
  const CsvReader csv = std::move(opened);
  EXPECT_EQ(csv.text(0), "5");
  EXPECT_TRUE(throws([&] { csv.fail("too fast."); }, {"table.csv:3: too fast."}));
}

TEST_F(Csv, AFieldThatIsNotThereThrows) {
  CsvReader csv = open("x\n5\n");
  EXPECT_TRUE(throws([&] { csv.text(0); }, {"no current row"}));
  ASSERT_TRUE(csv.next());
  EXPECT_TRUE(throws([&] { csv.number(1); }, {"index 1 is out of range"}));
  ASSERT_FALSE(csv.next());
  EXPECT_TRUE(throws([&] { csv.text(0); }, {"no current row"}));
}

TEST_F(Csv, SaysWhyAFileCannotBeOpened) {
  EXPECT_TRUE(throws([&] { const CsvReader csv(folder / "no.csv"); }, {"no.csv", "No such file"}));
  EXPECT_TRUE(throws([&] { const CsvReader csv(folder.path()); }, {"found a folder"}));
}

}  // namespace
}  // namespace reprise::test
