// Parses YAML into settings.
// The only file that includes yaml-cpp.
#include "config_file.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <system_error>

#include "reprise/kernels/error.h"

namespace examples::runoff {
namespace {

using reprise::Error;
using Kind = Setting::Kind;

constexpr std::size_t kMaxFileBytes = std::size_t{256} << 10;
constexpr int kMaxNesting = 64;
constexpr int kMaxDocuments = 16;
// An alias can make a value hold itself, or multiply it at each level.
constexpr int kLevelsKept = 3;
constexpr std::size_t kMaxExpandedBytes = std::size_t{32} << 20;

/// By from_chars, which no locale affects.
template <class T>
std::optional<T> parse(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const auto [end, error] =
      std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), value);
  return error == std::errc() && end == std::to_address(text.end()) ? std::optional(value)
                                                                    : std::nullopt;
}

/// Takes the memory that it uses from `room`.
void read_value(Setting& setting, const YAML::Node& node, int depth, std::size_t& room) {
  if (node.IsScalar() && node.Scalar() != "None") {
    setting.kind = Kind::scalar;
    setting.scalar = node.Scalar();
  }
  const std::size_t bytes =
      sizeof setting + setting.place.size() + setting.key.size() + setting.scalar.size();
  if (bytes > room) {
    setting.fail(
        fmt::format("with its aliases written out, the file is beyond the limit of {} MiB.",
                    kMaxExpandedBytes >> 20));
  }
  room -= bytes;
  if (!node.IsSequence() && !node.IsMap()) return;
  setting.kind = node.IsMap() ? Kind::map : Kind::list;
  if (depth == kLevelsKept) return;
  const auto add = [&](const YAML::Node& item) {
    Setting& inner = setting.items.emplace_back(Setting{setting.place, setting.key});
    read_value(inner, item, depth + 1, room);
  };
  for (const auto& item : node) {
    if (node.IsMap()) add(item.first);
    add(node.IsMap() ? item.second : static_cast<const YAML::Node&>(item));
  }
}

/// Goes through a file before its tree is built. At a stray comma yaml-cpp finds empty documents
/// without end.
class Rehearsal final : public YAML::EventHandler {
  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

 public:
  void OnDocumentStart(const Mark& mark) override {
    if (++documents_ > kMaxDocuments) throw YAML::Exception(mark, "expected a key and its value");
  }
  void OnSequenceStart(const Mark& mark, const std::string&, Anchor, Style) override {
    enter(mark);
  }
  void OnMapStart(const Mark& mark, const std::string&, Anchor, Style) override { enter(mark); }
  void OnSequenceEnd() override { --depth_; }
  void OnMapEnd() override { --depth_; }
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, Anchor) override {}
  void OnAlias(const Mark&, Anchor) override {}
  void OnScalar(const Mark&, const std::string&, Anchor, const std::string&) override {}

 private:
  void enter(const Mark& mark) {
    if (++depth_ <= kMaxNesting) return;
    throw YAML::Exception(mark, fmt::format("it nests beyond the limit of {} levels", kMaxNesting));
  }

  int documents_ = 0, depth_ = 0;
};

std::string read_text(const std::filesystem::path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    throw Error(fmt::format("{}: expected a file, found a folder.", path.string()));
  }
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) {
    throw Error(fmt::format("{}: cannot open the file: {}.", path.string(),
                            std::generic_category().message(errno)));
  }
  text.resize(file.gcount());
  if (text.size() > kMaxFileBytes) {
    throw Error(fmt::format("{}: the file is beyond the limit of {} KiB for settings.",
                            path.string(), kMaxFileBytes >> 10));
  }
  // YAML allows lines to end in CR alone, but yaml-cpp does not.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return text;
}

/// What editors and web pages leave in a file, and nobody sees there.
std::string hint_for(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kUnseen[] = {
      {"\n\t", "is indented with a tab"}, {"\u00A0", "has a no-break space"}};
  for (const auto& [bytes, cause] : kUnseen) {
    if (const std::size_t at = text.find(bytes); at != std::string_view::npos) {
      const auto line = 1 + std::ranges::count(text.substr(0, at + 1), '\n');
      return fmt::format(" Line {} {}: use plain spaces.", line, cause);
    }
  }
  return "";
}

YAML::Node load(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    Rehearsal rehearsal;
    while (parser.HandleNextDocument(rehearsal)) {
    }
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() == 1 && documents[0].IsMap()) return documents[0];
  } catch (const YAML::Exception& error) {
    throw Error(fmt::format("{}:{}: this is not YAML: {}.{}", path.string(), error.mark.line + 1,
                            error.msg, hint_for(text)));
  }
  throw Error(fmt::format("{}: expected one YAML document, of lines such as \"hidden_size: 64\".",
                          path.string()));
}

}  // namespace

bool Setting::is_off() const {
  if (kind != Kind::scalar) return items.empty();
  return scalar.empty() || lower_case(scalar) == "false" || parse<double>(scalar) == 0.0;
}

const std::string& Setting::text() const {
  if (kind == Kind::list && items.size() == 1) return items[0].text();
  if (kind == Kind::unset || (kind == Kind::scalar && scalar.empty())) fail("a value is missing.");
  if (kind != Kind::scalar) {
    fail(fmt::format("only a single value is supported, not a {}.",
                     kind == Kind::map ? "map" : fmt::format("list of {}", items.size())));
  }
  return scalar;
}

std::vector<std::string> Setting::texts() const {
  if (kind == Kind::map) fail("only a list of names is supported, not a map.");
  if (kind == Kind::scalar) return {text()};
  std::vector<std::string> result;
  result.reserve(items.size());
  for (const Setting& item : items) result.push_back(item.text());
  return result;
}

double Setting::number(double least, double most) const {
  const std::optional<double> value = parse<double>(text());
  if (value && *value >= least && *value <= most) return *value;
  fail(fmt::format("\"{}\" is not a number from {} to {}.", text(), least, most));
}

std::int64_t Setting::whole(std::int64_t least, std::int64_t most) const {
  const std::optional<std::int64_t> value = parse<std::int64_t>(text());
  if (value && *value >= least && *value <= most) return *value;
  fail(fmt::format("\"{}\" is not a whole number from {} to {}.", text(), least, most));
}

std::string Setting::choice(std::string_view choices) const {
  std::string chosen = lower_case(text());
  const bool is_one = chosen.find('|') == std::string::npos &&
                      fmt::format("|{}|", choices).find("|" + chosen + "|") != std::string::npos;
  if (!is_one) fail(fmt::format("\"{}\" is not supported, only {}.", text(), choices));
  return chosen;
}

void Setting::fail(std::string_view cause) const {
  throw Error(fmt::format("{}: {}: {}", place, key, cause));
}

std::vector<Setting> read_settings(const std::filesystem::path& path) {
  std::vector<Setting> settings;
  std::map<std::string, std::string> place_of;
  std::size_t room = kMaxExpandedBytes;
  for (const auto& entry : load(path)) {
    Setting setting{.place = fmt::format("{}:{}", path.string(), entry.first.Mark().line + 1),
                    .key = entry.first.Scalar()};
    if (const auto [earlier, is_new] = place_of.emplace(setting.key, setting.place); !is_new) {
      setting.fail(fmt::format("it is already at {}.", earlier->second));
    }
    read_value(setting, entry.second, 0, room);
    settings.push_back(std::move(setting));
  }
  return settings;
}

std::string yaml_string(const std::string& text) {
  YAML::Emitter out;
  out << YAML::DoubleQuoted << text;
  return out.c_str();
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

}  // namespace examples::runoff
