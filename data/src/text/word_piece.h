// WordPiece: each word is cut into the longest pieces that the vocabulary has.
#pragma once

#include <span>

#include "text/tokenizer_spec.h"

namespace reprise::detail {

class WordPiece {
 public:
  /// Both must outlive it.
  WordPiece(const WordPieceSpec& spec, const Vocabulary& vocabulary);

  std::string normalize(std::string_view text) const {
    return normalize_as_bert(text, spec_.casing);
  }
  void encode(std::string_view normalized, TokenIds& ids) const;
  /// Appends a token to a decoded text.
  void decode(std::string_view token, bool is_added, std::string& text) const;

 private:
  /// Appends the longest piece that begins `rest`, and returns its length: 0 if there is none.
  std::size_t take_piece(std::string_view rest, const Vocabulary& pieces, TokenIds& ids) const;
  void cut(std::string_view word, TokenIds& ids) const;

  const WordPieceSpec& spec_;
  const Vocabulary& first_pieces_;
  Vocabulary later_pieces_;  // Without their "##".
  std::size_t longest_ = 0;
  std::int32_t unknown_;
};

}  // namespace reprise::detail
