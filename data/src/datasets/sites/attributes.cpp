// Joins tables of static attributes to the sites, by site id.
#include "datasets/sites/attributes.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "datasets/sites/series.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;
using data::CsvReader;
using data::SiteDataset;
using data::SiteDatasetOptions;

constexpr const char* kIdNames[] = {"gauge_id", "site_id", "basin_id", "station_id", "id",
                                    "site_no",  "gauge",   "site",     "basin",      "station"};

CsvReader open(const fs::path& path, const SiteDatasetOptions& options) {
  data::CsvOptions layout = options.csv;
  layout.known_columns.insert(layout.known_columns.end(), std::begin(kIdNames), std::end(kIdNames));
  if (!options.id_column.empty()) layout.known_columns.push_back(options.id_column);
  CsvReader csv(path, layout);
  if (csv.header().empty()) fail("{}: the table has no header to name its columns.", path.string());
  check_column_count(path, csv.columns());
  return csv;
}

std::size_t find_id_column(const CsvReader& csv, const SiteDatasetOptions& options) {
  if (!options.id_column.empty()) return csv.column(options.id_column);
  for (const char* name : kIdNames) {
    if (const std::optional<std::size_t> column = csv.find_column(name)) return *column;
  }
  return 0;
}

std::vector<std::string> numeric_names(std::span<const fs::path> tables,
                                       const SiteDatasetOptions& options) {
  std::vector<std::string> names;
  for (const fs::path& table : tables) {
    CsvReader csv = open(table, options);
    const std::size_t id = find_id_column(csv, options);
    const std::vector<bool> is_numeric = find_numeric_columns(csv);
    for (std::size_t column = 0; column < csv.columns(); ++column) {
      const std::string& name = csv.header()[column];
      if (!is_numeric[column] || column == id || name.empty()) continue;
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

/// Finds a site by its id, or else by that id without its leading zeros.
class SiteIndex {
 public:
  explicit SiteIndex(std::span<const data::Site> sites) {
    for (std::size_t i = 0; i < sites.size(); ++i) positions_[sites[i].id] = i;
    for (std::size_t i = 0; i < sites.size(); ++i) {
      positions_.try_emplace(without_leading_zeros(sites[i].id), i);
    }
  }

  std::optional<std::size_t> find(std::string_view id) const {
    const auto found = positions_.find(id);
    return found == positions_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::map<std::string_view, std::size_t> positions_;
};

struct Source {
  std::size_t attribute, column;
};

/// For each attribute and then each site, the table that has given its value.
using Origins = std::vector<std::vector<const fs::path*>>;

void read_rows(SiteDataset& dataset, const fs::path& table, CsvReader& csv,
               std::span<const Source> sources, Origins& origins,
               const SiteDatasetOptions& options) {
  const std::size_t id = find_id_column(csv, options);
  const SiteIndex index(dataset.sites);
  std::vector<std::int64_t> lines(dataset.sites.size());
  while (csv.next()) {
    const std::optional<std::size_t> site = index.find(composed(trim(csv.text(id))));
    if (!site) continue;
    if (const std::int64_t earlier = std::exchange(lines[*site], csv.line()); earlier != 0) {
      csv.fail(fmt::format("site {} is already on line {}.", excerpt(csv.text(id)), earlier));
    }
    for (const auto& [attribute, column] : sources) {
      if (const fs::path* other = std::exchange(origins[attribute][*site], &table)) {
        fail("the attribute {} is in both {} and {}. Rename one.",
             excerpt(dataset.attribute_names[attribute]), other->string(), table.string());
      }
      if (csv.is_missing(column)) continue;
      const double value = csv.number(column);
      if (std::ranges::count(options.gap_values, value) > 0) continue;
      dataset.sites[*site].attributes[attribute] = value;
    }
  }
}

}  // namespace

void read_attributes(SiteDataset& dataset, std::span<const fs::path> tables,
                     const std::string& expected, const SiteDatasetOptions& options) {
  dataset.attribute_names =
      options.attributes ? *options.attributes : numeric_names(tables, options);
  const std::vector<std::string>& names = dataset.attribute_names;
  if (names.empty()) return;
  if (tables.empty())
    fail("{}: there is no such table, to take {} from.", expected, excerpts(names));
  for (data::Site& site : dataset.sites) {
    site.attributes.assign(names.size(), std::numeric_limits<double>::quiet_NaN());
  }

  // Tables may divide the attributes among them, or the sites, or both.
  Origins origins(names.size(), std::vector<const fs::path*>(dataset.sites.size()));
  std::vector<const fs::path*> table_of(names.size());
  for (const fs::path& table : tables) {
    CsvReader csv = open(table, options);
    std::vector<Source> sources;
    for (std::size_t attribute = 0; attribute < names.size(); ++attribute) {
      const std::optional<std::size_t> column =
          tables.size() == 1 ? csv.column(names[attribute]) : csv.find_column(names[attribute]);
      if (!column) continue;
      table_of[attribute] = &table;
      sources.push_back({attribute, *column});
    }
    if (!sources.empty()) read_rows(dataset, table, csv, sources, origins, options);
  }
  for (std::size_t attribute = 0; attribute < names.size(); ++attribute) {
    if (table_of[attribute] == nullptr) {
      fail("{}: no table has the attribute {}. They have {}.", expected, excerpt(names[attribute]),
           excerpts(numeric_names(tables, options)));
    }
    const auto absent = std::ranges::find(origins[attribute], nullptr);
    if (absent == origins[attribute].end()) continue;
    const CsvReader csv = open(*table_of[attribute], options);
    fail("{}: no row has site {} in column {}. Add one, or set the option id_column.",
         table_of[attribute]->string(),
         excerpt(dataset.sites[absent - origins[attribute].begin()].id),
         excerpt(csv.header()[find_id_column(csv, options)]));
  }
}

}  // namespace reprise::detail
