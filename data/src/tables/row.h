// The syntax of a CSV row: RFC 4180's quoting, with any separator and any line end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace reprise::detail {

struct CsvDialect {
  char separator = ',';  ///< A space stands for any run of spaces and tabs.
  bool quotes = true;
  bool line_breaks = false;  ///< As in CsvOptions.
};

/// Splits one row of text into fields. It copies only those that hold an escape.
class CsvRow {
 public:
  static constexpr std::size_t kMaxFields = std::size_t{1} << 20;

  enum class Status : std::uint8_t {
    complete,
    needs_more_text,
    unclosed_quote,
    text_after_quote,
    too_many_fields,
  };

  /// Splits the row that starts `text`. `holds_end` says that no more text will follow.
  Status split(std::string_view text, bool holds_end, CsvDialect dialect);

  // The accessors below describe a complete row, and are valid as long as its text is.
  std::span<const std::string_view> fields() const { return {fields_.data(), count_}; }
  /// The number of fields, not counting empty ones at the end. 0 for a blank row.
  std::size_t filled() const;
  /// The row's length, with its line end.
  std::size_t bytes() const { return bytes_; }
  std::int64_t lines() const { return lines_; }

 private:
  void unescape();

  std::vector<std::string_view> fields_;  // Only ever grows; `count_` of them are in use.
  std::size_t count_ = 0;
  std::vector<std::size_t> escaped_;  // The fields with a doubled quote or a line break.
  std::vector<char> unescaped_;
  std::size_t bytes_ = 0;
  std::int64_t lines_ = 0;
};

}  // namespace reprise::detail
