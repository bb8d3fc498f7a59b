// Byte-level byte-pair encoding (BPE), as in GPT-2.
#pragma once

#include <array>

#include "reprise/core/detail/regex.h"
#include "text/tokenizer_spec.h"

namespace reprise::detail {

/// The character by which a token spells each byte, so that none is blank or a control.
const std::array<std::string, 256>& byte_letters();

class BytePair {
 public:
  /// Both must outlive it.
  BytePair(const BytePairSpec& spec, const Vocabulary& vocabulary);

  std::string normalize(std::string_view text) const;
  void encode(std::string_view normalized, TokenIds& ids) const;
  /// Appends a token to a decoded text.
  void decode(std::string_view token, bool is_added, std::string& text) const;

 private:
  struct Merge {
    std::int32_t rank, id;
  };
  struct Scratch;

  void encode_characters(std::string_view text, Scratch& scratch, TokenIds& ids) const;
  void merge(std::string_view piece, Scratch& scratch, TokenIds& ids) const;

  const BytePairSpec& spec_;
  const Vocabulary& vocabulary_;
  std::array<std::int32_t, 256> id_of_byte_{};  // -1 for a byte that has no token, and is dropped.
  Vocabulary byte_of_letter_;
  std::unordered_map<std::uint64_t, Merge> merges_;  // By the ids of the pair.
  std::vector<Regex> splits_;
  Regex gpt2_split_;
};

}  // namespace reprise::detail
