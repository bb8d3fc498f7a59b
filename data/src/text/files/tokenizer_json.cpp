// Reads and writes Hugging Face's tokenizer.json.
#include "text/files/tokenizer_json.h"

#include <algorithm>
#include <array>

#include "reprise/core/detail/bounded_json.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

using nlohmann::json;

[[noreturn]] void refuse_part(std::string_view part, const std::string& value) {
  fail("its {} {} is not supported. Only WordPiece as in BERT and byte-level BPE as in GPT-2 are.",
       part, excerpt(value));
}

/// Null if it is not there.
const json& member(const json& object, const char* key) {
  static const json none;
  return object.contains(key) ? object.at(key) : none;
}

std::string type_of(const json& step) {
  return step.is_null() ? "none" : step.at("type").get<std::string>();
}

/// A setting must be absent, null or the one value that is supported.
void require(const json& object, const char* key, const json& value) {
  const json& found = member(object, key);
  if (!found.is_null() && found != value) refuse_part(key, found.dump());
}

/// The steps of a Sequence, which has them under `key`, or else the one step.
json steps_of(const json& step, const char* key) {
  if (step.is_null()) return json::array();
  return type_of(step) == "Sequence" ? step.at(key) : json::array({step});
}

WordPieceSpec parse_word_piece(const json& file) {
  const json& normalizer = member(file, "normalizer");
  if (type_of(normalizer) != "BertNormalizer") refuse_part("normalizer", type_of(normalizer));
  require(normalizer, "clean_text", true);
  require(normalizer, "handle_chinese_chars", true);
  const std::string splitter = type_of(member(file, "pre_tokenizer"));
  if (splitter != "BertPreTokenizer") refuse_part("pre_tokenizer", splitter);
  const bool lowers = normalizer.at("lowercase");
  const json& strips = member(normalizer, "strip_accents");
  const json& model = file.at("model");
  return {.casing = {lowers, strips.is_null() ? lowers : strips.get<bool>()},
          .unknown = model.at("unk_token"),
          .continued = model.at("continuing_subword_prefix"),
          .max_word_characters = model.at("max_input_chars_per_word")};
}

std::string parse_split(const json& step) {
  if (type_of(step) == "Digits") return step.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)";
  if (type_of(step) != "Split") refuse_part("pre_tokenizer", type_of(step));
  require(step, "behavior", "Isolated");
  require(step, "invert", false);
  return step.at("pattern").at("Regex");
}

BytePairSpec parse_byte_pair(const json& file) {
  BytePairSpec spec;
  json steps = steps_of(member(file, "pre_tokenizer"), "pretokenizers");
  const std::string last = steps.empty() ? "none" : type_of(steps.back());
  if (last != "ByteLevel") refuse_part("pre_tokenizer", last);
  spec.adds_prefix_space = steps.back().at("add_prefix_space");
  spec.splits_as_gpt2 = steps.back().value("use_regex", true);
  steps.erase(steps.size() - 1);
  for (const json& step : steps) spec.splits.push_back(parse_split(step));
  for (const json& step : steps_of(member(file, "normalizer"), "normalizers")) {
    if (type_of(step) != "NFC") refuse_part("normalizer", type_of(step));
    spec.composes = true;
  }
  const json& model = file.at("model");
  require(model, "dropout", 0);
  require(model, "continuing_subword_prefix", "");
  require(model, "end_of_word_suffix", "");
  require(model, "byte_fallback", false);
  spec.ignores_merges = model.value("ignore_merges", false);
  for (const json& merge : model.at("merges")) {
    spec.merges.push_back(merge.is_string() ? split_merge(merge)
                                            : merge.get<std::pair<std::string, std::string>>());
  }
  return spec;
}

void parse_post_processor(const json& step, TokenizerSpec& spec) {
  const auto append = [&](TokenIds& ids, std::int64_t id) {
    if (id < 0 || id >= std::ssize(spec.tokens))
      fail("its post_processor adds the unknown id {}.", id);
    ids.push_back(static_cast<std::int32_t>(id));
  };
  const std::string type = type_of(step);
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    append(spec.before, step.at("cls").at(1));
    append(spec.after, step.at("sep").at(1));
  } else if (type == "TemplateProcessing") {
    TokenIds* side = &spec.before;
    for (const json& item : step.at("single")) {
      if (item.contains("Sequence")) {
        side = &spec.after;
        continue;
      }
      const std::string name = item.at("SpecialToken").at("id");
      for (const json& id : step.at("special_tokens").at(name).at("ids")) append(*side, id);
    }
  } else if (type != "ByteLevel") {  // That one changes only offsets.
    refuse_part("post_processor", type);
  }
}

/// Old files do not name their model.
std::string kind_of_model(const json& model) {
  if (model.contains("type")) return model.at("type");
  if (model.contains("merges")) return "BPE";
  if (model.contains("max_input_chars_per_word")) return "WordPiece";
  return model.at("vocab").is_array() ? "Unigram" : "WordLevel";
}

TokenizerSpec parse_tokenizer(const json& file) {
  TokenizerSpec spec;
  const std::string kind = kind_of_model(file.at("model"));
  if (kind == "WordPiece") {
    spec.model = parse_word_piece(file);
  } else if (kind == "BPE") {
    spec.model = parse_byte_pair(file);
  } else {
    refuse_part("model", kind);
  }
  spec.tokens = tokens_by_id(file.at("model").at("vocab"));
  for (const json& token : member(file, "added_tokens")) add_token(spec, token);
  for (const json& step : steps_of(member(file, "post_processor"), "processors")) {
    parse_post_processor(step, spec);
  }
  return spec;
}

