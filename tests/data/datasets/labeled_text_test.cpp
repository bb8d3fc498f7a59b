#include "reprise/data/labeled_text.h"

#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using data::LabeledText;
using data::LabeledTextOptions;
using Strings = std::vector<std::string>;
using Labels = std::vector<std::int64_t>;

LabeledText read(std::string_view bytes, const LabeledTextOptions& options = {}) {
  const TemporaryFolder folder;
  return data::read_labeled_text(folder.write("news.csv", bytes), options);
}

testing::AssertionResult refuses(std::string_view bytes,
                                 std::initializer_list<std::string_view> parts,
                                 const LabeledTextOptions& options = {}) {
  return throws([&] { read(bytes, options); }, parts);
}

TEST(LabeledText, FindsTheColumnsInEveryUsualLayout) {
  for (const char* bytes :
       {"\"2\",\"Oil up\",\"a lot\"\n\"1\",\"Rain\",\"stops play\"\n\"2\",\"Bank\",\"fails\"\n",
        "Oil up a lot,1\nRain stops play,0\nBank fails,1\n",
        "Class Index,Title,Description\n2,Oil up,a lot\n1,Rain,stops play\n2,Bank,fails\n",
        ",text,label\n0,Oil up a lot,1.0\n1,Rain stops play,0.0\n2,Bank fails,01\n",
        "trade\tOil up a lot\nsport\tRain stops play\ntrade\tBank fails\n",
        "id;Was;Art\n7;Oil up a lot;10\n8;Rain stops play;9\n9;Bank fails;10\n"}) {
    const LabeledText news = read(bytes);
    EXPECT_EQ(news.texts, (Strings{"Oil up a lot", "Rain stops play", "Bank fails"})) << bytes;
    EXPECT_EQ(news.labels, (Labels{1, 0, 1})) << bytes;
  }
}

TEST(LabeledText, TakesColumnsByNameOrNumber) {
  const char* bytes = "a,b,stars,year\nx y,p q,5,2001\nz w,r s,3,2001\n";
  EXPECT_TRUE(refuses(bytes, {"news.csv:2:", "\"stars\", \"year\"", "label_column"}));
  EXPECT_TRUE(refuses(bytes, {"\"a\", \"b\"", "text_columns"}, {.label_column = "stars"}));
  EXPECT_TRUE(refuses(bytes, {"no column \"5\"", "\"stars\""}, {.label_column = "5"}));
  const LabeledText news = read(bytes, {.label_column = "Stars", .text_columns = {"2", "a"}});
  EXPECT_EQ(news.texts, (Strings{"p q x y", "r s z w"}));
  EXPECT_EQ(news.class_names, (Strings{"3", "5"}));
  EXPECT_EQ(news.label_column, "stars");
  EXPECT_EQ(news.text_columns, (Strings{"b", "a"}));
}

TEST(LabeledText, HoldsAFileToTheClassesOfAnother) {
  const LabeledTextOptions options{.class_names = {"c", "b", "a"}};
  EXPECT_EQ(read("label,text\na,x\nc,y\n", options).labels, (Labels{2, 0}));
  EXPECT_TRUE(refuses("label,text\na,x\nd,y\n", {"news.csv:3:", "\"d\"", "\"c\", \"b\""}, options));
}

TEST(LabeledText, HasOneClassForBothFormsOfAnAccent) {
  const char* bytes = "label,text\ncaf\u00E9,x\ncafe\u0301,y\nbar,z\n";
  EXPECT_EQ(read(bytes).class_names, (Strings{"bar", "caf\u00E9"}));
  EXPECT_EQ(read(bytes, {.class_names = {"cafe\u0301", "bar"}}).labels, (Labels{0, 0, 1}));
}

TEST(LabeledText, StrayQuotesJoinNoRowsOfATsv) {
  EXPECT_EQ(read("label\ttext\n0\t\"a b\r\n1\tc d\n\n0\t14\"\n").texts,
            (Strings{"\"a b", "c d", "14\""}));
  EXPECT_EQ(read("label\ttext\n0\t\"a\tb\nc d\"\n1\te\n").texts, (Strings{"a\tb\nc d", "e"}));
}

