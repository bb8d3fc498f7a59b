// What CsvReader detects: the encoding, the separator, a title, the header and the decimal mark.
#include <string>
#include <string_view>
#include <vector>

#include "data/tables/csv_fixture.h"

namespace reprise::test {
namespace {

using namespace std::string_view_literals;
using CsvLayout = CsvFixture;
using Numbers = std::vector<double>;

constexpr std::string_view kTable = "<name|x>(a|1)(b|2)";

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_F(CsvLayout, EveryLineEndGivesTheSameRows) {
  EXPECT_EQ(read("name,x\na,1\nb,2\n"), kTable);
  EXPECT_EQ(read("name,x\r\na,1\r\nb,2\r\n"), kTable);
  EXPECT_EQ(read("name,x\ra,1\rb,2\r"), kTable);
  EXPECT_EQ(read("name,x\r\na,1\nb,2"), kTable);
}

TEST_F(CsvLayout, DropsAByteOrderMark) { EXPECT_EQ(read("\uFEFF\"name\",x\na,1\nb,2\n"), kTable); }

TEST_F(CsvLayout, ReadsUtf16InBothByteOrdersByItsMarkOrTheOption) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(read(utf16(u"\uFEFFname\tx\r\né€😀\t1\r\n", big_endian)), "<name|x>(é€😀|1)");
    EXPECT_EQ(read(utf16(u"name,x\na,1\nb,2\n", big_endian),
                   {.encoding = big_endian ? "UTF-16BE" : "utf-16le"}),
              kTable);
  }
}

TEST_F(CsvLayout, ReadsTheEncodingThatItIsToldUnlessAMarkSaysOtherwise) {
  const data::CsvOptions windows{.encoding = "windows-1252"};
  EXPECT_EQ(read("name,x\ncaf\xE9 \x80,1\n", windows), "<name|x>(café €|1)");
  EXPECT_EQ(read("\uFEFFname,x\ncafé,1\n", windows), "<name|x>(café|1)");
  EXPECT_EQ(read("\xFF\xFE\0\0\x31\0\0\0"sv), "(1)");
  EXPECT_TRUE(
      refuses("name,x\na,1\n\x81,1\n", {"table.csv:3:", "\\x81", "not windows-1252"}, windows));
  EXPECT_TRUE(refuses("a", {"no encoding \"klingon\""}, {.encoding = "klingon"}));
}

TEST_F(CsvLayout, FindsAColumnWhicheverWayItsAccentIsStored) {
  EXPECT_EQ(open("x,de\u0301bit\n1,2\n").column("d\u00E9bit"), 1);
  EXPECT_EQ(open("x,d\u00E9bit\n1,2\n").column("de\u0301bit"), 1);
}

TEST_F(CsvLayout, JoinsUtf16PairsAcrossBlocks) {
  std::u16string wide = u"\uFEFF1,";
  std::string narrow = "(1|";
  for (int i = 0; i < 50000; ++i) {
    wide += u"😀";
    narrow += "😀";
  }
  EXPECT_EQ(read(utf16(wide, false)), narrow + ")");
}

TEST_F(CsvLayout, RefusesWhatIsNotText) {
  EXPECT_TRUE(refuses("name,x\ncaf\xE9,1\n", {"table.csv:2:", "\"caf\\xe9\"", "as UTF-8"}));
  EXPECT_TRUE(refuses("name,x\na\0,1\n"sv, {"table.csv:2:", "\"a\\x00\""}));
  EXPECT_TRUE(refuses("\xFF\xFE\x31\0\x32"sv, {"ends inside a UTF-16LE character"}));
  EXPECT_TRUE(refuses("\x1F\x8B\x08", {"cut short"}));
  EXPECT_TRUE(refuses("PK\x03\x04", {"workbook", "as CSV"}));
}

TEST_F(CsvLayout, DetectsTheSeparator) {
  EXPECT_EQ(read("name;x\na;1\nb;2\n"), kTable);
  EXPECT_EQ(read("name\tx\na\t1\nb\t2\n"), kTable);
  EXPECT_EQ(read("name|x\na|1\nb|2\n"), kTable);
}

TEST_F(CsvLayout, OtherSeparatorsMayStandInText) {
  EXPECT_EQ(read("name;x\nKent, Maine;1\nErie, Ohio;2\n"), "<name|x>(Kent, Maine|1)(Erie, Ohio|2)");
  EXPECT_EQ(read("x,tags\n1,a;b\n2,c;d\n"), "<x|tags>(1|a;b)(2|c;d)");
}

TEST_F(CsvLayout, TwoPossibleSeparatorsNeedTheOption) {
  constexpr std::string_view kText = "1,a;b\n2,c;d\n";
  EXPECT_TRUE(refuses(kText, {"table.csv:1:", "both \",\" and \";\"", "option separator"}));
  EXPECT_EQ(read(kText, {.separator = ','}), "(1|a;b)(2|c;d)");
}

TEST_F(CsvLayout, ObeysExcelsSeparatorLine) {
  EXPECT_EQ(read("sep=:\r\nname:x\r\na:1\r\nb:2\r\n"), kTable);
  EXPECT_TRUE(refuses("\"sep=;\"\nname;x\na;1\nb\n", {"table.csv:4:"}));
}

TEST_F(CsvLayout, ASpaceSeparatorStandsForRunsOfBlanks) {
  EXPECT_EQ(read("  name   x \n\"a\" \t 1\nb\t2\n", {.separator = ' '}), kTable);
}

