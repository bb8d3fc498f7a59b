// Daily series from many sites, such as river gauges, and the attributes that describe each site.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reprise/data/csv.h"
#include "reprise/data/date.h"

namespace reprise::data {

struct Site {
  std::string id;
  /// From the first day in the site's files to the last, within the period asked for.
  Period period;
  /// [days, columns]. A gap, or a day that a file leaves out, is NaN.
  std::vector<float> values;
  std::vector<double> attributes;  ///< NaN where a table has a gap.
};

struct SiteDataset {
  std::vector<std::string> columns;
  std::vector<std::string> attribute_names;
  std::vector<Site> sites;
};

/// Sites, columns and attributes come in the order in which they are listed here.
struct SiteDatasetOptions {
  /// Left empty, all sites that have files, sorted.
  std::vector<std::string> sites = {};
  /// Left empty, all columns that hold numbers at the first site.
  std::vector<std::string> columns = {};
  /// Left out, all attributes that hold numbers.
  std::optional<std::vector<std::string>> attributes = std::nullopt;
  /// Days outside this period are not kept.
  std::optional<Period> period = std::nullopt;

  /// For CAMELS: the forcing products, such as "daymet". It may be left empty if there is only one.
  std::vector<std::string> forcings = {};

  // For CSV files; `id_column` and `gap_values` hold for netCDF too.
  std::string date_column = {};  ///< Left empty, it is found by its usual names.
  std::string id_column = {};    ///< In attribute tables. Left empty, found by its usual names.
  /// Left out, a date with a day above 12 must show the order.
  std::optional<DateOrder> date_order = std::nullopt;
  /// Numbers that stand for a gap.
  std::vector<double> gap_values = {-999, -9999};
  CsvOptions csv = {};

  /// Those of `columns` that a site may lack, as an ungauged river does its flow. They are NaN
  /// then.
  std::vector<std::string> optional_columns = {};
  /// Whether `read_sites` and `for_each_site` take a site's netCDF file, in preference to its CSV.
  bool netcdf = true;
};

/// The column that `read_camels_us` makes of the gauge's discharge and the basin's area.
inline constexpr const char* kCamelsDischarge = "QObs(mm/d)";

// The functions that return all sites parse their files on the thread pool.

/// Whether the folder has the layout of CAMELS US.
bool is_camels_us(const std::filesystem::path& folder);
/// CAMELS US as it is distributed. With several products, their columns end in "_<product>".
SiteDataset read_camels_us(const std::filesystem::path& folder,
                           const SiteDatasetOptions& options = {});

/// A folder with a file `<id>.csv` for each site and an optional `attributes.csv`, or one site's
/// file alone.
SiteDataset read_site_csvs(const std::filesystem::path& path,
                           const SiteDatasetOptions& options = {});

/// Any layout: CAMELS US, Caravan, or a CSV or netCDF file for each site. netCDF needs libnetcdf,
/// which is loaded on first use.
SiteDataset read_sites(const std::filesystem::path& path, const SiteDatasetOptions& options = {});
/// As `read_sites`, in the memory of one site: each call of `use` gets a data set with the next.
void for_each_site(const std::filesystem::path& path, const SiteDatasetOptions& options,
                   const std::function<void(SiteDataset)>& use);

/// A file with one id on each line.
std::vector<std::string> read_site_list(const std::filesystem::path& path);

}  // namespace reprise::data
