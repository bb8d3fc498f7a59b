// Splits a CSV row into fields. It scans for separators eight bytes at a time, in a 64-bit word.
#include "tables/row.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tables/strings.h"

namespace reprise::detail {
namespace {

constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// The first of `a`, `b` or a line end, or else `end`. It looks at eight bytes at a time.
const char* find_stop(const char* at, const char* end, char a, char b) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  for (std::uint64_t word = 0; end - at >= 8; at += 8) {
    std::memcpy(&word, at, 8);
    // Subtracting 1 sets the top bit of a zero byte. Only bytes after the first can be flagged
    // wrongly.
    const auto flag = [word](unsigned char c) {
      const std::uint64_t difference = word ^ (kOnes * c);
      return (difference - kOnes) & ~difference;
    };
    const std::uint64_t flags = (flag(a) | flag(b) | flag('\n') | flag('\r')) & (kOnes << 7);
    if (flags != 0) return at + std::countr_zero(flags) / 8;
  }
  while (at != end && *at != a && *at != b && !is_line_end(*at)) ++at;
  return at;
}

/// A position in a row's text.
class Cursor {
 public:
  Cursor(std::string_view text, char separator)
      : at_(text.data()),
        end_(text.data() + text.size()),
        separator_(separator),
        other_separator_(separator == ' ' ? '\t' : separator) {}

  const char* position() const { return at_; }
  bool at_end() const { return at_ == end_; }
  bool at_row_end() const { return at_end() || is_line_end(*at_); }

  bool take(char c) {
    if (at_end() || *at_ != c) return false;
    ++at_;
    return true;
  }

  void skip_padding() {
    while (!at_end() && is_padding(*at_)) ++at_;
  }

  /// Reads up to the next separator or line end.
  std::string_view take_plain() {
    const char* first = at_;
    // Feature tables are mostly single digits.
    if (end_ - at_ >= 2 && is_digit(at_[0]) && at_[1] == separator_) return {at_++, 1};
    at_ = find_stop(at_, end_, separator_, other_separator_);
    const char* last = at_;
    while (last != first && is_blank(last[-1])) --last;
    return {first, last};
  }

  /// Reads up to the closing quote, or to the end if there is none.
  std::string_view take_quoted(bool& has_escapes) {
    const char* first = at_;
    while (true) {
      at_ = find_stop(at_, end_, '"', '"');
      if (at_end()) break;
      if (*at_ == '"') {
        if (at_ + 1 == end_ || at_[1] != '"') break;
        ++at_;
      }
      ++at_;
      has_escapes = true;
    }
    return {first, at_};
  }

 private:
  bool is_padding(char c) const { return c == ' ' || (c == '\t' && separator_ != '\t'); }

  const char* at_;
  const char* end_;
  char separator_;
  char other_separator_;
};

/// Whether every line that is not empty has the same number of tabs, and at least one.
bool is_tabbed_table(std::string_view text) {
  std::ptrdiff_t width = 0;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.empty()) continue;
    const std::ptrdiff_t tabs = std::ranges::count(line, '\t');
    if (tabs == 0 || (width > 0 && tabs != width)) return false;
    width = tabs;
  }
  return true;
}

}  // namespace

CsvRow::Status CsvRow::split(std::string_view text, bool holds_end, CsvDialect dialect) {
  Cursor cursor(text, dialect.separator);
  escaped_.clear();
  std::size_t count = 0;
  while (true) {
    if (count == fields_.size()) {
      if (count == kMaxFields) return Status::too_many_fields;
      fields_.resize(std::min(2 * count + 8, kMaxFields));
    }
    cursor.skip_padding();
    if (dialect.quotes && cursor.take('"')) {
      bool has_escapes = false;
      fields_[count] = cursor.take_quoted(has_escapes);
      if (!cursor.take('"')) return holds_end ? Status::unclosed_quote : Status::needs_more_text;
      if (has_escapes) escaped_.push_back(count);
      if (dialect.separator != ' ') cursor.skip_padding();
    } else {
      fields_[count] = cursor.take_plain();
    }
    ++count;

    if (dialect.separator == ' ') {
      const char* field_end = cursor.position();
      cursor.skip_padding();
      if (cursor.at_row_end()) break;
      if (cursor.position() == field_end) return Status::text_after_quote;
    } else if (!cursor.take(dialect.separator)) {
      if (cursor.at_row_end()) break;
      return Status::text_after_quote;
    }
  }
  // At the edge of the text, even a CR may be half of a line end.
  cursor.take('\r');
  if (cursor.at_end() && !holds_end) return Status::needs_more_text;
  cursor.take('\n');

  count_ = count;
  bytes_ = static_cast<std::size_t>(cursor.position() - text.data());
  lines_ = 1;
  if (!escaped_.empty()) unescape();
  // Many TSV files quote nothing. Two stray quotes there would join all the rows between them.
  if (lines_ > 1 && dialect.separator == '\t' && !dialect.line_breaks &&
      is_tabbed_table(text.substr(0, bytes_))) {
    return split(text, holds_end, {.separator = '\t', .quotes = false});
  }
  return Status::complete;
}

std::size_t CsvRow::filled() const {
  std::size_t count = count_;
  while (count > 0 && fields_[count - 1].empty()) --count;
  return count;
}

void CsvRow::unescape() {
  unescaped_.resize(bytes_);
  char* out = unescaped_.data();
  for (const std::size_t index : escaped_) {
    const std::string_view field = fields_[index];
    const char* first = out;
    for (std::size_t i = 0; i < field.size(); ++i) {
      if (field[i] == '"' || field.substr(i).starts_with("\r\n")) ++i;
      const bool breaks_line = is_line_end(field[i]);
      lines_ += breaks_line ? 1 : 0;
      *out++ = breaks_line ? '\n' : field[i];
    }
    fields_[index] = {first, out};
  }
}

}  // namespace reprise::detail
