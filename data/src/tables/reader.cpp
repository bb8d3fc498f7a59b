// The CSV reader: streams rows, converts their fields, and reports errors by file and line.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "reprise/data/csv.h"
#include "tables/layout.h"
#include "tables/numbers.h"
#include "tables/row.h"
#include "tables/strings.h"
#include "tables/text_buffer.h"

namespace reprise::data {

using detail::CsvRow;
using detail::excerpt;

class CsvReader::Impl {
 public:
  Impl(const std::filesystem::path& path, const CsvOptions& options)
      : input_(path, options.encoding),
        layout_(detect_layout(input_, options)),
        mark_is_given_(options.decimal_mark.has_value()),
        line_(layout_.first_line) {
    // Without columns the file is empty, or its first row is malformed and this throws.
    if ((layout_.has_header || layout_.columns == 0) && next()) {
      std::vector<std::string> names;
      names.reserve(columns());
      for (std::size_t i = 0; i < columns(); ++i)
        names.push_back(detail::composed(detail::trim(text(i))));
      header_ = std::move(names);
      fields_ = {};
    }
  }

  std::size_t columns() const { return layout_.columns; }
  const std::vector<std::string>& header() const { return header_; }
  std::int64_t line() const { return line_; }

  std::optional<std::size_t> find_column(std::string_view name) const {
    const auto exact = find_only(
        name, [wanted = detail::composed(name)](const auto& other) { return other == wanted; });
    if (exact) return exact;
    const std::string folded = detail::fold_name(name);
    return find_only(name, [&](const auto& other) { return detail::fold_name(other) == folded; });
  }

  [[noreturn]] void fail_without_column(std::string_view name) const {
    if (header_.empty()) {
      fail_at_header(fmt::format("there is no column {}: the file has no header.", excerpt(name)));
    }
    fail_at_header(fmt::format("there is no column {}. The columns are {}.", excerpt(name),
                               detail::excerpts(header_)));
  }

  bool next() {
    fields_ = {};
    do {
      if (!split_row()) return false;
      input_.consume(row_.bytes(), row_.lines());
    } while (row_.filled() == 0);

    if (row_.fields().size() < columns() || row_.filled() > columns()) fail_on_field_count();
    fields_ = row_.fields().first(columns());
    return true;
  }

  std::string_view field(std::size_t column) const {
    if (column >= fields_.size()) fail_without_field(column);
    return fields_[column];
  }

  std::string_view text(std::size_t column) const {
    const std::string_view value = field(column);
    if (!detail::is_text(value)) {
      fail_on_field(
          column, "UTF-8 text",
          " Save the file as UTF-8. Or set the option encoding, such as to windows-1252.");
    }
    return value;
  }

  double number(std::size_t column) {
    const std::string_view value = field(column);
    // Feature tables are mostly zeros and ones.
    if (value.size() == 1 && detail::is_digit(value[0])) return value[0] - '0';
    if (layout_.decimal_mark == '.' || value.find('.') == std::string_view::npos) {
      if (const std::optional<double> plain = detail::parse_plain_number(value)) return *plain;
    }
    return written_number(column);
  }

  std::int64_t integer(std::size_t column) {
    const std::string_view value = field(column);
    const char* end = std::to_address(value.end());
    std::int64_t whole = 0;
    const auto [stop, error] = std::from_chars(std::to_address(value.begin()), end, whole);
    if (error == std::errc() && stop == end) return whole;

    // pandas writes 12 as 12.0 in a column with gaps. From 2^53 on, that form loses digits.
    if (!detail::is_number(value)) fail_on_field(column, "a whole number");
    const double real = number(column);
    if (real != std::trunc(real)) fail_on_field(column, "a whole number");
    if (std::abs(real) >= 0x1p53) fail_on_field(column, "a whole number", " It is too large.");
    return static_cast<std::int64_t>(real);
  }

  [[noreturn]] void fail(std::string_view cause) const {
    detail::fail_at(input_.name(), line_, "{}", cause);
  }

 private:
  /// False at the end of the file.
  bool split_row() {
    while (!input_.text().empty() || !input_.holds_end()) {
      line_ = input_.line();
      switch (row_.split(input_.text(), input_.holds_end(), layout_.dialect)) {
        case CsvRow::Status::complete:
          if (row_.lines() > 1 && !layout_.dialect.line_breaks) refuse_stray_quotes();
          return true;
        case CsvRow::Status::needs_more_text:
          if (input_.extend()) continue;
          fail(fmt::format("the row is longer than the limit of {} MiB. Is a quote left open?",
                           detail::TextBuffer::kMaxBytes >> 20));
        case CsvRow::Status::unclosed_quote:
          fail(
              "a quote opens in this row and never closes. Close it. Or set the option quotes to "
              "false.");
        case CsvRow::Status::text_after_quote:
          fail(
              "text follows a closing quote. Write a quote inside a quoted field twice. Or set "
              "the option quotes to false.");
        case CsvRow::Status::too_many_fields:
          fail(fmt::format("the row has more than the limit of {} fields.", CsvRow::kMaxFields));
      }
    }
    return false;
  }

