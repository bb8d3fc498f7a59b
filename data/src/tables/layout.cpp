// Sniffs a CSV file's separator, title, header and decimal mark from a sample of its first rows.
#include "tables/layout.h"

#include <algorithm>
#include <map>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tables/numbers.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

constexpr char kSeparators[] = {',', ';', '\t', '|'};
// A sample is what the first block of the file holds, within these bounds.
constexpr std::size_t kMinSampleRows = 8;
constexpr std::size_t kMaxSampleRows = 64;

/// Holds a sample's text in a few blocks. With an allocation for each field, opening a small file
/// would cost a third as much as reading it.
class FieldStore {
 public:
  std::span<const std::string_view> copy(std::span<const std::string_view> fields) {
    std::pmr::polymorphic_allocator<> allocator(memory_.get());
    auto* copies = allocator.allocate_object<std::string_view>(fields.size());
    for (std::size_t i = 0; i < fields.size(); ++i) {
      char* text = allocator.allocate_object<char>(fields[i].size());
      std::ranges::copy(fields[i], text);
      std::construct_at(copies + i, text, fields[i].size());
    }
    return {copies, fields.size()};
  }

 private:
  using Memory = std::pmr::monotonic_buffer_resource;
  static constexpr std::size_t kFirstBlockBytes = std::size_t{16} << 10;

  std::unique_ptr<Memory> memory_ = std::make_unique<Memory>(kFirstBlockBytes);
};

struct SampleRow {
  std::span<const std::string_view> fields;
  std::size_t filled = 0;  // Without the empty fields at the end.
  std::int64_t line = 0;
};
using Rows = std::span<const SampleRow>;

/// The first rows that are not blank, as one dialect splits them.
struct Sample {
  CsvDialect dialect;
  FieldStore store = {};
  std::vector<SampleRow> rows = {};
  std::size_t width = 1;  // The commonest number of fields above one.
  std::size_t votes = 0;  // The number of rows that have `width` fields.
};

/// Splits the first rows without consuming them. It stops at a malformed row, which the reader
/// reports when it gets there.
Sample take_sample(TextBuffer& input, CsvDialect dialect) {
  Sample sample{.dialect = dialect};
  std::map<std::size_t, std::size_t> rows_of_width;
  CsvRow row;
  std::size_t offset = 0;
  std::int64_t line = input.line();
  while (sample.rows.size() < kMaxSampleRows) {
    const std::string_view text = input.text().substr(offset);
    if (text.empty() && input.holds_end()) break;
    const CsvRow::Status status = row.split(text, input.holds_end(), dialect);
    const bool wants_more = sample.rows.size() < kMinSampleRows;
    if (status == CsvRow::Status::needs_more_text && wants_more && input.extend()) continue;
    if (status != CsvRow::Status::complete) break;

    if (row.filled() > 0) {
      const std::span fields = row.fields();
      sample.rows.push_back({sample.store.copy(fields), row.filled(), line});
      if (fields.size() > 1 && ++rows_of_width[fields.size()] > sample.votes) {
        sample.width = fields.size();
        ++sample.votes;
      }
    }
    offset += row.bytes();
    line += row.lines();
  }
  return sample;
}

/// Excel's "sep=;" on the first line.
std::optional<char> take_separator_line(TextBuffer& input) {
  std::string_view line = input.peek_line().value_or("");
  if (line.size() > 2 && line.front() == '"' && line.back() == '"') {
    line = line.substr(1, line.size() - 2);
  }
  constexpr std::string_view kPrefix = "sep=";
  if (lower_case(line.substr(0, kPrefix.size())) != kPrefix) return std::nullopt;
  line.remove_prefix(kPrefix.size());
  if (line.empty() || line.find_first_not_of(line[0]) != std::string_view::npos) {
    return std::nullopt;
  }
  const char separator = line[0];
  input.skip_line();
  return separator;
}

bool has_commas_only_in_numbers(const Sample& sample) {
  return std::ranges::all_of(sample.rows, [&](const SampleRow& row) {
    return row.fields.size() != sample.width ||
           std::ranges::all_of(row.fields, [](std::string_view field) {
             return field.find(',') == std::string_view::npos || is_number(field);
           });
  });
}

