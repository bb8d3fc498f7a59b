// The steps that both kinds of tokenizer share: added tokens, normalising, and what goes around a
// text.
#include "reprise/data/tokenizer.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "reprise/core/creation.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/parallel.h"
#include "text/byte_pair.h"
#include "text/word_piece.h"

namespace reprise::data {
namespace {

using detail::AddedToken;
using detail::fail;
using detail::TokenIds;
using detail::TokenizerSpec;

/// Finds added tokens in a text: the leftmost, and of those the longest.
class AddedTokens {
 public:
  void add(std::string text, const AddedToken& token) {
    if (text.empty()) return;
    auto& list = by_first_byte_[static_cast<unsigned char>(text[0])];
    const auto length = [](const Entry& entry) { return entry.first.size(); };
    const auto place = std::ranges::upper_bound(list, text.size(), std::greater(), length);
    list.emplace(place, std::move(text), token);
  }

  /// Appends their ids, and calls `encode` on the text between them.
  template <class Encode>
  void split(std::string_view text, TokenIds& ids, const Encode& encode) const {
    for (std::size_t at = 0; at < text.size();) {
      const auto& list = by_first_byte_[static_cast<unsigned char>(text[at])];
      const auto found = std::ranges::find_if(
          list, [&](const Entry& entry) { return text.substr(at).starts_with(entry.first); });
      if (found == list.end()) {
        ++at;
        continue;
      }
      const AddedToken& token = found->second;
      encode(token.strips_left ? detail::strip_right(text.substr(0, at)) : text.substr(0, at));
      ids.push_back(token.id);
      text.remove_prefix(std::exchange(at, 0) + found->first.size());
      if (token.strips_right) text = detail::strip_left(text);
    }
    encode(text);
  }

 private:
  using Entry = std::pair<std::string, AddedToken>;

