// Finds the file of each site, and the tables of attributes, in a user's folder or Caravan's.
#include <algorithm>
#include <initializer_list>
#include <set>
#include <string_view>

#include "datasets/sites/attributes.h"
#include "datasets/sites/series.h"
#include "datasets/sites/site_file.h"
#include "datasets/sites/source.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

bool ends_in(const fs::path& file, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, lower_case(file.extension().string())) > 0;
}
bool is_table(const fs::path& file) { return ends_in(file, {".csv", ".tsv"}); }
bool is_netcdf(const fs::path& file) { return ends_in(file, {".nc", ".nc4"}); }

bool holds_attributes(const fs::path& file) {
  return lower_case(file.stem().string()).find("attributes") != std::string::npos;
}

std::string id_of(const fs::path& file) { return composed(file.stem().string()); }

/// Caravan has a folder for each of the data sets that it gathers.
void add_files_of_subsets(Paths& files, const fs::path& folder) {
  for (const fs::path& subset : folders_in(folder)) {
    std::ranges::copy(files_in(subset), std::back_inserter(files));
  }
}

bool is_caravan(const fs::path& path) { return !folders_in(path / "timeseries").empty(); }

SiteFiles find_series(const fs::path& path, bool takes_netcdf) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) fail("{}: there is no such file or folder.", path.string());
  const fs::path folder =
      fs::is_directory(path / "time_series", ignored) ? path / "time_series" : path;
  SiteFiles files(folder, takes_netcdf ? "<id>.csv or <id>.nc" : "<id>.csv");
  if (!fs::is_directory(path, ignored)) files.add(id_of(path), path);

  Paths found = files_in(folder);
  for (const char* format : {"csv", "netcdf"})
    add_files_of_subsets(found, path / "timeseries" / format);
  std::erase_if(found, holds_attributes);
  std::set<std::string> in_netcdf;
  for (const fs::path& file : found) {
    if (takes_netcdf && is_netcdf(file)) files.add(*in_netcdf.insert(id_of(file)).first, file);
  }
  for (const fs::path& file : found) {
    if (is_table(file) && !in_netcdf.contains(id_of(file))) files.add(id_of(file), file);
  }
  return files;
}

Paths find_tables(const fs::path& path) {
  Paths tables = files_in(path / "attributes");
  if (is_caravan(path)) add_files_of_subsets(tables, path / "attributes");
  std::ranges::copy_if(files_in(path), std::back_inserter(tables), holds_attributes);
  std::erase_if(tables, [](const fs::path& file) { return !is_table(file); });
  return tables;
}

}  // namespace

SiteSource open_site_files(const fs::path& path, const data::SiteDatasetOptions& options) {
  const SiteFiles files = find_series(path, options.netcdf);
  std::vector<std::string> ids = options.sites.empty() ? files.ids() : options.sites;
  std::ranges::transform(ids, ids.begin(), composed);
  std::vector<std::string> columns = options.columns;
  if (columns.empty()) {
    const fs::path& first = files.file_of(ids[0]);
    columns = is_netcdf(first) ? netcdf_site_columns(first) : csv_site_columns(first, options);
  }
  return {ids, columns,
          [files, columns, &options](const std::string& id) {
            const fs::path& file = files.file_of(id);
            return (is_netcdf(file) ? read_netcdf_site : read_csv_site)(file, columns, options);
          },
          [path, &options](data::SiteDataset& dataset) {
            read_attributes(dataset, find_tables(path), (path / "attributes.csv").string(),
                            options);
          }};
}

}  // namespace reprise::detail
