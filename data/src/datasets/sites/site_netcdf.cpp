// Reads one site's daily series from a netCDF file, whose times follow the CF conventions.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "datasets/sites/netcdf_file.h"
#include "datasets/sites/series.h"
#include "datasets/sites/site_file.h"
#include "reprise/core/detail/input_file.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSince = " since ";
constexpr std::pair<std::string_view, double> kUnitsInADay[] = {{"day", 1},
                                                                {"hour", 24},
                                                                {"minute", 1440},
                                                                {"second", 86'400},
                                                                {"millisecond", 864e5},
                                                                {"microsecond", 864e8},
                                                                {"nanosecond", 864e11}};
constexpr double kMostDaysFromOrigin = 4e6;

/// The axis of time, and the variables along it alone.
struct NetcdfSeries {
  explicit NetcdfSeries(const fs::path& path)
      : name(path.string()), file(path), variables(file.variables()) {
    std::vector<NetcdfFile::Variable> times = variables;
    std::erase_if(times, [&](const auto& variable) {
      return variable.dimensions.size() > 1 ||
             file.text(variable, "units").find(kSince) == std::string::npos;
    });
    if (times.empty()) {
      fail("{}: no variable holds dates, with units such as \"days since 1980-01-01\".", name);
    }
    time = std::ranges::max(times, {}, [](const auto& variable) {
      return std::pair(variable.size, variable.name == "date" || variable.name == "time");
    });
    std::erase_if(variables, [&](const auto& variable) {
      return variable.id == time.id || variable.dimensions != time.dimensions;
    });
    check_column_count(path, variables.size());
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names(variables.size());
    std::ranges::transform(variables, names.begin(), &NetcdfFile::Variable::name);
    return names;
  }

  std::vector<data::Date> dates() const {
    const std::string calendar = lower_case(file.text(time, "calendar"));
    if (!calendar.empty() && calendar != "standard" && !calendar.ends_with("gregorian")) {
      fail("{}: the calendar is {}. Convert it to the Gregorian one.", name, excerpt(calendar));
    }
    const std::string units = file.text(time, "units");
    const std::string start = units.substr(units.find(kSince) + kSince.size());
    const auto origin = data::Date::parse(start);
    const auto* unit = std::ranges::find_if(kUnitsInADay, [&](const auto& known) {
      return lower_case(units).starts_with(known.first);
    });
    if (!origin || unit == std::end(kUnitsInADay)) {
      fail("{}: expected units such as \"days since 1980-01-01\" for {}, found {}.", name,
           excerpt(time.name), excerpt(units));
    }
    double time_of_origin = 0;
    if (const std::size_t colon = start.find(':'); colon != std::string::npos) {
      const auto number_at = [&](std::size_t at) {
        return static_cast<double>(std::strtol(&start[at], nullptr, 10));
      };
      time_of_origin =
          number_at(start.find_last_of(" T", colon) + 1) / 24 + number_at(colon + 1) / 1440;
    }
    std::vector<data::Date> dates;
    for (const double value : file.values(time)) {
      const double days = std::floor(value / unit->second + time_of_origin + 1e-6);
      if (!(std::abs(days) < kMostDaysFromOrigin)) {
        fail_at(name, std::ssize(dates) + 1, "{} {} is not a date.", value, units);
      }
      dates.push_back(*origin + static_cast<std::int64_t>(days));
    }
    return dates;
  }

  std::string name;
  NetcdfFile file;
  std::vector<NetcdfFile::Variable> variables;
  NetcdfFile::Variable time;
};

}  // namespace

std::vector<std::string> netcdf_site_columns(const fs::path& path) {
  const std::vector<std::string> names = NetcdfSeries(path).names();
  if (names.empty()) fail("{}: no variable has one number for each date.", path.string());
  return names;
}

data::Site read_netcdf_site(const fs::path& path, std::span<const std::string> columns,
                            const data::SiteDatasetOptions& options) {
  const NetcdfSeries series(path);
  std::vector<std::size_t> filled;
  std::vector<std::vector<double>> values;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const auto found = std::ranges::find(series.variables, columns[i], &NetcdfFile::Variable::name);
    if (found != series.variables.end()) {
      filled.push_back(i);
      values.push_back(series.file.values(*found));
    } else if (!is_optional(columns[i], options)) {
      fail("{}: there is no variable {} with one number for each date, only {}.", series.name,
           excerpt(columns[i]), excerpts(series.names()));
    }
  }
  DatedRows rows(path, filled, options.period);
  std::int64_t row = 0;
  for (const data::Date date : series.dates()) {
    rows.add(row + 1, date, [&](std::size_t i) {
      return std::ranges::count(options.gap_values, values[i][row]) > 0 ? NAN : values[i][row];
    });
    ++row;
  }
  return join_by_date({&rows, 1}, columns.size());
}

}  // namespace reprise::detail
