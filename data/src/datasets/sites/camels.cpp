// Reads the CAMELS US hydrology dataset: each basin's daily forcings, discharge and attributes.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "datasets/sites/attributes.h"
#include "datasets/sites/series.h"
#include "datasets/sites/source.h"
#include "tables/numbers.h"
#include "tables/strings.h"
#include "tables/text_buffer.h"

namespace reprise::data {
namespace {

namespace fs = std::filesystem;
using detail::DatedRows;
using detail::excerpt;
using detail::fail;
using detail::SiteFiles;

constexpr const char* kForcingFolder = "basin_mean_forcing";
constexpr const char* kDischargeFolder = "usgs_streamflow";
constexpr const char* kAttributeFolder = "camels_attributes_v2.0";
constexpr std::int64_t kHeadLines = 4;
constexpr std::size_t kTimeFields = 4;  // Year, month, day and hour.
constexpr double kCubicMetresPerCubicFoot = 0.028316846592;
constexpr double kSecondsPerDay = 86'400;
constexpr double kMillimetresPerMetre = 1000;

/// The files "<id>_...<ending>" in a folder and in its folders, which are the regions.
SiteFiles find_files(const fs::path& folder, std::string_view ending, std::string pattern) {
  SiteFiles files(folder, std::move(pattern));
  std::vector<fs::path> places = detail::folders_in(folder);
  places.push_back(folder);
  for (const fs::path& place : places) {
    for (const fs::path& file : detail::files_in(place)) {
      const std::string name = file.filename().string();
      if (name.ends_with(ending)) files.add(name.substr(0, name.find('_')), file);
    }
  }
  return files;
}

struct Product {
  SiteFiles files;
  std::string suffix;  // Ends the names of the product's columns.
};

std::vector<Product> find_products(const fs::path& folder, std::vector<std::string> names) {
  std::vector<std::string> present;
  for (const fs::path& path : detail::folders_in(folder)) present.push_back(path.filename());
  if (present.empty()) fail("{}: there is no folder of a forcing product in it.", folder.string());
  if (names.empty() && present.size() > 1) {
    fail("{}: there are the products {}. Choose with the option forcings.", folder.string(),
         detail::excerpts(present));
  }
  if (names.empty()) names = present;

  std::vector<Product> products;
  for (const std::string& name : names) {
    if (std::ranges::count(present, name) == 0) {
      fail("{}: there is no product {}, only {}.", folder.string(), excerpt(name),
           detail::excerpts(present));
    }
    products.push_back({find_files(folder / name, "_forcing_leap.txt", "<id>_*_forcing_leap.txt"),
                        names.size() > 1 ? "_" + name : ""});
  }
  return products;
}

/// What stands above a forcing file's days: latitude, elevation, area, and the columns' names.
struct Head {
  Head(const fs::path& path, const std::string& suffix) {
    detail::TextBuffer text(path);
    const auto take_number = [&](const char* what) {
      const std::string_view line = detail::trim(text.peek_line().value_or(""));
      const std::optional<double> number = detail::parse_plain_number(line);
      if (!number) {
        detail::fail_at(text.name(), text.line(), "expected the basin's {}, found {}.", what,
                        excerpt(line));
      }
      text.skip_line();
      return *number;
    };
    take_number("latitude");
    take_number("elevation");
    area = take_number("area in square metres");
    if (area <= 0) detail::fail_at(text.name(), 3, "the basin's area is {} square metres.", area);

    for (std::string_view rest = detail::trim(text.peek_line().value_or("")); !rest.empty();) {
      const std::string_view name = rest.substr(0, rest.find_first_of(" \t"));
      names.emplace_back(name);
      detail::check_column_count(path, names.size());
      rest = detail::trim(rest.substr(name.size()));
    }
    if (names.size() <= kTimeFields || detail::is_number(names[0]) ||
        !std::ranges::all_of(names, detail::is_text)) {
      detail::fail_at(text.name(), kHeadLines, "expected the names of the columns, found {}.",
                      excerpt(text.peek_line().value_or("")));
    }
    is_irregular = detail::lower_case(names[0]) != "year";
    if (!is_irregular) names.erase(names.begin(), names.begin() + kTimeFields);
    for (std::string& name : names) name += suffix;
  }

  std::optional<std::size_t> field_of(const std::string& column) const {
    const auto found = std::ranges::find_if(names, [&](const std::string& name) {
      return is_irregular ? detail::lower_case(name) == detail::lower_case(column) : name == column;
    });
    if (found == names.end()) return std::nullopt;
    return kTimeFields + (found - names.begin());
  }

