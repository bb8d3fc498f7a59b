// BERT's normalisation of a text, and its splitting into the words that WordPiece cuts up.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise::detail {

struct Casing {
  bool lowers = false;
  bool strips_accents = false;
};

/// Leaves out control, format and private-use characters and what is not UTF-8. Any white space
/// becomes a space, and a CJK ideograph gets one on each side.
std::string normalize_as_bert(std::string_view text, Casing casing);

/// Takes the first word off a normalised text. It is empty at the end. A punctuation mark is a word
/// of its own.
std::string_view take_word(std::string_view& text);

/// The bytes of the character that begins `text`, or 0 if that is not UTF-8.
std::size_t character_length(std::string_view text);

/// Without the white space of any script at that end.
std::string_view strip_left(std::string_view text);
std::string_view strip_right(std::string_view text);

/// Whether a byte of UTF-8 continues a character.
constexpr bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) >> 6) == 2; }

}  // namespace reprise::detail
