// WordPiece tokenization, as in BERT.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::data {

struct TokenizerOptions {
  /// Lowers the text's case and strips its accents, as BERT's uncased models do. Left out, the
  /// tokenizer does so if no token has a capital letter.
  std::optional<bool> lower_case = std::nullopt;
};

struct VocabularyOptions {
  bool lower_case = true;
  std::int64_t max_size = 30'000;  ///< Counts the special tokens. The commonest words stay.
  std::int64_t min_count = 2;      ///< Rarer words become [UNK], so that [UNK] is learned too.
};

/// BERT's WordPiece tokenizer, with the ids of Hugging Face's. Text is split at white space and
/// around punctuation and CJK ideographs, and each word is cut into the longest pieces that the
/// vocabulary has. Copies share the vocabulary, and any number of threads may use one.
class Tokenizer {
 public:
  /// A token's id is its position. [UNK], [CLS] and [SEP] must be among the tokens.
  explicit Tokenizer(std::vector<std::string> tokens, const TokenizerOptions& options = {});
  /// From a vocab.txt, which has one token on each line.
  static Tokenizer read(const std::filesystem::path& path, const TokenizerOptions& options = {});
  /// Builds a vocabulary of the texts' whole words, which come after [PAD], [UNK], [CLS] and [SEP].
  static Tokenizer from_texts(std::span<const std::string> texts,
                              const VocabularyOptions& options = {});

  /// [CLS], the pieces of the text, and [SEP]. Bytes that are not UTF-8 are left out.
  std::vector<std::int32_t> encode(std::string_view text) const;

  const std::vector<std::string>& tokens() const;
  std::int64_t size() const { return std::ssize(tokens()); }
  std::optional<std::int32_t> id_of(std::string_view token) const;
  bool lower_case() const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace reprise::data
