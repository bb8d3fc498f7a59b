// BERT's pre-tokenization, which splits text into words before WordPiece cuts them up.
#pragma once

#include <string>
#include <string_view>

namespace reprise::detail {

/// Splits text into words as BERT does, and gives them with one space after each.
///
/// Control, format and private-use characters and what is not UTF-8 are left out. White space ends
/// a word, and a punctuation mark or a CJK ideograph is a word of its own. With `lower_case`,
/// letters are decomposed, lose their accents and become small.
std::string split_words(std::string_view text, bool lower_case);

/// Calls `visit(word)` for each word of the text.
template <class Visit>
void for_each_word(std::string_view text, bool lower_case, const Visit& visit) {
  const std::string words = split_words(text, lower_case);
  for (std::string_view rest = words; !rest.empty();) {
    const std::size_t length = rest.find(' ');
    visit(rest.substr(0, length));
    rest.remove_prefix(length + 1);
  }
}

/// Whether a byte of UTF-8 continues a character.
constexpr bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) >> 6) == 2; }

}  // namespace reprise::detail
