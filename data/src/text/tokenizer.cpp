// WordPiece by greedy longest match, and its vocabulary: read from vocab.txt or counted from texts.
#include "reprise/data/tokenizer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "tables/strings.h"
#include "tables/text_buffer.h"
#include "text/words.h"

namespace reprise::data {
namespace {

using detail::excerpt;
using detail::fail;

constexpr std::int64_t kMaxTokens = std::int64_t{1} << 24;
constexpr std::ptrdiff_t kMaxWordCharacters = 100;
constexpr std::string_view kContinued = "##";
/// In a text these stand for themselves, if the vocabulary has them.
constexpr std::string_view kSpecialTokens[] = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
/// What a CSV writer makes of a quotation mark and of a comma. No text splits into these.
constexpr std::string_view kQuotedTokens[] = {R"("""")", R"(",")"};

bool has_capital(const std::string& token) {
  return !token.starts_with('[') && !token.starts_with('<') && detail::lower_case(token) != token;
}

std::optional<std::string_view> missing_token(const std::vector<std::string>& tokens) {
  for (const std::string_view needed : {"[UNK]", "[CLS]", "[SEP]"}) {
    if (std::ranges::find(tokens, needed) == tokens.end()) return needed;
  }
  return std::nullopt;
}

}  // namespace

class Tokenizer::Impl {
 public:
  Impl(std::vector<std::string> tokens, const TokenizerOptions& options)
      : tokens_(std::move(tokens)),
        lower_case_(options.lower_case.value_or(std::ranges::none_of(tokens_, has_capital))) {
    for (std::int32_t id = 0; const std::string_view token : tokens_) {
      if (token.starts_with(kContinued)) later_pieces_[token.substr(kContinued.size())] = id;
      longest_ = std::max(longest_, token.size());
      ids_[token] = id++;  // Of two equal tokens the later counts, as in Hugging Face's.
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  const std::vector<std::string>& tokens() const { return tokens_; }
  bool lower_case() const { return lower_case_; }

  std::optional<std::int32_t> id_of(std::string_view token) const {
    const auto found = ids_.find(token);
    return found != ids_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::vector<std::int32_t> encode(std::string_view text) const {
    std::vector<std::int32_t> ids{ids_.at("[CLS]")};
    while (!text.empty()) {
      const auto [position, special] = find_special(text);
      detail::for_each_word(text.substr(0, position), lower_case_,
                            [&](std::string_view word) { cut(word, ids); });
      if (!special.empty()) ids.push_back(ids_.at(special));
      text.remove_prefix(position + special.size());
    }
    ids.push_back(ids_.at("[SEP]"));
    return ids;
  }

 private:
  using Ids = std::unordered_map<std::string_view, std::int32_t>;

  /// The first special token and where it begins, or else none at the end.
  std::pair<std::size_t, std::string_view> find_special(std::string_view text) const {
    for (auto at = text.find('['); at != std::string_view::npos; at = text.find('[', at + 1)) {
      for (const std::string_view special : kSpecialTokens) {
        if (text.substr(at).starts_with(special) && ids_.contains(special)) return {at, special};
      }
    }
    return {text.size(), {}};
  }

  /// Appends the longest piece that begins `rest`, and returns its length: 0 if there is none.
  std::size_t take_piece(std::string_view rest, const Ids& pieces,
                         std::vector<std::int32_t>& ids) const {
    for (std::size_t length = std::min(rest.size(), longest_); length > 0; --length) {
      if (length < rest.size() && detail::is_continuation(rest[length])) continue;
      const auto found = pieces.find(rest.substr(0, length));
      if (found == pieces.end()) continue;
      ids.push_back(found->second);
      return length;
    }
    return 0;
  }

  void cut(std::string_view word, std::vector<std::int32_t>& ids) const {
    const std::size_t before = ids.size();
    bool is_known = std::ssize(word) - std::ranges::count_if(word, detail::is_continuation) <=
                    kMaxWordCharacters;
    for (const Ids* pieces = &ids_; is_known && !word.empty(); pieces = &later_pieces_) {
      const std::size_t length = take_piece(word, *pieces, ids);
      word.remove_prefix(length);
      is_known = length > 0;
    }
    if (is_known) return;
    ids.resize(before);
    ids.push_back(ids_.at("[UNK]"));
  }

  std::vector<std::string> tokens_;
  bool lower_case_;
  Ids ids_, later_pieces_;  // Views of `tokens_`; the second without their "##".
  std::size_t longest_ = 0;
};

Tokenizer::Tokenizer(std::vector<std::string> tokens, const TokenizerOptions& options) {
  if (std::ssize(tokens) > kMaxTokens) {
    fail("Tokenizer: there are {} tokens, but the limit is {}.", tokens.size(), kMaxTokens);
  }
  if (const auto missing = missing_token(tokens)) {
    fail("Tokenizer: the vocabulary has no token {}.", *missing);
  }
  impl_ = std::make_shared<const Impl>(std::move(tokens), options);
}

Tokenizer Tokenizer::read(const std::filesystem::path& path, const TokenizerOptions& options) {
  detail::TextBuffer input(path);
  std::vector<std::string> tokens;
  for (; const std::optional<std::string_view> line = input.peek_line(); input.skip_line()) {
    const auto refuse = [&](std::string_view cause) {
      detail::fail_at(input.name(), input.line(), "{}: {}", excerpt(*line), cause);
    };
    const std::string_view token = detail::trim(*line);
    if (!detail::is_text(token)) refuse("this is not UTF-8. Save the file as UTF-8.");
    if (std::ranges::any_of(token, detail::is_blank)) {
      refuse("a vocabulary has one token on each line, and nothing else.");
    }
    if (token.empty()) continue;
    if (input.line() != std::ssize(tokens) + 1) {
      detail::fail_at(input.name(), std::ssize(tokens) + 1,
                      "the line is blank, which shifts the id of every token below it. Remove it, "
                      "or write an unused token there.");
    }
    if (std::ranges::count(kQuotedTokens, token) > 0) {
      refuse("the file was saved as CSV, which puts quotes around tokens. Save it as plain text.");
    }
    if (std::ssize(tokens) == kMaxTokens) {
      refuse(fmt::format("the vocabulary has more than the limit of {} tokens.", kMaxTokens));
    }
    tokens.emplace_back(token);
  }
  if (const auto missing = missing_token(tokens)) {
    fail("{}: there is no line {}, so this is not a WordPiece vocabulary.", input.name(), *missing);
  }
  return Tokenizer(std::move(tokens), options);
}

Tokenizer Tokenizer::from_texts(std::span<const std::string> texts,
                                const VocabularyOptions& options) {
  std::vector<std::string> tokens{"[PAD]", "[UNK]", "[CLS]", "[SEP]"};
  if (options.max_size < std::ssize(tokens)) {
    fail("Tokenizer: max_size is {}, but the special tokens alone are {}.", options.max_size,
         tokens.size());
  }
  std::unordered_map<std::string, std::int64_t> counts;
  for (const std::string& text : texts) {
    detail::for_each_word(text, options.lower_case,
                          [&](std::string_view word) { ++counts[std::string(word)]; });
  }
  std::vector<std::pair<std::int64_t, std::string_view>> ranked;
  for (const auto& [word, count] : counts) {
    if (count >= options.min_count) ranked.emplace_back(-count, word);
  }
  std::ranges::sort(ranked);
  for (const auto& entry : ranked) {
    if (std::ssize(tokens) < options.max_size) tokens.emplace_back(entry.second);
  }
  return Tokenizer(std::move(tokens), {.lower_case = options.lower_case});
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text) const {
  return impl_->encode(text);
}

const std::vector<std::string>& Tokenizer::tokens() const { return impl_->tokens(); }

std::optional<std::int32_t> Tokenizer::id_of(std::string_view token) const {
  return impl_->id_of(token);
}

bool Tokenizer::lower_case() const { return impl_->lower_case(); }

}  // namespace reprise::data
