// Detects which columns of a table hold the label and the text, by their names or their contents.
#include "datasets/texts/table.h"

#include <algorithm>
#include <optional>
#include <span>
#include <unordered_set>

#include "reprise/core/detail/input_file.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

using Columns = std::vector<std::size_t>;
using Names = std::span<const std::string_view>;

// The usual names of columns, as `fold_name` gives them.
constexpr std::string_view kLabelNames[] = {"label",    "labels", "class", "classindex", "classid",
                                            "category", "target", "topic", "sentiment"};
constexpr std::string_view kTextNames[] = {"text",     "title",   "headline", "description",
                                           "content",  "body",    "review",   "sentence",
                                           "abstract", "message", "document"};
constexpr std::string_view kIndexNames[] = {"", "id", "idx", "index", "unnamed:0"};

bool is_among(Names names, std::string_view name) {
  return std::ranges::find(names, fold_name(name)) != names.end();
}

bool is_position(std::string_view text) {
  constexpr std::size_t kMaxDigits = 6;
  return !text.empty() && text.size() <= kMaxDigits && std::ranges::all_of(text, is_digit);
}

/// What a column holds.
enum class Kind : std::uint8_t { prose, classes, other };

Kind kind_of(const std::vector<std::string>& column) {
  constexpr std::size_t kLongestClass = 40;  // In bytes, on average.
  constexpr std::size_t kFewRows = 8;        // Too few for a class to come twice.
  std::size_t bytes = 0;
  std::size_t phrases = 0;
  std::size_t filled = 0;
  for (const std::string& field : column) {
    bytes += field.size();
    filled += field.empty() ? 0 : 1;
    // Some scripts have no spaces.
    const auto is_prose = [](char c) { return c == ' ' || static_cast<unsigned char>(c) >= 0x80; };
    phrases += std::ranges::any_of(field, is_prose) ? 1 : 0;
  }
  if (filled == 0) return Kind::other;
  if (bytes > kLongestClass * filled) return 2 * phrases > filled ? Kind::prose : Kind::other;
  const std::unordered_set<std::string_view> distinct(column.begin(), column.end());
  if (2 * distinct.size() <= column.size()) return Kind::classes;
  if (4 * phrases > filled) return Kind::prose;
  return column.size() < kFewRows ? Kind::classes : Kind::other;
}

class Chooser {
 public:
  Chooser(const TextTable& table, const data::LabeledTextOptions& options) : table_(table) {
    for (std::size_t column = 0; column < table.columns.size(); ++column) free_.push_back(column);
    if (!options.label_column.empty()) label_ = take(find(options.label_column));
    for (const std::string& name : options.text_columns) texts_.push_back(take(find(name)));
    id_ = options.id_column.empty() ? detect_id() : take(find(options.id_column));
    std::erase_if(free_, [&](std::size_t column) { return is_named(kIndexNames, column); });
  }

  TextColumns choose() {
    if (texts_.empty()) {
      texts_ = named(kTextNames);
      std::erase_if(free_, [&](std::size_t column) { return is_named(kTextNames, column); });
    }
    const std::size_t label = label_ ? *label_ : take(detect_label());
    return {label, texts_.empty() ? detect_texts() : texts_, id_};
  }

  TextColumns choose_without_label(const std::vector<std::string>& preferred) {
    if (texts_.empty()) texts_ = find_preferred(preferred);
    if (texts_.empty()) texts_ = named(kTextNames);
    if (texts_.empty() && id_) take(*id_);
    return {0, texts_.empty() ? detect_texts() : texts_, id_};
  }