  std::array<std::vector<Entry>, 256> by_first_byte_;
};

}  // namespace

class Tokenizer::Impl {
 public:
  explicit Impl(TokenizerSpec given)
      : spec(std::move(given)),
        ids(index(spec.tokens)),
        pieces_(without_appended()),
        model_(make_model()) {
    for (const AddedToken& token : spec.added) {
      const std::string& text = spec.tokens[token.id];
      token.is_normalized ? normalized_.add(normalize(text), token) : raw_.add(text, token);
      is_special_[token.id] = token.is_special;
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void encode(std::string_view text, TokenIds& to) const {
    raw_.split(text, to, [&](std::string_view part) {
      normalized_.split(normalize(part), to, [&](std::string_view piece) {
        std::visit([&](const auto& model) { model.encode(piece, to); }, model_);
      });
    });
  }

  void decode(std::int32_t id, bool skips_special, std::string& text) const {
    if (id < 0 || id >= std::ssize(spec.tokens)) {
      fail("Tokenizer: cannot decode the id {}, since there are {} tokens.", id,
           spec.tokens.size());
    }
    const bool is_added = is_special_.contains(id);
    if (skips_special && is_added && is_special_.at(id)) return;
    std::visit([&](const auto& model) { model.decode(spec.tokens[id], is_added, text); }, model_);
  }

  const TokenizerSpec spec;
  const detail::Vocabulary ids;

 private:
  using Model = std::variant<detail::WordPiece, detail::BytePair>;

  /// Of two equal tokens the later counts, as in Hugging Face's.
  static detail::Vocabulary index(std::span<const std::string> tokens) {
    detail::Vocabulary vocabulary(tokens.size());
    for (std::int32_t id = 0; const std::string& token : tokens) vocabulary[token] = id++;
    return vocabulary;
  }

  detail::Vocabulary without_appended() const {
    return index(std::span(spec.tokens).first(spec.tokens.size() - spec.appended));
  }

  Model make_model() const {
    if (const auto* pairs = std::get_if<detail::BytePairSpec>(&spec.model)) {
      return detail::BytePair(*pairs, pieces_);
    }
    return detail::WordPiece(std::get<detail::WordPieceSpec>(spec.model), pieces_);
  }

  std::string normalize(std::string_view text) const {
    return std::visit([&](const auto& model) { return model.normalize(text); }, model_);
  }

  detail::Vocabulary pieces_;
  Model model_;
  AddedTokens raw_, normalized_;
  std::unordered_map<std::int32_t, bool> is_special_;  // For each added token.
};

Tokenizer::Tokenizer(std::vector<std::string> tokens, const TokenizerOptions& options) try
    : impl_(
          std::make_shared<Impl>(detail::word_piece_spec(std::move(tokens), options.lower_case))) {
} catch (const Error& error) {
  fail("Tokenizer: {}", error.what());
}

Tokenizer Tokenizer::from_spec(TokenizerSpec spec, const std::string& name) try {
  Tokenizer tokenizer;
  tokenizer.impl_ = std::make_shared<Impl>(std::move(spec));
  return tokenizer;
} catch (const Error& error) {
  fail("{}: {}", name, error.what());
}

Tokenizer Tokenizer::read(const std::filesystem::path& path, const TokenizerOptions& options) {
  return from_spec(detail::read_tokenizer_files(path, options.lower_case), path.string());
}

Tokenizer Tokenizer::from_json(std::string_view json) {
  return from_spec(detail::parse_tokenizer_json(json, "Tokenizer"), "Tokenizer");
}

Tokenizer Tokenizer::bytes() {
  const auto& letters = detail::byte_letters();
  return from_spec({.tokens = {letters.begin(), letters.end()},
                    .model = detail::BytePairSpec{.splits_as_gpt2 = false}},
                   "Tokenizer");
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
    const std::string words =
        detail::normalize_as_bert(text, {options.lower_case, options.lower_case});
    for (std::string_view rest = words, word; !(word = detail::take_word(rest)).empty();) {
      ++counts[std::string(word)];
    }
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

std::vector<std::int32_t> Tokenizer::encode(std::string_view text,
                                            const EncodeOptions& options) const {
  const TokenIds none;
  TokenIds ids = options.add_special_tokens ? impl_->spec.before : none;
  const TokenIds& after = options.add_special_tokens ? impl_->spec.after : none;
  const std::int64_t room = options.max_length.value_or(INT64_MAX);
  if (room < std::ssize(ids) + std::ssize(after)) {
    fail("Tokenizer: max_length is {}, but the special tokens alone are {}.", room,
         ids.size() + after.size());
  }
  impl_->encode(text, ids);
  ids.resize(std::min(std::ssize(ids), room - std::ssize(after)));
  ids.insert(ids.end(), after.begin(), after.end());
  return ids;
}

TokenBatch Tokenizer::encode_batch(std::span<const std::string> texts,
                                   const EncodeOptions& options) const {
  constexpr std::int64_t kTextsPerTask = 16;
  const std::int64_t count = std::ssize(texts);
  std::vector<TokenIds> rows(count);
  kernels::parallel_for(count, kTextsPerTask, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) rows[i] = encode(texts[i], options);
  });
  std::int64_t length = 0;
  for (const TokenIds& row : rows) length = std::max(length, std::ssize(row));
  const std::int32_t pad = id_of("[PAD]").value_or(id_of("<pad>").value_or(0));
  TokenBatch batch{full({count, length}, pad, {.dtype = DType::int32}),
                   ones({count, length}, {.dtype = DType::boolean})};
  const auto ids = batch.ids.span<std::int32_t>();
  const auto padding = batch.padding.span<bool>();
  for (std::int64_t i = 0; i < count; ++i) {
    std::ranges::copy(rows[i], ids.begin() + i * length);
    std::fill_n(padding.begin() + i * length, rows[i].size(), false);
  }
  return batch;
}

std::string Tokenizer::decode(std::span<const std::int32_t> ids,
                              const DecodeOptions& options) const {
  std::string text;
  for (const std::int32_t id : ids) impl_->decode(id, options.skip_special_tokens, text);
  return text;
}

std::string Tokenizer::to_json() const { return detail::to_tokenizer_json(impl_->spec); }

const std::vector<std::string>& Tokenizer::tokens() const { return impl_->spec.tokens; }

std::optional<std::int32_t> Tokenizer::id_of(std::string_view token) const {
  const auto found = impl_->ids.find(token);
  return found != impl_->ids.end() ? std::optional(found->second) : std::nullopt;
}

bool Tokenizer::lower_case() const {
  const auto* pieces = std::get_if<detail::WordPieceSpec>(&impl_->spec.model);
  return pieces != nullptr && pieces->casing.lowers;
}

}  // namespace reprise::data
