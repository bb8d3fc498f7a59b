// Reads daily time series from a CSV file for each site.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "datasets/sites/attributes.h"
#include "datasets/sites/series.h"
#include "reprise/data/site_dataset.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::data {
namespace {

namespace fs = std::filesystem;
using detail::excerpt;
using detail::fail;

constexpr const char* kDateNames[] = {"date", "datetime", "timestamp", "time", "day"};

CsvReader open(const fs::path& path, const SiteDatasetOptions& options) {
  CsvOptions layout = options.csv;
  std::vector<std::string>& known = layout.known_columns;
  known.insert(known.end(), std::begin(kDateNames), std::end(kDateNames));
  known.insert(known.end(), options.columns.begin(), options.columns.end());
  if (!options.date_column.empty()) known.push_back(options.date_column);
  CsvReader csv(path, layout);
  if (csv.columns() == 0) fail("{}: the file has no days.", path.string());
  if (csv.header().empty()) fail("{}: the file has no header to name its columns.", path.string());
  detail::check_column_count(path, csv.columns());
  return csv;
}

/// Reads the dates of one file: from a column, or from three for year, month and day.
class Dates {
 public:
  Dates(const fs::path& path, const CsvReader& csv, const SiteDatasetOptions& options)
      : path_(path), options_(options), columns_(find_columns(csv)), order_(options.date_order) {}

  bool reads(std::size_t column) const { return std::ranges::count(columns_, column) > 0; }

  Date read(const CsvReader& csv) {
    if (columns_.size() == 3) return detail::date_in(csv, {columns_[0], columns_[1], columns_[2]});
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
         detail::excerpts(csv.header()));
  }

  /// Settles the order of day and month by the first date that can be read in only one way.
  std::optional<DateOrder> find_order() const {
    for (CsvReader csv = open(path_, options_); csv.next();) {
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

std::vector<std::string> numeric_columns(const fs::path& path, const SiteDatasetOptions& options) {
  CsvReader csv = open(path, options);
  const Dates dates(path, csv, options);
  const std::vector<bool> is_numeric = detail::find_numeric_columns(csv);
  std::vector<std::string> names;
  for (std::size_t column = 0; column < csv.columns(); ++column) {
    const std::string& name = csv.header()[column];
    if (is_numeric[column] && !dates.reads(column) && !name.empty()) names.push_back(name);
  }
  if (names.empty()) fail("{}: no column but the date holds numbers.", path.string());
  return names;
}

Site read_site(const fs::path& path, std::span<const std::string> columns,
               const SiteDatasetOptions& options) {
  CsvReader csv = open(path, options);
  Dates dates(path, csv, options);
  std::vector<std::size_t> filled(columns.size()), fields(columns.size());
  std::iota(filled.begin(), filled.end(), 0);
  std::ranges::transform(columns, fields.begin(),
                         [&](const auto& name) { return csv.column(name); });

  detail::DatedRows rows(path, filled, options.period);
  while (csv.next()) {
    rows.add(csv, dates.read(csv), [&](std::size_t i) {
      const double value = csv.is_missing(fields[i]) ? NAN : csv.number(fields[i]);
      return std::ranges::count(options.gap_values, value) > 0 ? NAN : value;
    });
  }
  return detail::join_by_date({&rows, 1}, columns.size());
}

std::vector<fs::path> tables_in(const fs::path& folder) {
  std::vector<fs::path> files = detail::files_in(folder);
  std::erase_if(files, [](const fs::path& file) {
    const std::string extension = detail::lower_case(file.extension().string());
    return extension != ".csv" && extension != ".tsv";
  });
  return files;
}

bool holds_attributes(const fs::path& file) {
  return detail::lower_case(file.stem().string()).find("attributes") != std::string::npos;
}

}  // namespace

SiteDataset read_site_csvs(const fs::path& path, const SiteDatasetOptions& options) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) fail("{}: there is no such file or folder.", path.string());
  const bool is_folder = fs::is_directory(path, ignored);
  const fs::path series =
      fs::is_directory(path / "time_series", ignored) ? path / "time_series" : path;

  detail::SiteFiles files(series, "<id>.csv");
  if (!is_folder) files.add(detail::composed(path.stem().string()), path);
  for (const fs::path& file : tables_in(series)) {
    if (!holds_attributes(file)) files.add(detail::composed(file.stem().string()), file);
  }
  std::vector<fs::path> tables = tables_in(path / "attributes");
  std::ranges::copy_if(tables_in(path), std::back_inserter(tables), holds_attributes);

  std::vector<std::string> ids = options.sites.empty() ? files.ids() : options.sites;
  std::ranges::transform(ids, ids.begin(), detail::composed);
  SiteDataset dataset{.columns = options.columns};
  if (dataset.columns.empty()) dataset.columns = numeric_columns(files.file_of(ids[0]), options);
  dataset.sites = detail::read_sites(ids, [&](const std::string& id) {
    return read_site(files.file_of(id), dataset.columns, options);
  });
  detail::read_attributes(dataset, tables, (path / "attributes.csv").string(), options);
  return dataset;
}

std::vector<std::string> read_site_list(const fs::path& path) {
  std::vector<std::string> ids;
  std::map<std::string, std::int64_t> lines;
  for (CsvReader csv(path, {.separator = ',', .header = false}); csv.next();) {
    if (csv.columns() > 1 && !csv.text(1).empty()) csv.fail("expected one id on each line.");
    const std::string& id = ids.emplace_back(detail::composed(detail::trim(csv.text(0))));
    if (const auto [earlier, is_new] = lines.try_emplace(id, csv.line()); !is_new) {
      csv.fail(fmt::format("site {} is already on line {}.", excerpt(id), earlier->second));
    }
  }
  if (ids.empty()) fail("{}: the file lists no sites.", path.string());
  return ids;
}

}  // namespace reprise::data
