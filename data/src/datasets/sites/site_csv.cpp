// Reads one site's daily series from a CSV file.
#include <algorithm>
#include <cmath>
#include <optional>

#include "datasets/sites/series.h"
#include "datasets/sites/site_file.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;
using namespace data;

constexpr const char* kDateNames[] = {"date", "datetime", "timestamp", "time", "day"};

CsvReader open_series(const fs::path& path, const SiteDatasetOptions& options) {
  CsvOptions layout = options.csv;
  std::vector<std::string>& known = layout.known_columns;
  known.insert(known.end(), std::begin(kDateNames), std::end(kDateNames));
  known.insert(known.end(), options.columns.begin(), options.columns.end());
  if (!options.date_column.empty()) known.push_back(options.date_column);
  CsvReader csv(path, layout);
  if (csv.columns() == 0) fail("{}: the file has no days.", path.string());
  if (csv.header().empty()) fail("{}: the file has no header to name its columns.", path.string());
  check_column_count(path, csv.columns());
  return csv;
}

/// Reads the dates of one file: from a column, or from three for year, month and day.
class Dates {
 public:
  Dates(const fs::path& path, const CsvReader& csv, const SiteDatasetOptions& options)
      : path_(path), options_(options), columns_(find_columns(csv)), order_(options.date_order) {}

  bool reads(std::size_t column) const { return std::ranges::count(columns_, column) > 0; }

  Date read(const CsvReader& csv) {
    if (columns_.size() == 3) return date_in(csv, {columns_[0], columns_[1], columns_[2]});
    const std::string_view text = csv.text(columns_[0]);
    if (const std::optional<Date> date = Date::parse(text, order_)) return *date;

    const bool needs_order =
        Date::parse(text, DateOrder::day_first) || Date::parse(text, DateOrder::month_first);
    if (!needs_order) {
      csv.fail(fmt::format("expected a date such as 2024-02-29 in column {}, found {}.",
                           excerpt(csv.header()[columns_[0]]), excerpt(text)));
    }
    if (order_) {
      csv.fail(fmt::format(
          "{} is not a date if the {} comes first, as {}.", excerpt(text),
          order_ == DateOrder::day_first ? "day" : "month",
          options_.date_order ? "the option date_order says" : "it does in other rows"));
    }
    order_ = find_order();
    if (!order_) {
      csv.fail(fmt::format(
          "{} could have the day or the month first, and no row shows which. Set the option "
          "date_order.",
          excerpt(text)));
    }
    return read(csv);
  }

 private:
  std::vector<std::size_t> find_columns(const CsvReader& csv) const {
    if (!options_.date_column.empty()) return {csv.column(options_.date_column)};
    if (const std::optional<std::size_t> date = csv.find_column("date")) return {*date};
    const std::optional<std::size_t> year = csv.find_column("year");
    const std::optional<std::size_t> day = csv.find_column("day");
    for (const char* name : {"month", "mnth"}) {
      const std::optional<std::size_t> month = csv.find_column(name);
      if (year && month && day) return {*year, *month, *day};
    }
    for (const char* name : kDateNames) {
      if (const std::optional<std::size_t> column = csv.find_column(name)) return {*column};
    }
    if (csv.header()[0].empty()) return {0};  // pandas writes its index so.
    fail("{}: none of the columns {} is called date. Set the option date_column.", path_.string(),
         excerpts(csv.header()));
  }

  /// Settles the order of day and month by the first date that can be read in only one way.
  std::optional<DateOrder> find_order() const {
    for (CsvReader csv = open_series(path_, options_); csv.next();) {
      const std::string_view text = csv.text(columns_[0]);
      const bool day_first = Date::parse(text, DateOrder::day_first).has_value();
      const bool month_first = Date::parse(text, DateOrder::month_first).has_value();
      if (day_first != month_first)
        return day_first ? DateOrder::day_first : DateOrder::month_first;
    }
    return std::nullopt;
  }

  const fs::path& path_;
  const SiteDatasetOptions& options_;
  std::vector<std::size_t> columns_;
  std::optional<DateOrder> order_;
};

}  // namespace

std::vector<std::string> csv_site_columns(const fs::path& path, const SiteDatasetOptions& options) {
  CsvReader csv = open_series(path, options);
  const Dates dates(path, csv, options);
  const std::vector<bool> is_numeric = find_numeric_columns(csv);
  std::vector<std::string> names;
  for (std::size_t column = 0; column < csv.columns(); ++column) {
    const std::string& name = csv.header()[column];
    if (is_numeric[column] && !dates.reads(column) && !name.empty()) names.push_back(name);
  }
  if (names.empty()) fail("{}: no column but the date holds numbers.", path.string());
  return names;
}

Site read_csv_site(const fs::path& path, std::span<const std::string> columns,
                   const SiteDatasetOptions& options) {
  CsvReader csv = open_series(path, options);
  Dates dates(path, csv, options);
  std::vector<std::size_t> filled, fields;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (is_optional(columns[i], options) && !csv.find_column(columns[i])) continue;
    filled.push_back(i);
    fields.push_back(csv.column(columns[i]));
  }

  DatedRows rows(path, filled, options.period);
  while (csv.next()) {
    rows.add(csv.line(), dates.read(csv), [&](std::size_t i) {
      const double value = csv.is_missing(fields[i]) ? NAN : csv.number(fields[i]);
      return std::ranges::count(options.gap_values, value) > 0 ? NAN : value;
    });
  }
  return join_by_date({&rows, 1}, columns.size());
}

}  // namespace reprise::detail
