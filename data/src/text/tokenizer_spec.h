// What defines a tokenizer, as plain data, and the files that hold it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "text/words.h"

namespace reprise::detail {

inline constexpr std::int64_t kMaxTokens = std::int64_t{1} << 24;

using TokenIds = std::vector<std::int32_t>;
using Vocabulary = std::unordered_map<std::string_view, std::int32_t>;

/// A token that stands for itself wherever a text has it.
struct AddedToken {
  std::int32_t id = 0;
  bool is_special = true;
  bool is_normalized = false;  ///< It is looked for after the text's case is lowered, not before.
  bool strips_left = false, strips_right = false;  ///< It takes in the white space beside it.
};

struct WordPieceSpec {
  Casing casing;
  std::string unknown = "[UNK]", continued = "##";
  std::int64_t max_word_characters = 100;
};

struct BytePairSpec {
  std::vector<std::pair<std::string, std::string>> merges = {};  ///< The first applies first.
  /// Regular expressions that cut the text into pieces, in turn and before GPT-2's own.
  std::vector<std::string> splits = {};
  bool splits_as_gpt2 = true;
  bool adds_prefix_space = false;
  bool composes = false;        ///< The text is brought to Unicode's NFC.
  bool ignores_merges = false;  ///< A piece that is a token is taken whole.
};

struct TokenizerSpec {
  std::vector<std::string> tokens = {};  ///< By id, with the added ones.
  std::vector<AddedToken> added = {};
  std::size_t appended = 0;  ///< So many last tokens are only added, and no pieces of words.
  TokenIds before = {}, after = {};  ///< What goes around each text.
  std::variant<WordPieceSpec, BytePairSpec> model = {};
};

/// BERT's, for these tokens. Without `lower_case` it is uncased if no token has a capital letter.
TokenizerSpec word_piece_spec(std::vector<std::string> tokens, std::optional<bool> lower_case);

/// Its errors begin with `name`.
TokenizerSpec parse_tokenizer_json(std::string_view text, const std::string& name);
std::string to_tokenizer_json(const TokenizerSpec& spec);

/// A tokenizer.json, a vocab.txt or a model's folder.
TokenizerSpec read_tokenizer_files(const std::filesystem::path& path,
                                   std::optional<bool> lower_case);

}  // namespace reprise::detail
