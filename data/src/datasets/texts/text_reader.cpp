// Streams the texts of a table, or the lines of a plain file.
#include <algorithm>

#include "datasets/texts/table.h"
#include "reprise/data/labeled_text.h"
#include "tables/strings.h"
#include "tables/text_buffer.h"

namespace reprise::data {

struct TextReader::Impl {
  Impl(const std::filesystem::path& path, const TextReaderOptions& options) {
    constexpr std::size_t kJudgedRows = 1000;
    if (detail::lower_case(path.extension().string()) == ".txt" && !options.csv.separator &&
        options.text_columns.empty()) {
      lines = std::make_unique<detail::TextBuffer>(path, options.csv.encoding);
      return;
    }
    LabeledTextOptions reading{
        .text_columns = options.text_columns, .csv = options.csv, .id_column = options.id_column};
    for (const std::string& name : options.preferred_columns) {
      if (!std::ranges::all_of(name, detail::is_digit)) reading.csv.known_columns.push_back(name);
    }
    const detail::TextTable sample(path, reading, kJudgedRows);
    chosen = choose_text_columns(sample, reading, options.preferred_columns);
    for (const std::size_t column : chosen.texts) text_columns.push_back(sample.name_of(column));
    if (chosen.id) id_column = sample.name_of(*chosen.id);
    csv = std::make_unique<CsvReader>(path, sample.reading);
    next_line = sample.header.empty() ? sample.lines[0] : csv->line() + 1;
  }

  std::optional<std::string> next_line_of_text() {
    const std::optional<std::string_view> line = lines->peek_line();
    if (!line) return std::nullopt;
    if (!detail::is_text(*line)) {
      detail::fail_at(lines->name(), lines->line(),
                      "{} is not UTF-8. Save the file as UTF-8. Or set the option encoding.",
                      detail::excerpt(*line));
    }
    std::string text(detail::trim(*line));
    lines->skip_line();
    return text;
  }

  std::optional<std::string> next_row_of_text() {
    if (!is_waiting && !csv->next()) return std::nullopt;
    // In a single column a blank line is an empty text, which must keep its place.
    is_waiting = csv->columns() == 1 && next_line++ < csv->line();
    if (is_waiting) return "";
    std::string text;
    for (const std::size_t column : chosen.texts)
      detail::append_part(text, detail::trim(csv->text(column)));
    next_line += std::ranges::count(csv->text(0), '\n');
    return text;
  }

  std::vector<std::string> text_columns;
  std::string id_column = "row";
  std::unique_ptr<detail::TextBuffer> lines;  // Either this or `csv`.
  std::unique_ptr<CsvReader> csv;
  detail::TextColumns chosen{};
  std::int64_t rows = 0, next_line = 0;
  bool is_waiting = false;  // The current row of `csv` is still to be given out.
};

TextReader::TextReader(const std::filesystem::path& path, const TextReaderOptions& options)
    : impl_(std::make_unique<Impl>(path, options)) {}
TextReader::TextReader(TextReader&&) noexcept = default;
TextReader& TextReader::operator=(TextReader&&) noexcept = default;
TextReader::~TextReader() = default;

const std::vector<std::string>& TextReader::text_columns() const { return impl_->text_columns; }
const std::string& TextReader::id_column() const { return impl_->id_column; }

std::optional<TextRow> TextReader::next() {
  std::optional<std::string> text =
      impl_->lines ? impl_->next_line_of_text() : impl_->next_row_of_text();
  if (!text) return std::nullopt;
  const std::optional<std::size_t> id = impl_->chosen.id;
  return TextRow{id ? std::string(impl_->csv->text(*id)) : std::to_string(++impl_->rows),
                 std::move(*text)};
}

}  // namespace reprise::data