TEST_F(CsvLayout, ATrailingSeparatorMakesNoColumn) {
  EXPECT_EQ(read("name,x,\na,1,\nb,2,\n"), kTable);
  EXPECT_EQ(read("name,x\na,1,\nb,2,\n"), kTable);
}

TEST_F(CsvLayout, WordsAboveNumbersAreAHeaderAndNumbersAreData) {
  EXPECT_EQ(read("x\n1\n2\n"), "<x>(1)(2)");
  EXPECT_EQ(read("a,1\nb,2\n"), "(a|1)(b|2)");
  EXPECT_EQ(read("a,1\n"), "(a|1)");
  EXPECT_EQ(read("NA,1\n3,2\n"), "(NA|1)(3|2)");
  EXPECT_EQ(read("id,0,1,2\n7,5,5,5\n"), "<id|0|1|2>(7|5|5|5)");
}

TEST_F(CsvLayout, ARowWhoseFieldComesAgainIsData) {
  EXPECT_EQ(read("fine,good\nsad,bad\nnice,good\n"), "(fine|good)(sad|bad)(nice|good)");
}

TEST_F(CsvLayout, AnUncertainHeaderNeedsAnOption) {
  constexpr std::string_view kWords = "text,label\nfine,good\n";
  EXPECT_TRUE(refuses(kWords, {"table.csv:1:", "header or data", "option header"}));
  EXPECT_EQ(read(kWords, {.header = true}), "<text|label>(fine|good)");
  EXPECT_EQ(read(kWords, {.header = false}), "(text|label)(fine|good)");
  EXPECT_EQ(read(kWords, {.known_columns = {"Label"}}), "<text|label>(fine|good)");

  EXPECT_TRUE(refuses("1x,2\n3,4\n", {"header or data"}));
  EXPECT_TRUE(refuses("0,1,2\n5,3,8\n", {"header or data"}));
  EXPECT_TRUE(refuses("land,2019,2020,2021\nPeru,5,3,8\n", {"header or data"}));
}

TEST_F(CsvLayout, PassesOverATitleAboveTheHeader) {
  EXPECT_EQ(read("Results\n\nname,x\na,1\nb,2\n"), kTable);
  EXPECT_EQ(read("Results,\n,\nname,x\na,1\nb,2\n"), kTable);
  EXPECT_EQ(read("By,Kim\nname,x,y\na,1,2\nb,3,4\n"), "<name|x|y>(a|1|2)(b|3|4)");
}

TEST_F(CsvLayout, AShortRowAboveDataIsNeverTakenForATitle) {
  constexpr std::string_view kText = "Results\na,1\nb,2\n";
  EXPECT_TRUE(refuses(kText, {"table.csv:1:", "\"Results\"", "skip_lines"}));
  EXPECT_EQ(read(kText, {.skip_lines = 1}), "(a|1)(b|2)");
  EXPECT_EQ(read("1,,3\n4,5,6\n7,8,9\n"), "(1||3)(4|5|6)(7|8|9)");
}

TEST_F(CsvLayout, ReadsDecimalCommas) {
  EXPECT_EQ(numbers("x;y\n1,5;-2\n1,234;1.234,5\n"), (Numbers{1.5, -2, 1.234, 1234.5}));
  EXPECT_EQ(numbers("1,5;2,5\n3,5;4,5\n"), (Numbers{1.5, 2.5, 3.5, 4.5}));
  EXPECT_EQ(numbers("x,y\n\"0,5\",\"1\u00A0234,5\"\n"), (Numbers{0.5, 1234.5}));
}

TEST_F(CsvLayout, AnAmbiguousNumberNeedsTheOption) {
  constexpr std::string_view kText = "x;y\n1,234;5\n";
  EXPECT_TRUE(throws([&] { numbers(kText); },
                     {"table.csv:2:", "could be 1234 or 1.234", "option decimal_mark"}));
  EXPECT_EQ(numbers(kText, {.decimal_mark = ','}), (Numbers{1.234, 5}));
  EXPECT_EQ(numbers(kText, {.decimal_mark = '.'}), (Numbers{1234, 5}));

  EXPECT_TRUE(throws([&] { numbers("x;y\n1.234;5\n"); }, {"could be 1.234 or 1234"}));
  EXPECT_TRUE(throws([&] { numbers("x;y\n1.234;0,5\n"); }, {"could be 1.234 or 1234"}));
  EXPECT_EQ(numbers("x;y\n1.234;0.5\n"), (Numbers{1.234, 0.5}));
  EXPECT_EQ(numbers("x,y\n1.234,5\n"), (Numbers{1.234, 5}));
}

TEST_F(CsvLayout, TheFirstDecimalMarkHoldsForTheWholeFile) {
  std::string text = "x;y\n";
  for (int row = 0; row < 100; ++row) text += "1;2\n";
  EXPECT_EQ(numbers(text + "0,5;1,250\n").back(), 1.25);
  EXPECT_TRUE(throws([&] { numbers(text + "0,5;0.5\n"); }, {"table.csv:102:", "one decimal mark"}));
}

TEST_F(CsvLayout, RefusesOptionsThatMakeNoSense) {
  EXPECT_TRUE(refuses("1", {"cannot be the separator"}, {.separator = '\n'}));
  EXPECT_TRUE(refuses("1", {"a point or a comma"}, {.decimal_mark = ';'}));
  EXPECT_TRUE(refuses("1", {"cannot be negative"}, {.skip_lines = -1}));
}

}  // namespace
}  // namespace reprise::test