/// The separator under which the most rows have the same number of fields.
Sample sample_best_separator(TextBuffer& input, const data::CsvOptions& options) {
  std::vector<Sample> best;
  for (const char separator : kSeparators) {
    if (!best.empty() && input.text().find(separator) == std::string_view::npos) continue;
    Sample sample = take_sample(input, {separator, options.quotes, options.line_breaks});
    if (!best.empty() && sample.votes > best[0].votes) best.clear();
    if (best.empty() || (sample.votes > 0 && sample.votes == best[0].votes)) {
      best.push_back(std::move(sample));
    }
  }
  if (best.size() == 1) return std::move(best[0]);
  // "1,5;2,5" splits evenly at its commas too.
  if (best.size() == 2 && best[0].dialect.separator == ',' && has_commas_only_in_numbers(best[1])) {
    return std::move(best[1]);
  }
  fail_at(input.name(), best[0].rows[0].line,
          "both {} and {} could separate the fields. Set the option separator.",
          excerpt({&best[0].dialect.separator, 1}), excerpt({&best[1].dialect.separator, 1}));
}

/// Whether most of what a column holds is numbers. One damaged field does not change the answer.
bool is_numeric(Rows rows, std::size_t column) {
  int balance = 0;
  for (const SampleRow& row : rows) {
    if (column < row.filled && !is_gap(row.fields[column])) {
      balance += is_number(row.fields[column]) ? 1 : -1;
    }
  }
  return balance > 0;
}

/// Whether numbers could be names: 0, 1, 2 as pandas writes them, or years.
bool look_like_names(std::span<const double> numbers) {
  if (numbers.size() < 3) return false;
  const bool is_year = numbers[0] >= 1900 && numbers[0] <= 2100;
  const auto breaks_run = [](double a, double b) { return b != a + 1; };
  return (numbers[0] == 0 || is_year) &&
         std::ranges::adjacent_find(numbers, breaks_run) == numbers.end();
}

bool has_known_name(const SampleRow& row, std::span<const std::string> known_columns) {
  std::vector<std::string> known(known_columns.size());
  std::ranges::transform(known_columns, known.begin(), fold_name);
  return std::ranges::any_of(row.fields, [&](std::string_view field) {
    return !field.empty() && std::ranges::find(known, fold_name(field)) != known.end();
  });
}

/// Whether a field of the first row comes again below it, as a class does and a name does not.
bool first_row_recurs(Rows rows) {
  return std::ranges::any_of(rows.subspan(1), [&](const SampleRow& row) {
    // Two files, joined with their headers.
    if (std::ranges::equal(row.fields, rows[0].fields)) return false;
    for (std::size_t column = 0; column < std::min(row.filled, rows[0].filled); ++column) {
      if (!row.fields[column].empty() && row.fields[column] == rows[0].fields[column]) return true;
    }
    return false;
  });
}

/// Whether the first row names the columns; nothing if the rows do not show it.
std::optional<bool> starts_with_header(Rows rows, std::span<const std::string> known_columns) {
  const SampleRow& top = rows[0];
  if (has_known_name(top, known_columns)) return true;

  // What stands above the columns of numbers. A lone row is judged by itself.
  std::size_t words = 0;
  std::vector<double> numbers;
  for (std::size_t column = 0; column < top.filled; ++column) {
    const std::string_view field = top.fields[column];
    if (is_gap(field) || !is_numeric(rows.size() > 1 ? rows.subspan(1) : rows, column)) continue;
    if (is_number(field)) {
      numbers.push_back(parse_plain_number(field).value_or(-1));
    } else {
      ++words;
    }
  }
  if (words > 0 && (numbers.empty() || look_like_names(numbers))) return true;
  if (words > 0 || look_like_names(numbers)) return std::nullopt;
  if (!numbers.empty() || first_row_recurs(rows)) return false;
  return std::nullopt;
}