  double area = 0;
  std::vector<std::string> names;  // Of the fields after the time.
  /// Four of Maurer's files name no time fields, and spell the others in lower case.
  bool is_irregular = false;
};

CsvReader open_rows(const fs::path& path, std::int64_t skip_lines) {
  return CsvReader(
      path, {.separator = ' ', .header = false, .decimal_mark = '.', .skip_lines = skip_lines});
}

DatedRows read_forcings(const fs::path& path, const Head& head,
                        std::span<const std::string> columns, std::optional<Period> period) {
  std::vector<std::size_t> filled, fields;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    if (const std::optional<std::size_t> field = head.field_of(columns[column])) {
      filled.push_back(column);
      fields.push_back(*field);
    }
  }
  DatedRows rows(path, std::move(filled), period);
  for (CsvReader csv = open_rows(path, kHeadLines); csv.next();) {
    if (const std::size_t named = kTimeFields + head.names.size(); csv.columns() != named) {
      csv.fail(fmt::format("expected {} fields as in the header, found {}.", named, csv.columns()));
    }
    rows.add(csv.line(), detail::date_in(csv, {0, 1, 2}), [&](std::size_t i) {
      return csv.is_missing(fields[i]) ? NAN : csv.number(fields[i]);
    });
  }
  return rows;
}

/// Each row is the gauge, year, month, day, cubic feet a second, and a flag. A gap is negative.
DatedRows read_discharge(const fs::path& path, double area, std::size_t column,
                         std::optional<Period> period) {
  constexpr std::size_t kFlow = 4;
  const double scale = kCubicMetresPerCubicFoot * kSecondsPerDay * kMillimetresPerMetre / area;
  DatedRows rows(path, {column}, period);
  for (CsvReader csv = open_rows(path, 0); csv.next();) {
    if (csv.columns() <= kFlow) csv.fail("expected a gauge, year, month, day and discharge.");
    rows.add(csv.line(), detail::date_in(csv, {1, 2, 3}), [&](std::size_t) {
      const double flow = csv.is_missing(kFlow) ? -1 : csv.number(kFlow);
      return flow < 0 ? NAN : flow * scale;
    });
  }
  return rows;
}

class Basins {
 public:
  Basins(const fs::path& folder, const std::vector<std::string>& forcings)
      : products_(find_products(folder / kForcingFolder, forcings)),
        discharge_(find_files(folder / kDischargeFolder, "_streamflow_qc.txt",
                              "<id>_streamflow_qc.txt")) {}

  std::vector<std::string> ids() const { return products_[0].files.ids(); }

  std::vector<std::string> columns_of(const std::string& id) const {
    std::vector<std::string> columns;
    for (const auto& [files, suffix] : products_) {
      const Head head(files.file_of(id), suffix);
      columns.insert(columns.end(), head.names.begin(), head.names.end());
    }
    columns.emplace_back(kCamelsDischarge);
    return columns;
  }

  Site read(const std::string& id, std::span<const std::string> columns,
            const SiteDatasetOptions& options) const {
    const std::optional<Period> period = options.period;
    std::vector<Head> heads;
    std::vector<DatedRows> rows;
    for (const auto& [files, suffix] : products_) {
      const fs::path& path = files.file_of(id);
      rows.push_back(read_forcings(path, heads.emplace_back(path, suffix), columns, period));
    }
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const auto has_it = [&](const Head& head) {
        return head.field_of(columns[column]).has_value();
      };
      const bool is_optional = detail::is_optional(columns[column], options);
      if (columns[column] == kCamelsDischarge) {
        if (is_optional && !discharge_.has(id)) continue;
        rows.push_back(read_discharge(discharge_.file_of(id), heads.back().area, column, period));
      } else if (!is_optional && std::ranges::none_of(heads, has_it)) {
        detail::fail_at(products_[0].files.file_of(id).string(), kHeadLines,
                        "there is no column {}. The columns are {}.", excerpt(columns[column]),
                        fmt::join(columns_of(id), ", "));
      }
    }
    return join_by_date(rows, columns.size());
  }

 private:
  std::vector<Product> products_;
  SiteFiles discharge_;
};

/// The attribute tables are a download of their own, which people also unpack beside the other
/// folders.
std::vector<fs::path> find_attribute_tables(const fs::path& folder) {
  const auto tables_in = [](const fs::path& place) {
    std::vector<fs::path> files = detail::files_in(place);
    std::erase_if(files, [](const fs::path& file) {
      return !file.filename().string().starts_with("camels_") || file.extension() != ".txt";
    });
    return files;
  };
  const std::vector<fs::path> tables = tables_in(folder / kAttributeFolder);
  return tables.empty() ? tables_in(folder) : tables;
}

}  // namespace

bool is_camels_us(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_directory(folder / kForcingFolder, ignored);
}

}  // namespace reprise::data

reprise::detail::SiteSource reprise::detail::open_camels_us(
    const std::filesystem::path& folder, const data::SiteDatasetOptions& options) {
  using namespace data;
  if (!is_camels_us(folder)) {
    fail("{}: this is not a folder of CAMELS US, which holds {} and {}.", folder.string(),
         kForcingFolder, kDischargeFolder);
  }
  const Basins basins(folder, options.forcings);
  const std::vector<std::string> ids = options.sites.empty() ? basins.ids() : options.sites;
  const auto columns = options.columns.empty() ? basins.columns_of(ids[0]) : options.columns;
  return {ids, columns,
          [basins, columns, &options](const std::string& id) {
            return basins.read(id, columns, options);
          },
          [folder, &options](SiteDataset& dataset) {
            read_attributes(dataset, find_attribute_tables(folder),
                            (folder / kAttributeFolder / "camels_*.txt").string(),
                            {.attributes = options.attributes, .csv = {.decimal_mark = '.'}});
          }};
}