 private:
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> cause, Args&&... args) const {
    fail_at(table_.file, table_.lines.front(), cause, std::forward<Args>(args)...);
  }

  std::string listed(const Columns& columns) const {
    std::vector<std::string> names;
    for (const std::size_t column : columns) names.push_back(table_.name_of(column));
    return excerpts(names);
  }

  template <class Test>
  Columns free_where(const Test& test) const {
    Columns found;
    std::ranges::copy_if(free_, std::back_inserter(found), test);
    return found;
  }

  bool is_named(Names names, std::size_t column) const {
    return !table_.header.empty() && is_among(names, table_.header[column]);
  }

  Columns named(Names names) const {
    return free_where([&](std::size_t column) { return is_named(names, column); });
  }

  Columns holding(Kind kind) const {
    return free_where([&](std::size_t column) { return kind_of(table_.columns[column]) == kind; });
  }

  std::size_t take(std::size_t column) {
    std::erase(free_, column);
    return column;
  }

  std::size_t find(const std::string& name) const {
    const auto& header = table_.header;
    Columns found =
        free_where([&](std::size_t c) { return c < header.size() && header[c] == name; });
    if (found.empty()) {
      found = free_where([&](std::size_t c) {
        return is_position(name) ? std::to_string(c + 1) == name
                                 : c < header.size() && fold_name(header[c]) == fold_name(name);
      });
    }
    if (found.size() > 1) refuse("two columns are called {}. Give its number.", excerpt(name));
    if (found.empty()) {
      refuse("there is no column {}, or it is given twice. The columns left are {}.", excerpt(name),
             listed(free_));
    }
    return found[0];
  }

  std::size_t detect_label() const {
    Columns found = named(kLabelNames);
    if (found.empty()) found = holding(Kind::classes);
    if (found.size() > 1) {
      refuse("the columns {} could each be the label. Set the option label_column.", listed(found));
    }
    if (found.empty()) {
      refuse(
          "no column looks like a label, which is short and comes in many rows. Set the option "
          "label_column.");
    }
    return found[0];
  }

  /// "id" goes before "tweet_id", and that before the row names of pandas.
  std::optional<std::size_t> detect_id() const {
    if (table_.header.empty()) return std::nullopt;
    const auto name = [&](std::size_t column) { return lower_case(table_.header[column]); };
    const auto is_distinct = [&](std::size_t column) {
      const std::vector<std::string>& fields = table_.columns[column];
      return std::unordered_set<std::string_view>(fields.begin(), fields.end()).size() ==
             fields.size();
    };
    for (const Columns& found : {free_where([&](std::size_t c) { return name(c) == "id"; }),
                                 free_where([&](std::size_t c) {
                                   return name(c).ends_with("id") && !is_named(kLabelNames, c) &&
                                          is_distinct(c);
                                 }),
                                 named(kIndexNames)}) {
      if (!found.empty()) return found[0];
    }
    return std::nullopt;
  }

  /// Numbers stand for the same columns only in a file without a header that has prose there.
  Columns find_preferred(const std::vector<std::string>& names) const {
    Columns found;
    for (const std::string& name : names) {
      const Columns matches = free_where([&](std::size_t c) {
        return table_.header.empty()
                   ? std::to_string(c + 1) == name && kind_of(table_.columns[c]) == Kind::prose
                   : fold_name(table_.header[c]) == fold_name(name);
      });
      if (!matches.empty()) found.push_back(matches[0]);
    }
    if (found.size() == names.size()) return found;
    if (found.empty() || table_.header.empty()) return {};
    refuse(
        "the model reads the columns {}, but the file has only {}. Add the rest, or set the option "
        "text_columns.",
        excerpts(names), listed(found));
  }

  Columns detect_texts() const {
    const Columns found = free_.size() == 1 ? free_ : holding(Kind::prose);
    if (found.empty()) {
      refuse("none of the columns {} looks like text. Set the option text_columns.", listed(free_));
    }
    // Without a header these are a title and a body. With one, a name we do not know may be
    // anything.
    if (found.size() > 1 && !table_.header.empty()) {
      refuse("the columns {} all hold text. Set the option text_columns.", listed(found));
    }
    return found;
  }

  const TextTable& table_;
  Columns free_;
  std::optional<std::size_t> label_, id_;
  Columns texts_;
};

/// A row whose class is "Review" or "Topic" passes for a header. But then that class comes again
/// below.
bool header_recurs(const TextTable& table) {
  bool any_recurs = false;
  bool all_recur = true;  // Two files, joined with their headers: reported with the labels.
  for (std::size_t i = 0; i < table.header.size(); ++i) {
    const bool recurs = std::ranges::count(table.columns[i], table.header[i]) > 0;
    any_recurs |= recurs && !table.header[i].empty() && kind_of(table.columns[i]) == Kind::classes;
    all_recur &= recurs;
  }
  return any_recurs && !all_recur;
}

/// A title, or a row with a damaged label, can pass for a header. But such rows hold gaps or
/// sentences, and no known name.
bool header_is_prose(const std::vector<std::string>& header,
                     const std::vector<std::string>& known) {
  const auto is_known = [&](const std::string& name) {
    return std::ranges::count(known, fold_name(name), fold_name) > 0;
  };
  if (header.empty() || std::ranges::any_of(header, is_known)) return false;
  const auto is_sentence = [](const std::string& name) {
    return std::ranges::count(name, ' ') >= 2;
  };
  return header.back().empty() || std::ranges::any_of(header, is_sentence);
}

data::CsvOptions with_known_columns(const data::LabeledTextOptions& options) {
  data::CsvOptions csv = options.csv;
  std::vector<std::string>& known = csv.known_columns;
  known.insert(known.end(), std::begin(kLabelNames), std::end(kLabelNames));
  known.insert(known.end(), std::begin(kTextNames), std::end(kTextNames));
  known.insert(known.end(), options.text_columns.begin(), options.text_columns.end());
  known.insert(known.end(), {options.label_column, options.id_column});
  std::erase_if(known, [](const std::string& name) { return name.empty() || is_position(name); });
  return csv;
}

}  // namespace

TextTable::TextTable(const std::filesystem::path& path, const data::LabeledTextOptions& options,
                     std::size_t most_rows)
    : file(path.string()), reading(with_known_columns(options)) {
  data::CsvReader csv(path, reading);
  header = csv.header();
  columns.resize(csv.columns());
  const std::int64_t first_line = csv.line();
  while (lines.size() < most_rows && csv.next()) {
    lines.push_back(csv.line());
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i].emplace_back(trim(csv.text(i)));
  }
  if (lines.empty()) fail("{}: the file has no rows of text.", file);
  if (!reading.header && (header_recurs(*this) || header_is_prose(header, reading.known_columns))) {
    fail_at(file, first_line,
            "cannot tell whether this row is a header or data: {}. Set the option header, or for a "
            "title the option skip_lines.",
            excerpts(header));
  }
}

std::string TextTable::name_of(std::size_t column) const {
  return header.empty() || header[column].empty() ? std::to_string(column + 1) : header[column];
}

TextColumns choose_columns(const TextTable& table, const data::LabeledTextOptions& options) {
  if (table.columns.size() < 2) {
    fail_at(table.file, table.lines[0],
            "the rows have one field, but need a label and a text. If another character separates "
            "them, set the option separator.");
  }
  return Chooser(table, options).choose();
}

TextColumns choose_text_columns(const TextTable& table, const data::LabeledTextOptions& options,
                                const std::vector<std::string>& preferred) {
  return Chooser(table, options).choose_without_label(preferred);
}

void append_part(std::string& text, std::string_view part) {
  if (!text.empty() && !part.empty()) text += ' ';
  text += part;
}

}  // namespace reprise::detail