/// The rows from the header on. A title is known by the fields that it leaves out, and is passed
/// over only if a header follows: above data, it could be a damaged row.
Rows without_title(const Sample& sample, std::span<const std::string> known_columns) {
  std::size_t width = 1;
  for (const SampleRow& row : sample.rows) {
    if (row.fields.size() == sample.width) width = std::max(width, row.filled);
  }
  // The first name may be empty: pandas writes its index so.
  const auto first_full = std::ranges::find_if(sample.rows, [&](const SampleRow& row) {
    return row.filled >= width && std::none_of(row.fields.data() + 1, row.fields.data() + width,
                                               [](const auto& field) { return field.empty(); });
  });
  const Rows table(first_full, sample.rows.end());
  const bool has_title = !table.empty() && table.size() < sample.rows.size() &&
                         starts_with_header(table, known_columns) == true;
  return has_title ? table : sample.rows;
}

/// A column at the end that has neither a name nor values comes from a trailing separator.
std::size_t count_columns(Rows table, bool has_header) {
  const std::size_t written = table[0].fields.size();
  if (!has_header) return written;
  return std::min(written, std::ranges::max(table, {}, &SampleRow::filled).filled);
}

std::optional<char> find_decimal_mark(Rows rows) {
  std::optional<char> found;
  for (const SampleRow& row : rows) {
    for (const std::string_view field : row.fields) {
      if (field.find_first_of(".,") == std::string_view::npos) continue;
      const std::optional<char> mark = NumberReadings(field).proven_mark();
      // A point outweighs a comma, since "1,2" may be a list.
      if (mark == '.') return mark;
      if (mark) found = mark;
    }
  }
  return found;
}

void check_options(const data::CsvOptions& options, const std::string& file) {
  const char separator = options.separator.value_or(',');
  if (separator == '\n' || separator == '\r' || separator == '"') {
    fail("{}: {} cannot be the separator.", file, excerpt({&separator, 1}));
  }
  if (const char mark = options.decimal_mark.value_or('.'); mark != '.' && mark != ',') {
    fail("{}: the decimal mark is a point or a comma, not {}.", file, excerpt({&mark, 1}));
  }
  if (const std::int64_t lines = options.skip_lines.value_or(0); lines < 0) {
    fail("{}: skip_lines cannot be negative, and is {}.", file, lines);
  }
}

void skip_through_line(TextBuffer& input, std::int64_t line) {
  while (input.line() <= line && input.peek_line()) input.skip_line();
}

}  // namespace

CsvLayout detect_layout(TextBuffer& input, const data::CsvOptions& options) {
  check_options(options, input.name());
  const std::optional<char> declared = take_separator_line(input);
  const std::optional<char> separator = options.separator ? options.separator : declared;
  skip_through_line(input, options.skip_lines.value_or(0));

  const Sample sample = separator
                            ? take_sample(input, {*separator, options.quotes, options.line_breaks})
                            : sample_best_separator(input, options);
  CsvLayout layout{.dialect = sample.dialect, .decimal_mark = options.decimal_mark};
  if (sample.rows.empty()) return layout;

  const bool may_have_title = !options.skip_lines && options.header != false;
  const Rows table = may_have_title ? without_title(sample, options.known_columns) : sample.rows;
  layout.first_line = table[0].line;
  if (may_have_title && table[0].fields.size() == 1 && 2 * sample.votes > table.size()) {
    fail_at(input.name(), layout.first_line,
            "{} is one field, and the rows below it have {}. If it is a title, set the option "
            "skip_lines. If the file has one column, set the option separator.",
            excerpt(table[0].fields[0]), sample.width);
  }

  const std::optional<bool> has_header =
      options.header ? options.header : starts_with_header(table, options.known_columns);
  if (!has_header) {
    fail_at(input.name(), layout.first_line,
            "cannot tell whether this row is a header or data: {}. Set the option header.",
            excerpts(std::vector<std::string>(table[0].fields.begin(), table[0].fields.end())));
  }
  layout.has_header = *has_header;
  layout.columns = count_columns(table, layout.has_header);
  if (!layout.decimal_mark) {
    layout.decimal_mark = find_decimal_mark(table.subspan(layout.has_header ? 1 : 0));
  }
  skip_through_line(input, layout.first_line - 1);
  return layout;
}

}  // namespace reprise::detail