void write_model(const WordPieceSpec& spec, json& file) {
  file["normalizer"] = {{"type", "BertNormalizer"},
                        {"clean_text", true},
                        {"handle_chinese_chars", true},
                        {"strip_accents", spec.casing.strips_accents},
                        {"lowercase", spec.casing.lowers}};
  file["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
  file["decoder"] = {{"type", "WordPiece"}, {"prefix", spec.continued}, {"cleanup", true}};
  file["model"] = {{"type", "WordPiece"},
                   {"unk_token", spec.unknown},
                   {"continuing_subword_prefix", spec.continued},
                   {"max_input_chars_per_word", spec.max_word_characters}};
}

void write_model(const BytePairSpec& spec, json& file) {
  if (spec.composes) file["normalizer"] = {{"type", "NFC"}};
  file["decoder"] = {{"type", "ByteLevel"},
                     {"add_prefix_space", spec.adds_prefix_space},
                     {"trim_offsets", true},
                     {"use_regex", spec.splits_as_gpt2}};
  json steps = json::array(), merges = json::array();
  for (const std::string& pattern : spec.splits) {
    steps.push_back({{"type", "Split"},
                     {"pattern", {{"Regex", pattern}}},
                     {"behavior", "Isolated"},
                     {"invert", false}});
  }
  steps.push_back(file["decoder"]);
  file["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
  for (const auto& [left, right] : spec.merges) merges.push_back(json::array({left, right}));
  file["model"] = {{"type", "BPE"}, {"ignore_merges", spec.ignores_merges}, {"merges", merges}};
}

json post_processor_of(const TokenizerSpec& spec) {
  json single = json::array(), pair = json::array(), named = json::object();
  const auto add = [&](const TokenIds& ids, json& items, int type) {
    for (const std::int32_t id : ids) {
      const std::string& name = spec.tokens[id];
      items.push_back({{"SpecialToken", {{"id", name}, {"type_id", type}}}});
      named[name] = {{"id", name}, {"ids", json::array({id})}, {"tokens", json::array({name})}};
    }
  };
  add(spec.before, single, 0);
  single.push_back({{"Sequence", {{"id", "A"}, {"type_id", 0}}}});
  add(spec.after, single, 0);
  pair = single;
  pair.push_back({{"Sequence", {{"id", "B"}, {"type_id", 1}}}});
  add(spec.after, pair, 1);
  return {{"type", "TemplateProcessing"},
          {"single", single},
          {"pair", pair},
          {"special_tokens", named}};
}

}  // namespace

std::vector<std::string> tokens_by_id(const json& ids) {
  std::vector<std::string> tokens;
  for (const auto& [token, number] : ids.get_ref<const json::object_t&>()) {
    const std::int64_t id = number;
    // A vocab.txt that has a token twice leaves a gap, but not many.
    if (id < 0 || id > 2 * std::ssize(ids)) {
      fail("{} has the id {}, but there are only {} tokens.", excerpt(token), id, ids.size());
    }
    tokens.resize(std::max<std::size_t>(tokens.size(), id + 1));
    if (!tokens[id].empty()) fail("{} and {} have one id.", excerpt(tokens[id]), excerpt(token));
    tokens[id] = token;
  }
  return tokens;
}

std::pair<std::string, std::string> split_merge(const std::string& text) {
  const std::size_t space = text.find(' ');
  if (space == std::string::npos) fail("the merge {} is not two tokens.", excerpt(text));
  return {text.substr(0, space), text.substr(space + 1)};
}

void add_token(TokenizerSpec& spec, const json& token) {
  require(token, "single_word", false);
  const std::int64_t id = token.at("id");
  const std::string content = token.at("content");
  if (id == std::ssize(spec.tokens)) {
    spec.tokens.emplace_back();
    ++spec.appended;
  }
  if (id < 0 || id >= std::ssize(spec.tokens) ||
      (!spec.tokens[id].empty() && spec.tokens[id] != content)) {
    fail("the added token {} has the id {}, which is taken or leaves a gap.", excerpt(content), id);
  }
  spec.tokens[id] = content;
  const bool is_special = token.value("special", false);
  spec.added.push_back({.id = static_cast<std::int32_t>(id),
                        .is_special = is_special,
                        .is_normalized = token.value("normalized", !is_special),
                        .strips_left = token.value("lstrip", false),
                        .strips_right = token.value("rstrip", false)});
}

TokenizerSpec parse_tokenizer_json(std::string_view text, const std::string& name) {
  const json file = BoundedJson<json>::parse(text, name);
  return in_tokenizer_file(name, [&] { return parse_tokenizer(file); });
}

std::string to_tokenizer_json(const TokenizerSpec& spec) {
  json file = {{"version", "1.0"},
               {"added_tokens", json::array()},
               {"post_processor", post_processor_of(spec)}};
  std::visit([&](const auto& model) { write_model(model, file); }, spec.model);
  json& vocabulary = file["model"]["vocab"] = json::object();
  for (std::size_t id = 0; id < spec.tokens.size() - spec.appended; ++id) {
    if (!spec.tokens[id].empty()) vocabulary[spec.tokens[id]] = id;
  }
  for (const AddedToken& token : spec.added) {
    file["added_tokens"].push_back({{"id", token.id},
                                    {"content", spec.tokens[token.id]},
                                    {"special", token.is_special},
                                    {"normalized", token.is_normalized},
                                    {"lstrip", token.strips_left},
                                    {"rstrip", token.strips_right},
                                    {"single_word", false}});
  }
  return file.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace reprise::detail
