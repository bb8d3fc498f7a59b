// A streaming reader of CSV (RFC 4180) and its dialects, which detects the separator, the header
// and the decimal mark.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::data {

/// An option that is left out is detected. Where a file can be read in two ways, the reader throws
/// and names the option that decides.
struct CsvOptions {
  /// Detected among comma, semicolon, tab and '|'. A space stands for any run of spaces and tabs.
  std::optional<char> separator = std::nullopt;
  /// Whether the first row names the columns.
  std::optional<bool> header = std::nullopt;
  /// Names that give the header away where nothing else does, as in a table without numbers.
  std::vector<std::string> known_columns = {};
  /// '.' or ','.
  std::optional<char> decimal_mark = std::nullopt;
  /// The number of lines above the table, such as a title.
  std::optional<std::int64_t> skip_lines = std::nullopt;
  /// False makes a quotation mark an ordinary character.
  bool quotes = true;
  /// Says that quoted fields hold line breaks, even where their lines look like rows of their own.
  bool line_breaks = false;
  /// A name that iconv knows, such as "windows-1252". Left out, the file is read as UTF-8. A
  /// byte-order mark overrides this option.
  std::string encoding = {};
};

/// Reads a table of text row by row, in memory that does not grow with the file. It may be gzipped.
///
///     CsvReader csv("scene.csv");
///     const std::size_t x = csv.column("x");
///     while (csv.next()) total += csv.number(x);
///
/// Columns count from 0. Errors read "file:line: cause", and count lines and columns from 1.
class CsvReader {
 public:
  explicit CsvReader(const std::filesystem::path& path, const CsvOptions& options = {});
  CsvReader(CsvReader&&) noexcept;
  CsvReader& operator=(CsvReader&&) noexcept;
  ~CsvReader();

  /// The number of fields in every row; 0 for a file without rows.
  std::size_t columns() const;
  /// Empty if the file has no header.
  const std::vector<std::string>& header() const;
  /// The column of this name. If none is spelled exactly so, letter case, spaces and "_-#" are
  /// ignored. Throws if two columns match.
  std::optional<std::size_t> find_column(std::string_view name) const;
  /// Like `find_column`, but throws if no column has this name.
  std::size_t column(std::string_view name) const;

  /// Moves to the next row that is not blank. False at the end of the file.
  bool next();
  /// The line on which the current row starts.
  std::int64_t line() const;

  /// A field of the current row, in UTF-8, without quotes or padding. Valid until the next call of
  /// `next`.
  std::string_view text(std::size_t column) const;
  /// Whether the field is empty or a usual mark for a gap, such as NA, NaN or null.
  bool is_missing(std::size_t column) const;
  /// Throws unless the field is a finite number. The process's locale plays no part.
  double number(std::size_t column) const;
  /// Throws unless the field is a whole number.
  std::int64_t integer(std::size_t column) const;

  /// Throws an Error about the current row, for the caller's own checks.
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::data
