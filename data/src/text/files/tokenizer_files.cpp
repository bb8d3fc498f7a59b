// Finds a tokenizer's files in a model's folder, and reads those from before tokenizer.json.
#include <algorithm>
#include <map>

#include "reprise/core/detail/bounded_json.h"
#include "reprise/data/text_file.h"
#include "tables/strings.h"
#include "tables/text_buffer.h"
#include "text/files/tokenizer_json.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// What a CSV writer makes of a quotation mark and of a comma. No text splits into these.
constexpr std::string_view kQuotedTokens[] = {R"("""")", R"(",")"};

bool has_capital(const std::string& token) {
  return !token.starts_with('[') && !token.starts_with('<') && lower_case(token) != token;
}

std::optional<std::string_view> missing_token(const std::vector<std::string>& tokens) {
  for (const std::string_view needed : {"[UNK]", "[CLS]", "[SEP]"}) {
    if (std::ranges::find(tokens, needed) == tokens.end()) return needed;
  }
  return std::nullopt;
}

/// Makes it a special token if the vocabulary has it, and returns its id.
TokenIds make_special(TokenizerSpec& spec, std::string_view token) {
  const auto found = std::find(spec.tokens.rbegin(), spec.tokens.rend(), token);
  if (found == spec.tokens.rend()) return {};
  spec.added.push_back({.id = static_cast<std::int32_t>(spec.tokens.rend() - found - 1)});
  return {spec.added.back().id};
}

std::vector<std::string> read_vocabulary(const fs::path& path) {
  TextBuffer input(path);
  std::vector<std::string> tokens;
  for (; const std::optional<std::string_view> line = input.peek_line(); input.skip_line()) {
    const auto refuse = [&](std::string_view cause) {
      fail_at(input.name(), input.line(), "{}: {}", excerpt(*line), cause);
    };
    const std::string_view token = trim(*line);
    if (!is_text(token)) refuse("this is not UTF-8. Save the file as UTF-8.");
    if (std::ranges::any_of(token, is_blank)) {
      refuse("a vocabulary has one token on each line, and nothing else.");
    }
    if (token.empty()) continue;
    if (input.line() != std::ssize(tokens) + 1) {
      fail_at(input.name(), std::ssize(tokens) + 1,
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
  return tokens;
}

/// An empty object if there is no such file.
json read_json_if_any(const fs::path& file) {
  return fs::exists(file) ? BoundedJson<json>::parse(data::read_text(file), file.string())
                          : json::object();
}

TokenizerSpec read_gpt2_files(const fs::path& vocabulary, const fs::path& merges) {
  const json ids = read_json_if_any(vocabulary);
  TokenizerSpec spec{.tokens =
                         in_tokenizer_file(vocabulary.string(), [&] { return tokens_by_id(ids); })};
  if (make_special(spec, "<|endoftext|>").empty()) {
    fail(
        "{}: this is not GPT-2's vocabulary, so its special tokens are not known. Save the "
        "tokenizer "
        "again with transformers, which writes a tokenizer.json.",
        vocabulary.string());
  }
  BytePairSpec& model = spec.model.emplace<BytePairSpec>();
  for (TextBuffer input(merges); const auto line = input.peek_line(); input.skip_line()) {
    if (line->empty() || line->starts_with("#version")) continue;
    model.merges.push_back(
        in_tokenizer_file(merges.string(), [&] { return split_merge(std::string(*line)); }));
  }
  return spec;
}

TokenizerSpec read_older_files(const fs::path& folder) {
  TokenizerSpec spec;
  if (fs::exists(folder / "vocab.txt")) {
    spec = word_piece_spec(read_vocabulary(folder / "vocab.txt"), std::nullopt);
  } else if (fs::exists(folder / "vocab.json")) {
    spec = read_gpt2_files(folder / "vocab.json", folder / "merges.txt");
  } else {
    fail(
        "{}: it has no tokenizer.json, vocab.txt, or vocab.json with merges.txt. Download them "
        "too.",
        folder.string());
  }
  const fs::path file = folder / "added_tokens.json";
  const json added = read_json_if_any(file);
  in_tokenizer_file(file.string(), [&] {
    std::map<std::int64_t, std::string> by_id;
    for (const auto& [token, id] : added.get_ref<const json::object_t&>()) by_id[id] = token;
    for (const auto& [id, token] : by_id) {
      if (id >= std::ssize(spec.tokens)) add_token(spec, {{"id", id}, {"content", token}});
    }
  });
  return spec;
}

/// In transformers these settings override those of the other files.
void apply_settings(const json& settings, TokenizerSpec& spec) {
  if (auto* pairs = std::get_if<BytePairSpec>(&spec.model)) {
    pairs->adds_prefix_space = settings.value("add_prefix_space", pairs->adds_prefix_space);
    if (settings.value("add_bos_token", false) && spec.before.empty()) {
      spec.before = make_special(spec, "<|endoftext|>");
    }
    return;
  }
  for (const char* key : {"tokenize_chinese_chars", "do_basic_tokenize"}) {
    if (!settings.value(key, true)) fail("{} is false, which is not supported.", key);
  }
  if (settings.contains("word_tokenizer_type")) fail("word_tokenizer_type is not supported.");
  Casing& casing = std::get<WordPieceSpec>(spec.model).casing;
  const bool lowers = settings.value("do_lower_case", casing.lowers);
  if (lowers != casing.lowers) casing = {lowers, lowers};
  if (const json strips = settings.value("strip_accents", json()); !strips.is_null()) {
    casing.strips_accents = strips;
  }
}

TokenizerSpec read_any(const fs::path& path) {
  if (!fs::is_directory(path)) {
    return path.extension() == ".json" ? parse_tokenizer_json(data::read_text(path), path.string())
                                       : word_piece_spec(read_vocabulary(path), std::nullopt);
  }
  const fs::path whole = path / "tokenizer.json", config = path / "tokenizer_config.json";
  TokenizerSpec spec = fs::exists(whole)
                           ? parse_tokenizer_json(data::read_text(whole), whole.string())
                           : read_older_files(path);
  const json settings = read_json_if_any(config);
  in_tokenizer_file(config.string(), [&] { apply_settings(settings, spec); });
  return spec;
}

}  // namespace

TokenizerSpec word_piece_spec(std::vector<std::string> tokens, std::optional<bool> lower_case) {
  if (std::ssize(tokens) > kMaxTokens) {
    fail("there are {} tokens, but the limit is {}.", tokens.size(), kMaxTokens);
  }
  if (const auto missing = missing_token(tokens)) fail("the vocabulary has no token {}.", *missing);
  const bool lowers = lower_case.value_or(std::ranges::none_of(tokens, has_capital));
  TokenizerSpec spec{.tokens = std::move(tokens),
                     .model = WordPieceSpec{.casing = {lowers, lowers}}};
  for (const std::string_view token : {"[PAD]", "[UNK]", "[MASK]"}) make_special(spec, token);
  spec.before = make_special(spec, "[CLS]");
  spec.after = make_special(spec, "[SEP]");
  return spec;
}

TokenizerSpec read_tokenizer_files(const fs::path& path, std::optional<bool> lower_case) {
  TokenizerSpec spec = read_any(path);
  if (auto* pieces = std::get_if<WordPieceSpec>(&spec.model); pieces != nullptr && lower_case) {
    pieces->casing = {*lower_case, *lower_case};
  } else if (lower_case == true) {
    fail("{}: byte-level BPE cannot lower the case.", path.string());
  }
  return spec;
}

}  // namespace reprise::detail
