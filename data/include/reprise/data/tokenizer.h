// Tokenization: WordPiece as in BERT, and byte-level BPE as in GPT-2.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/core/tensor.h"
#include "reprise/kernels/fields.h"

namespace reprise::detail {
struct TokenizerSpec;
}  // namespace reprise::detail

namespace reprise::data {

struct TokenizerOptions {
  /// For WordPiece: lowers the text's case and strips its accents, as BERT's uncased models do.
  /// Left out, it is what the files say, or else true if no token has a capital letter.
  std::optional<bool> lower_case = std::nullopt;
};

struct VocabularyOptions {
  bool lower_case = true;
  std::int64_t max_size = 30'000;  ///< Counts the special tokens. The commonest words stay.
  std::int64_t min_count = 2;      ///< Rarer words become [UNK], so that [UNK] is learned too.
};

struct EncodeOptions {
  /// The most ids. A longer text loses its end, and keeps its special tokens.
  std::optional<std::int64_t> max_length = std::nullopt;
  /// Puts around the text what the model expects there, such as [CLS] and [SEP].
  bool add_special_tokens = true;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

/// Texts that are padded at their ends to the length of the longest.
struct TokenBatch {
  Tensor ids;      ///< int32 [texts, length]. Padding is the tokenizer's token for it, or else 0.
  Tensor padding;  ///< bool [texts, length], true at padding: attention's `key_padding_mask`.
  REPRISE_FIELDS(ids, padding)
};

/// A tokenizer with the ids of Hugging Face's. Copies share the vocabulary, and any number of
/// threads may use one.
class Tokenizer {
 public:
  /// WordPiece. A token's id is its position. [UNK], [CLS] and [SEP] must be among the tokens.
  explicit Tokenizer(std::vector<std::string> tokens, const TokenizerOptions& options = {});
  /// From a tokenizer.json, a vocab.txt with one token on each line, or a model's folder. It
  /// refuses a kind or a setting that it lacks.
  static Tokenizer read(const std::filesystem::path& path, const TokenizerOptions& options = {});
  /// From the contents of a tokenizer.json.
  static Tokenizer from_json(std::string_view json);
  /// Builds a vocabulary of the texts' whole words, which come after [PAD], [UNK], [CLS] and [SEP].
  static Tokenizer from_texts(std::span<const std::string> texts,
                              const VocabularyOptions& options = {});
  /// A token for each byte, whose id is that byte.
  static Tokenizer bytes();

  /// WordPiece leaves out bytes that are not UTF-8, and BPE keeps them.
  std::vector<std::int32_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Encodes on all threads.
  TokenBatch encode_batch(std::span<const std::string> texts,
                          const EncodeOptions& options = {}) const;
  /// BPE gives the very bytes that were encoded, so a few tokens may end within a character.
  std::string decode(std::span<const std::int32_t> ids, const DecodeOptions& options = {}) const;

  /// The contents of a tokenizer.json, as for a model's `Metadata`.
  std::string to_json() const;

  const std::vector<std::string>& tokens() const;
  std::int64_t size() const { return std::ssize(tokens()); }
  std::optional<std::int32_t> id_of(std::string_view token) const;
  bool lower_case() const;

 private:
  class Impl;

  Tokenizer() = default;
  static Tokenizer from_spec(detail::TokenizerSpec spec, const std::string& name);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace reprise::data