  /// In a file that quotes nothing, two stray quotes would join all the rows between them. The
  /// first field that has a line break settles whether this file's quotes are stray.
  void refuse_stray_quotes() {
    const std::span joined = row_.fields();
    const detail::CsvDialect unquoted{.separator = layout_.dialect.separator, .quotes = false};
    const auto is_like_prose = [&](std::string_view field) {
      return field.find(std::string{unquoted.separator, ' '}) != std::string_view::npos;
    };
    bool lines_are_rows = joined.size() > 1 && std::ranges::none_of(joined, is_like_prose);
    CsvRow line;
    for (std::string_view rest = input_.text().substr(0, row_.bytes());
         lines_are_rows && !rest.empty(); rest.remove_prefix(line.bytes())) {
      lines_are_rows = line.split(rest, true, unquoted) == CsvRow::Status::complete &&
                       (line.filled() == 0 ||
                        std::ranges::equal(line.fields(), joined, [](auto part, auto whole) {
                          return !detail::is_number(whole) || detail::is_number(part);
                        }));
    }
    layout_.dialect.line_breaks = true;
    if (!lines_are_rows) return;
    fail(fmt::format(
        "quotes join {} lines that look like rows of their own. If the quotes are text, set the "
        "option quotes to false. If the lines are one row, set the option line_breaks.",
        row_.lines()));
  }

  /// A number that is not in the plain form, or one whose point may not be a decimal point.
  double written_number(std::size_t column) {
    const detail::NumberReadings readings(field(column));
    if (!readings.with_point && !readings.with_comma) fail_on_field(column, "a number");
    std::optional<char>& mark = layout_.decimal_mark;
    if (!mark) mark = readings.proven_mark();

    if (readings.is_ambiguous() && !mark_is_given_) {
      const char written = field(column).find('.') == std::string_view::npos ? ',' : '.';
      // Semicolons are the sign of a country where 1.234 may be a thousand and more.
      if (!mark && written == '.' && layout_.dialect.separator != ';') mark = '.';
      if (mark != written) {
        fail(fmt::format("{} in column {} could be {} or {}. Set the option decimal_mark.",
                         excerpt(field(column)), describe(column), readings.with_point.value_or(0),
                         readings.with_comma.value_or(0)));
      }
    }
    const std::optional<double> value = mark == ',' ? readings.with_comma : readings.with_point;
    if (!value) {
      fail_on_field(column,
                    mark == ',' ? "a number with a decimal comma" : "a number with a decimal point",
                    " Use one decimal mark throughout the file.");
    }
    return *value;
  }

  template <class Matches>
  std::optional<std::size_t> find_only(std::string_view name, const Matches& matches) const {
    std::optional<std::size_t> found;
    for (std::size_t i = 0; i < header_.size(); ++i) {
      if (!matches(header_[i])) continue;
      if (found) {
        fail_at_header(fmt::format("columns {} and {} are both called {}. Rename one.", *found + 1,
                                   i + 1, excerpt(name)));
      }
      found = i;
    }
    return found;
  }

  std::string describe(std::size_t column) const {
    const bool is_named = column < header_.size() && !header_[column].empty();
    return is_named ? excerpt(header_[column]) : std::to_string(column + 1);
  }

  [[noreturn]] void fail_at_header(std::string_view cause) const {
    detail::fail_at(input_.name(), layout_.first_line, "{}", cause);
  }

  [[noreturn]] void fail_on_field(std::size_t column, std::string_view expected,
                                  std::string_view remedy = "") const {
    const std::string_view value = field(column);
    fail(fmt::format("expected {} in column {}, found {}.{}", expected, describe(column),
                     value.empty() ? "an empty field" : excerpt(value), remedy));
  }

  [[noreturn]] void fail_without_field(std::size_t column) const {
    if (fields_.empty()) fail("there is no current row. Read fields after next() returns true.");
    fail(fmt::format("column index {} is out of range for {} columns.", column, columns()));
  }

  [[noreturn]] void fail_on_field_count() const {
    const std::span found = row_.fields();
    const std::string_view separator(&layout_.dialect.separator, 1);
    fail(fmt::format("expected {} field{} as on line {}, found {}: {}.{}", columns(),
                     columns() == 1 ? "" : "s", layout_.first_line, found.size(),
                     excerpt(fmt::to_string(fmt::join(found, separator))),
                     found.size() > columns() ? " Quote a field that holds the separator." : ""));
  }

  detail::TextBuffer input_;
  detail::CsvLayout layout_;
  bool mark_is_given_;
  std::int64_t line_;
  std::vector<std::string> header_;
  CsvRow row_;
  std::span<const std::string_view> fields_;  // Empty while there is no current row.
};

CsvReader::CsvReader(const std::filesystem::path& path, const CsvOptions& options)
    : impl_(std::make_unique<Impl>(path, options)) {}
CsvReader::CsvReader(CsvReader&&) noexcept = default;
CsvReader& CsvReader::operator=(CsvReader&&) noexcept = default;
CsvReader::~CsvReader() = default;

std::size_t CsvReader::columns() const { return impl_->columns(); }
const std::vector<std::string>& CsvReader::header() const { return impl_->header(); }

std::optional<std::size_t> CsvReader::find_column(std::string_view name) const {
  return impl_->find_column(name);
}

std::size_t CsvReader::column(std::string_view name) const {
  const std::optional<std::size_t> found = find_column(name);
  if (!found) impl_->fail_without_column(name);
  return *found;
}

bool CsvReader::next() { return impl_->next(); }
std::int64_t CsvReader::line() const { return impl_->line(); }
std::string_view CsvReader::text(std::size_t column) const { return impl_->text(column); }
bool CsvReader::is_missing(std::size_t column) const {
  return detail::is_gap(impl_->field(column));
}
double CsvReader::number(std::size_t column) const { return impl_->number(column); }
std::int64_t CsvReader::integer(std::size_t column) const { return impl_->integer(column); }
void CsvReader::fail(std::string_view cause) const { impl_->fail(cause); }

}  // namespace reprise::data
