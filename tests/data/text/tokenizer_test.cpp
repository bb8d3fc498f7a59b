#include "reprise/data/tokenizer.h"

#include <iterator>
#include <sstream>

#include "reprise/data/labeled_text.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using data::Tokenizer;
using Strings = std::vector<std::string>;

Tokenizer with_tokens(Strings tokens, const data::TokenizerOptions& options = {}) {
  tokens.insert(tokens.begin(), {"[PAD]", "[UNK]", "[CLS]", "[SEP]"});
  return Tokenizer(tokens, options);
}

/// Without the [CLS] and the [SEP], and joined by spaces.
std::string pieces(const Tokenizer& tokenizer, std::string_view text) {
  const std::vector<std::int32_t> ids = tokenizer.encode(text);
  std::string joined;
  for (std::size_t i = 1; i + 1 < ids.size(); ++i) {
    if (i > 1) joined += ' ';
    joined += tokenizer.tokens()[ids[i]];
  }
  return joined;
}

TEST(Tokenizer, TakesTheLongestPiecesOrElseGivesTheWordUp) {
  const Tokenizer tokenizer = with_tokens({"un", "unb", "##bel", "##el", "##ief", "a", "##a"});
  EXPECT_EQ(tokenizer.encode(""), std::vector({2, 3}));
  EXPECT_EQ(pieces(tokenizer, "unbelief unbelie el"), "unb ##el ##ief [UNK] [UNK]");
  EXPECT_EQ(tokenizer.encode(std::string(100, 'a')).size(), 102U);
  EXPECT_EQ(pieces(tokenizer, std::string(101, 'a')), "[UNK]");
}

TEST(Tokenizer, CountsCharactersAndNotBytes) {
  std::string word;
  for (int i = 0; i < 100; ++i) word += "ж";
  EXPECT_EQ(with_tokens({"ж", "##ж"}).encode(word).size(), 102U);
}

TEST(Tokenizer, SplitsAtSpacesPunctuationAndIdeographs) {
  const Tokenizer tokenizer =
      with_tokens({"a", "ab", "$", "—", "«", "日", "本", "かな", "##€", "^"});
  EXPECT_EQ(pieces(tokenizer, "a$a—a«a^"), "a $ a — a « a ^");
  EXPECT_EQ(pieces(tokenizer, "a\ta\r\na\u00a0a\u3000a\u2028a"), "a a a a a a");
  EXPECT_EQ(pieces(tokenizer, "a日本かな a€"), "a 日 本 かな a ##€");
}

TEST(Tokenizer, LeavesOutWhatCannotBeSeen) {
  using namespace std::string_view_literals;
  const Tokenizer tokenizer = with_tokens({"ab"});
  for (const std::string_view gap : {"\0"sv, "\v"sv, "\x7f"sv, "\u0085"sv, "\u00ad"sv, "\u200d"sv,
                                     "\ufffd"sv, "\ue000"sv, "\xe9"sv}) {
    EXPECT_EQ(pieces(tokenizer, std::string("a").append(gap).append("b")), "ab");
  }
}

TEST(Tokenizer, LowersCaseAndStripsAccentsOnlyForAnUncasedVocabulary) {
  const Strings small = {"cafe", "café", "istanbul", "σοφοσ", "straße", "\u1112\u1161\u11ab"};
  const Tokenizer uncased = with_tokens(small);
  EXPECT_TRUE(uncased.lower_case());
  EXPECT_EQ(pieces(uncased, "CAFÉ cafe\u0301 İstanbul ΣΟΦΌΣ STRAẞE"),
            "cafe cafe istanbul σοφοσ straße");
  EXPECT_EQ(pieces(uncased, "\ud55c"), small.back());
  EXPECT_EQ(pieces(with_tokens(small, {.lower_case = false}), "café Cafe"), "café [UNK]");
  EXPECT_EQ(pieces(with_tokens({"Café", "cafe"}), "Café cafe\u0301"), "Café [UNK]");
}

TEST(Tokenizer, KeepsTheSpecialTokensThatItHas) {
  const Tokenizer tokenizer = with_tokens({"a", "[", "]", "mask", "sep"});
  EXPECT_EQ(pieces(tokenizer, "a[SEP]a [MASK] [sep]"), "a [SEP] a [ mask ] [ sep ]");
}

TEST(Tokenizer, BuildsAVocabularyOfTheCommonestWords) {
  const Strings texts = {"The cat, the dog.", "A dog, the end"};
  EXPECT_EQ(Tokenizer::from_texts(texts).tokens(),
            (Strings{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", ",", "dog"}));
  const Tokenizer few = Tokenizer::from_texts(texts, {.max_size = 5, .min_count = 1});
  EXPECT_EQ(pieces(few, "THE dog"), "the [UNK]");
  EXPECT_EQ(few.id_of("the"), 4);
  EXPECT_EQ(few.id_of("dog"), std::nullopt);
}

TEST(Tokenizer, ReadsAVocabularyAsEditorsSaveIt) {
  const TemporaryFolder folder;
  const auto file = folder.write("vocab.txt", "\xEF\xBB\xBF[UNK]\r\n[CLS] \r\n[SEP]\r\n\"\r\n\r\n");
  EXPECT_EQ(Tokenizer::read(file).tokens(), (Strings{"[UNK]", "[CLS]", "[SEP]", "\""}));
}

TEST(Tokenizer, SaysWhatIsWrongWithAVocabulary) {
  const TemporaryFolder folder;
  const auto reading = [&](std::string_view bytes) {
    return [file = folder.write("vocab.txt", bytes)] { Tokenizer::read(file); };
  };
  EXPECT_TRUE(throws(reading("[UNK]\n\n[CLS]\n"), {"vocab.txt:2:", "blank"}));
  EXPECT_TRUE(throws(reading("[UNK]\nthe\t812\n"), {"vocab.txt:2:", "one token on each line"}));
  EXPECT_TRUE(throws(reading("[UNK]\ncaf\xe9\n"), {"vocab.txt:2:", "UTF-8"}));
  EXPECT_TRUE(throws(reading("[UNK]\n\",\"\n"), {"vocab.txt:2:", "saved as CSV"}));
  EXPECT_TRUE(throws(reading("[UNK]\n[SEP]\n"), {"vocab.txt", "no line [CLS]"}));
  EXPECT_TRUE(throws([] { Tokenizer({"a"}); }, {"no token [UNK]"}));
}

TEST(Tokenizer, GivesBertsIdsOnAgNews) {
  REPRISE_SKIP_WITHOUT_DATA("ag_news");
  REPRISE_SKIP_WITHOUT_DATA("bert_vocab");
  const Tokenizer tokenizer = Tokenizer::read(data_path("bert_vocab/bert-base-cased/vocab.txt"));
  std::istringstream expected(read_file(data_path("ag_news/test_token_ids_first200.txt")));
  std::size_t total = 0, compared = 0;
  for (const std::string& text : data::read_labeled_text(data_path("ag_news/test.csv")).texts) {
    const std::vector<std::int32_t> ids = tokenizer.encode(text);
    total += ids.size();
    std::string line;
    if (!std::getline(expected, line)) continue;
    std::istringstream numbers(line);
    EXPECT_EQ(ids, std::vector(std::istream_iterator<std::int32_t>(numbers), {})) << text;
    ++compared;
  }
  EXPECT_EQ(compared, 200U);
  EXPECT_EQ(total, 430'731U);
}

}  // namespace
}  // namespace reprise::test