TEST(LabeledText, NamesTheLineOfADamagedRow) {
  const auto with = [](const char* row) { return std::string("label,text\n1,a b\n2,c d\n") + row; };
  EXPECT_TRUE(refuses(with(",e f\n"), {"news.csv:4:", "is empty"}));
  EXPECT_TRUE(refuses("label,text\nup,a b\nNA,c d\nup,e f\n", {"news.csv:3:", "marks a gap"}));
  EXPECT_TRUE(refuses(with("1,\n"), {"news.csv:4:", "no text"}));
  EXPECT_TRUE(refuses(with("one,e f\n"), {"news.csv:4:", "\"one\"", "whole number"}));
  EXPECT_TRUE(refuses(with("1.5,e f\n"), {"news.csv:4:", "\"1.5\"", "whole number"}));
  EXPECT_TRUE(refuses(with("label,text\n"), {"news.csv:4:", "repeats the header"}));
  EXPECT_TRUE(refuses(with("1,e, f\n"), {"news.csv:4:", "Quote a field"}));
  EXPECT_TRUE(refuses(with("1,\"e f\n"), {"news.csv:4:", "never closes"}));
  EXPECT_TRUE(refuses(with("1,caf\xe9\n"), {"news.csv:4:", "UTF-8"}));
  EXPECT_TRUE(refuses("label,text\nSport,a b\nsport,c d\n", {"news.csv:3:", "case", "line 2"}));
  EXPECT_TRUE(refuses("label,text\n", {"news.csv", "no rows"}));
}

TEST(LabeledText, DoesNotMakeAClassOfASlipOfTheHand) {
  for (const std::string slip : {"Sport.", "Sport\u00A0", "\uFF33\uFF50ort"}) {
    EXPECT_TRUE(refuses("label,text\nSport,a b\n" + slip + ",c d\n", {"news.csv:3:", "line 2"}));
  }
}

TEST(LabeledText, DoesNotMakeAClassOfARowOfTotals) {
  const std::string words = "label,text\nsport,a b\ntrade,c d\n";
  EXPECT_TRUE(refuses(words + "Total,2\n", {"news.csv:4:", "\"Total\"", "totals"}));
  EXPECT_TRUE(refuses("text,label\na b,1\nc d,2\nGrand total:,3\n", {"news.csv:4:", "totals"}));
  EXPECT_EQ(read(words + "trade,total\n").texts.back(), "total");
  EXPECT_EQ(read(words + "total,e f\ntotal,g h\n").class_names[1], "total");
  EXPECT_EQ(read(words + "total,e f\n", {.class_names = {"total", "sport", "trade"}}).labels,
            (Labels{1, 2, 0}));
}

TEST(LabeledText, DoesNotLoseARowWhoseClassIsAUsualNameOfAColumn) {
  const char* bytes = "review,a b\nnews,c d\nreview,e f\nnews,g h\nnews,i j\n";
  EXPECT_TRUE(refuses(bytes, {"news.csv:1:", "header or data"}));
  EXPECT_EQ(read(bytes, {.csv = {.header = false}}).labels, (Labels{1, 0, 1, 0, 0}));
}

TEST(LabeledText, DoesNotTakeADamagedFirstRowOrATitleForTheHeader) {
  EXPECT_TRUE(refuses("Oil is up,#REF!\nRain stops play,0\nBank fails,1\n",
                      {"news.csv:1:", "header or data"}));
  const char* titled = "My report,,\n1,a b,c d\n2,e f,g h\n";
  EXPECT_TRUE(refuses(titled, {"news.csv:1:", "skip_lines"}));
  EXPECT_EQ(read(titled, {.csv = {.skip_lines = 1}}).texts, (Strings{"a b c d", "e f g h"}));
}

TEST(LabeledText, ReadsTheCopiesOfAgNewsAndDbpedia) {
  REPRISE_SKIP_WITHOUT_DATA("ag_news");
  REPRISE_SKIP_WITHOUT_DATA("dbpedia");
  struct Copy {
    const char* file;
    std::size_t rows, classes;
    const char *first_class, *start;
    std::int64_t label;
  };
  for (const Copy& copy : {Copy{"ag_news/test.csv", 7600, 4, "1", "Fears for", 2},
                           {"ag_news/train_5000_text_label.csv", 5000, 4, "0", "BEA", 3},
                           {"ag_news/train_8000_label_content.csv", 8000, 4, "1", "Reuters", 0},
                           {"dbpedia/sample_5000.csv", 5000, 14, "1", "Mfumu", 9}}) {
    SCOPED_TRACE(copy.file);
    const LabeledText texts = data::read_labeled_text(data_path(copy.file));
    ASSERT_EQ(texts.texts.size(), copy.rows);
    ASSERT_EQ(texts.class_names.size(), copy.classes);
    EXPECT_EQ(texts.class_names[0], copy.first_class);
    EXPECT_TRUE(texts.texts[0].starts_with(copy.start));
    EXPECT_EQ(texts.labels[0], copy.label);
  }
}

}  // namespace
}  // namespace reprise::test
