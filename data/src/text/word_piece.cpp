// WordPiece by greedy longest match.
#include "text/word_piece.h"

#include <algorithm>

#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {

WordPiece::WordPiece(const WordPieceSpec& spec, const Vocabulary& vocabulary)
    : spec_(spec), first_pieces_(vocabulary) {
  if (!vocabulary.contains(spec.unknown)) fail("the vocabulary lacks {}.", excerpt(spec.unknown));
  unknown_ = vocabulary.at(spec.unknown);
  for (const auto& [token, id] : vocabulary) {
    if (token.starts_with(spec.continued)) later_pieces_[token.substr(spec.continued.size())] = id;
    longest_ = std::max(longest_, token.size());
  }
}

void WordPiece::encode(std::string_view normalized, TokenIds& ids) const {
  for (std::string_view word; !(word = take_word(normalized)).empty();) cut(word, ids);
}

void WordPiece::decode(std::string_view token, bool /*is_added*/, std::string& text) const {
  constexpr std::string_view kWithoutSpace[] = {".",  "?",  "!",   ",",  "n't",
                                                "'m", "'s", "'ve", "'re"};
  const auto begins_it = [token](std::string_view start) { return token.starts_with(start); };
  if (!text.empty() && token.starts_with(spec_.continued)) {
    token.remove_prefix(spec_.continued.size());
  } else if (!text.empty() && std::ranges::none_of(kWithoutSpace, begins_it)) {
    text += ' ';
  }
  text += token;
}

std::size_t WordPiece::take_piece(std::string_view rest, const Vocabulary& pieces,
                                  TokenIds& ids) const {
  for (std::size_t length = std::min(rest.size(), longest_); length > 0; --length) {
    if (length < rest.size() && is_continuation(rest[length])) continue;
    const auto found = pieces.find(rest.substr(0, length));
    if (found == pieces.end()) continue;
    ids.push_back(found->second);
    return length;
  }
  return 0;
}

void WordPiece::cut(std::string_view word, TokenIds& ids) const {
  const std::size_t before = ids.size();
  bool is_known =
      std::ssize(word) - std::ranges::count_if(word, is_continuation) <= spec_.max_word_characters;
  for (const Vocabulary* pieces = &first_pieces_; is_known && !word.empty();
       pieces = &later_pieces_) {
    const std::size_t length = take_piece(word, *pieces, ids);
    word.remove_prefix(length);
    is_known = length > 0;
  }
  if (is_known) return;
  ids.resize(before);
  ids.push_back(unknown_);
}

}  // namespace reprise::detail
