// What the readers of daily series share: finding the files, and joining their rows by date.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/data/csv.h"
#include "reprise/data/site_dataset.h"

namespace reprise::detail {

/// The files in a folder that are not hidden, sorted. None if there is no such folder.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);
/// The folders in a folder that are not hidden, sorted. None if there is no such folder.
std::vector<std::filesystem::path> folders_in(const std::filesystem::path& folder);

/// A spreadsheet turns the id 01022500 into 1022500. This gives the latter for both.
std::string_view without_leading_zeros(std::string_view id);

/// A file for each site.
class SiteFiles {
 public:
  /// `pattern` shows the files' names in a message.
  SiteFiles(std::filesystem::path folder, std::string pattern);

  void add(const std::string& id, const std::filesystem::path& file);
  /// The sites' ids, sorted. Throws if there are none.
  std::vector<std::string> ids() const;
  bool has(const std::string& id) const { return files_.contains(id); }
  /// Throws unless the site has exactly one file.
  const std::filesystem::path& file_of(const std::string& id) const;

 private:
  std::filesystem::path folder_;
  std::string pattern_;
  std::multimap<std::string, std::filesystem::path> files_;
};

/// Throws if `columns` is more than a file of series or attributes may have.
void check_column_count(const std::filesystem::path& file, std::size_t columns);

/// For each column, whether the rows that are left have no more words than numbers in it.
std::vector<bool> find_numeric_columns(data::CsvReader& csv);

/// The date in three columns of the current row: year, month and day.
data::Date date_in(const data::CsvReader& csv, const std::array<std::size_t, 3>& columns);

/// What one file adds to a site.
class DatedRows {
 public:
  /// `columns` are those of the site that a row fills.
  DatedRows(const std::filesystem::path& file, std::vector<std::size_t> columns,
            std::optional<data::Period> wanted);

  /// Takes a row, if its date is wanted. `value(i)` gives the row's value for
  /// `columns[i]`.
  template <class Value>
  void add(std::int64_t line, data::Date date, const Value& value) {
    is_empty_file_ = false;
    if (wanted_ && !wanted_->contains(date)) return;
    rows_.push_back({date, line});
    for (std::size_t i = 0; i < columns_.size(); ++i) values_.push_back(narrow(line, value(i)));
  }

  /// A site of `width` columns. Throws if a file has a date twice, or had no rows at all.
  friend data::Site join_by_date(std::span<const DatedRows> files, std::size_t width);

 private:
  struct Row {
    data::Date date;
    std::int64_t line;
  };

  float narrow(std::int64_t line, double value) const;
  void write_into(data::Site& site, std::size_t width) const;

  std::string file_;
  std::vector<std::size_t> columns_;
  std::optional<data::Period> wanted_;
  std::vector<Row> rows_;
  std::vector<float> values_;
  bool is_empty_file_ = true;
};

data::Site join_by_date(std::span<const DatedRows> files, std::size_t width);

/// Whether a site may lack the column.
bool is_optional(const std::string& column, const data::SiteDatasetOptions& options);

}  // namespace reprise::detail
