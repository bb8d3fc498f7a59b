// Finds each site's files, and joins their rows by date into one daily series.
#include "datasets/sites/series.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "reprise/core/detail/input_file.h"
#include "tables/listing.h"
#include "tables/numbers.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;
using data::CsvReader;
using data::Date;
using data::Site;

/// Columns are limited because each is looked up by name in a linear search.
constexpr std::size_t kMostColumns = 4096;
/// What the files leave out takes memory that none of their bytes account for.
constexpr std::int64_t kMostDaysLeftOut = std::int64_t{1} << 16;
constexpr std::int64_t kMostValuesLeftOut = std::int64_t{1} << 24;

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace

std::vector<fs::path> files_in(const fs::path& folder) {
  return is_folder(folder) ? Listing(folder).files : std::vector<fs::path>();
}

std::vector<fs::path> folders_in(const fs::path& folder) {
  return is_folder(folder) ? Listing(folder).folders : std::vector<fs::path>();
}

std::string_view without_leading_zeros(std::string_view id) {
  if (!std::ranges::all_of(id, is_digit)) return id;
  while (id.size() > 1 && id[0] == '0') id.remove_prefix(1);
  return id;
}

SiteFiles::SiteFiles(fs::path folder, std::string pattern)
    : folder_(std::move(folder)), pattern_(std::move(pattern)) {}

void SiteFiles::add(const std::string& id, const fs::path& file) { files_.emplace(id, file); }

std::vector<std::string> SiteFiles::ids() const {
  if (files_.empty()) fail("{}: there are no files named {}.", folder_.string(), pattern_);
  std::vector<std::string> ids;
  ids.reserve(files_.size());
  for (const auto& [id, file] : files_) ids.push_back(id);
  return ids;
}

const fs::path& SiteFiles::file_of(const std::string& id) const {
  const auto [first, end] = files_.equal_range(id);
  if (first == end) {
    const auto similar = std::ranges::find(files_, without_leading_zeros(id), [](const auto& file) {
      return without_leading_zeros(file.first);
    });
    fail("{}: there is no file {} for site {}.{}", folder_.string(), pattern_, excerpt(id),
         similar == files_.end()
             ? ""
             : fmt::format(" There is one for {}: leading zeros count.", excerpt(similar->first)));
  }
  if (const auto second = std::next(first); second != end) {
    fail("site {} has two files, {} and {}. Remove one.", excerpt(id), first->second.string(),
         second->second.string());
  }
  return first->second;
}

void check_column_count(const fs::path& file, std::size_t columns) {
  if (columns <= kMostColumns) return;
  fail("{}: the file has more than the limit of {} columns.", file.string(), kMostColumns);
}

std::vector<bool> find_numeric_columns(CsvReader& csv) {
  std::vector<std::int64_t> balances(csv.columns());
  while (csv.next()) {
    for (std::size_t column = 0; column < csv.columns(); ++column) {
      if (!csv.is_missing(column)) balances[column] += is_number(csv.text(column)) ? 1 : -1;
    }
  }
  std::vector<bool> is_numeric(csv.columns());
  for (std::size_t i = 0; i < csv.columns(); ++i) is_numeric[i] = balances[i] >= 0;
  return is_numeric;
}

Date date_in(const CsvReader& csv, const std::array<std::size_t, 3>& columns) {
  const auto part = [&](std::size_t i) {
    return static_cast<int>(std::clamp<std::int64_t>(csv.integer(columns[i]), 0, 10'000));
  };
  const std::optional<Date> date = Date::of({part(0), part(1), part(2)});
  if (!date) {
    csv.fail(fmt::format("year {}, month {} and day {} are not a date.", csv.text(columns[0]),
                         csv.text(columns[1]), csv.text(columns[2])));
  }
  return *date;
}

DatedRows::DatedRows(const fs::path& file, std::vector<std::size_t> columns,
                     std::optional<data::Period> wanted)
    : file_(file.string()), columns_(std::move(columns)), wanted_(wanted) {}

float DatedRows::narrow(std::int64_t line, double value) const {
  if (std::abs(value) > std::numeric_limits<float>::max()) {
    fail_at(file_, line, "{} is too large for float32.", value);
  }
  return static_cast<float>(value);
}

void DatedRows::write_into(Site& site, std::size_t width) const {
  std::vector<std::int64_t> line_of_day(site.period.days());
  auto value = values_.begin();
  for (const auto& [date, line] : rows_) {
    const std::int64_t day = date - site.period.first;
    if (const std::int64_t earlier = std::exchange(line_of_day[day], line); earlier != 0) {
      fail_at(file_, line, "{} is already on line {}. A site has one row for each day.",
              to_string(date), earlier);
    }
    for (const std::size_t column : columns_) site.values[day * width + column] = *value++;
  }
}

Site join_by_date(std::span<const DatedRows> files, std::size_t width) {
  Site site{.period = {Date(), Date() - 1}};
  data::Period& period = site.period;
  std::string first_place, last_place;
  std::int64_t rows = 0;
  std::int64_t values = 0;
  for (const DatedRows& file : files) {
    if (file.is_empty_file_) fail("{}: the file has no days.", file.file_);
    if (file.rows_.empty()) continue;
    const auto [first, last] = std::ranges::minmax(file.rows_, {}, &DatedRows::Row::date);
    if (rows == 0 || first.date < period.first) {
      period.first = first.date;
      first_place = fmt::format("{}:{}", file.file_, first.line);
    }
    if (rows == 0 || last.date > period.last) {
      period.last = last.date;
      last_place = fmt::format("{}:{}", file.file_, last.line);
    }
    rows += std::ssize(file.rows_);
    values += std::ssize(file.values_);
  }
  if (period.days() - rows > kMostDaysLeftOut ||
      period.days() * static_cast<std::int64_t>(width) - values > kMostValuesLeftOut) {
    fail(
        "{}: from {} here to {} at {} there are {} days, but only {} rows. A site may leave out up "
        "to {} days and {} values. Is a year mistyped?",
        first_place, to_string(period.first), to_string(period.last), last_place, period.days(),
        rows, kMostDaysLeftOut, kMostValuesLeftOut);
  }
  site.values.assign(period.days() * width, std::numeric_limits<float>::quiet_NaN());
  for (const DatedRows& file : files) file.write_into(site, width);
  return site;
}

bool is_optional(const std::string& column, const data::SiteDatasetOptions& options) {
  return std::ranges::count(options.optional_columns, column) > 0;
}

}  // namespace reprise::detail
